"""Keeps the manual true to the code."""

import re
import runpy

import numpy as np
import pytest

from compiler_core.metadef import Code
from passlens.api import Compilation
from passlens.cli import app
from tests.helpers.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def in_repository(page):
    return page.relative_to(ROOT).as_posix()


def test_the_python_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", read("reference/python.md"), re.DOTALL)[1], {})
    assert "fuse_ops 10 13" in capsys.readouterr().out


def test_the_readmes_example_runs(monkeypatch):
    shown = []
    monkeypatch.setattr(Compilation, "show", lambda compilation: shown.append(compilation))
    exec(re.search(r"```python\n(.*?)```", PAGES[0].read_text("utf-8"), re.DOTALL)[1], {})
    [result] = shown[0].run({"x": np.full((2, 64), -0.5, np.float32)}).values()
    np.testing.assert_array_equal(result, np.full((2, 64), 0.5, np.float32), strict=True)


def test_the_reference_is_that_of_the_registries():
    assert read("reference.md") == runpy.run_path(str(ROOT / "docs/reference.py"))["page"](), (
        "run `make docs`"
    )


def test_every_option_is_explained():
    commands = app.commands
    flags = {
        (each.secondary_opts or each.opts)[-1] for command in commands.values() for each in command.params
    }
    names = [*(f"passlens {name}" for name in commands if name != "open"), *(x for x in flags if x[0] == "-")]
    page = read("reference/commands.md").replace("--aipp", "--no-aipp")
    assert [name for name in names if name not in page] == []


def test_every_page_is_in_the_readme():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page for page in PAGES[1:] if f"({in_repository(page)})" not in readme] == []


def test_every_code_is_explained():
    assert [code for code in Code if f"`{code}`" not in read("reference/diagnostics.md")] == []


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=in_repository)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
