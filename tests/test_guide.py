"""Follows the manual's tutorial and recipes: saves their files, and runs their commands and their Python."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

from compiler_core.passes.graph.simplify import Simplify
from passlens.panels import passes as pass_panels
from passlens.server import serving
from tests.helpers.pass_cases import check_case
from tests.helpers.paths import ROOT

BLOCK = re.compile(r"(?:Save this as\s`([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall((ROOT / "docs" / page).read_text(encoding="utf-8"))


def test_the_tutorial_can_be_followed(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(serving, "serve", lambda load, *others: load().simulate())  # it would wait
    for file, language, text in blocks("start/tutorial.md"):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            assert cli(*shlex.split(text)[1:])[0] == 0, text
        else:
            command, _, shown = text.removeprefix("$ ").partition("\n")
            _, out, _ = cli(*shlex.split(command)[1:])
            printed = " ".join(out.split())
            assert [part for part in " ".join(shown.split()).split("…") if part.strip() not in printed] == []


def test_the_recipe_for_a_rule_works(tmp_path, monkeypatch):
    rule, case, _, _ = (text for _, _, text in blocks("internals/extending.md"))
    names = {}
    exec(rule, names)
    monkeypatch.setattr(Simplify, "rules", (*Simplify.rules, names["abs_of_square"]))
    path = tmp_path / "simplify_abs.txt"
    path.write_text(case, encoding="utf-8")
    check_case(path, refresh=True)
    result = path.read_text(encoding="utf-8").removeprefix(case)
    assert result.count("Abs(") == 1 and "abs_of_square at z: wrong-value" in result


def test_the_recipe_for_a_panel_works(monkeypatch):
    _, _, panel, test = (text for _, _, text in blocks("internals/extending.md"))
    module = ModuleType(f"{pass_panels.__name__}.fan_out")
    module.__package__ = pass_panels.__name__
    exec(panel, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    names = {}
    exec(test, names)
    names["test_a_residual_branch_has_two_users"]()
