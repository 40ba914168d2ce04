"""An editable install finds every file, so only this notices one that a wheel would leave out."""

import subprocess
import sys
import tomllib

import grimp
import networkx

from tests.helpers.paths import ROOT

SETUP = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]


def folder_of(package):
    prefix = max((each for each in SETUP["package-dir"] if f"{package}.".startswith(f"{each}.")), key=len)
    return ROOT / SETUP["package-dir"][prefix] / package.removeprefix(prefix).strip(".").replace(".", "/")


def test_the_wheel_takes_every_file():
    data = SETUP["package-data"]
    packed = {
        file
        for each in SETUP["packages"]
        for pattern in ("*.py", *data["*"], *data.get(each, ()))
        for file in folder_of(each).glob(pattern)
    }
    files = {file for folder in SETUP["package-dir"].values() for file in (ROOT / folder).rglob("*.*")}
    assert {
        file for file in files - packed if file.suffix != ".pyc" and not file.name.startswith(".")
    } == set()


def test_help_does_not_load_the_compiler():
    script = "import sys, passlens.cli\ntry: passlens.cli.main(['--help'])\nfinally: print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "click" in loaded
    assert not {"numpy", "onnx", "dash", "compiler_core.ir"} & set(loaded)


def test_compiling_a_model_loads_nothing_that_it_does_not_use():
    script = (
        "import atexit, sys; from passlens.cli import main; "
        "atexit.register(lambda: print(*sys.modules)); main(['compile', 'tour'])"
    )
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    unused = {"dash", "pygraphviz", "onnxruntime", "compiler_core.builder", "compiler_core.triage"}
    assert "compiler_core.pipeline" in loaded.split()
    assert not unused & set(loaded.split())


def test_no_more_than_two_files_import_each_other():
    """import-linter holds the layers. This holds the files within one, with imports inside functions."""
    found = grimp.build_graph("passlens", "device_sim", "compiler_core", cache_dir=None)
    graph = networkx.DiGraph({each: found.find_modules_directly_imported_by(each) for each in found.modules})
    assert [each for each in networkx.strongly_connected_components(graph) if len(each) > 2] == []
