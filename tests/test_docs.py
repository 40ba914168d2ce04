"""Keeps the manual true to the code."""

import re
from pathlib import Path

import pytest

from compiler_core.metadef import Code
from compiler_core.passes.sequence import GRAPH_PASSES, PASSES
from compiler_core.rewrite import Reason

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def read(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_the_python_example_runs(capsys):
    exec(re.search(r"```python\n(.*?)```", read("python.md"), re.DOTALL)[1], {})
    assert "fuse_ops 10 13" in capsys.readouterr().out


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
