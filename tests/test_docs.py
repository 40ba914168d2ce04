"""Keeps the manual true to the code."""

import re
import runpy

import numpy as np
import pytest
import typer

from compiler_core.metadef import Code
from compiler_core.passes.sequence import GRAPH_PASSES, PASSES
from compiler_core.rewrite import Reason
from passlens.api import Compilation
from passlens.cli import app
from tests.helpers.paths import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_python_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", read("python.md"), re.DOTALL)[1], {})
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
    commands = typer.main.get_command(app).commands
    flags = {
        (each.secondary_opts or each.opts)[-1] for command in commands.values() for each in command.params
    }
    names = [*(f"passlens {name}" for name in commands if name != "open"), *(x for x in flags if x[0] == "-")]
    assert [name for name in names if name not in read("commands.md").replace("--aipp", "--no-aipp")] == []


def test_every_page_is_in_the_readme():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name}" not in PAGES[0].read_text("utf-8")] == []


def test_every_code_is_explained():
    assert [code for code in Code if f"`{code}`" not in read("diagnostics.md")] == []


def test_every_pass_rule_and_reason_is_named():
    rules = [rule.name for each in GRAPH_PASSES if not each.required for rule in each.rules]
    names = [*(each.name for each in PASSES), *rules, *Reason]
    assert [name for name in names if f"`{name}`" not in read("passes.md")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
