"""Follows the manual's tutorial and recipes: saves their files, and runs their commands and their Python."""

import re
import shlex
import sys
from pathlib import Path
from types import ModuleType

import pytest

from compiler_core.passes.graph.simplify import Simplify
from passlens.cli import main
from passlens.panels import passes as pass_panels
from passlens.server import serving
from tests.compiler_core.passes import test_cases
from tests.helpers.paths import ROOT

BLOCK = re.compile(r"(?:Save this as\s`([^`]+)`:\n\n)?^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    return BLOCK.findall((ROOT / "docs" / page).read_text(encoding="utf-8"))


def exit_status(command):
    with pytest.raises(SystemExit) as ended:
        main(shlex.split(command)[1:])
    return ended.value.code or 0


def test_the_tutorial_can_be_followed(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        serving, "serve", lambda compilation, *others: compilation.simulate()
    )  # it would wait
    for file, language, text in blocks("start/tutorial.md"):
        if file:
            Path(file).write_text(text, encoding="utf-8")
        elif language == "python":
            exec(text, {})
        elif language == "sh":
            assert exit_status(text) == 0, text
        else:
            command, _, shown = text.removeprefix("$ ").partition("\n")
            exit_status(command)
            printed = " ".join(capsys.readouterr().out.split())
            assert [part for part in " ".join(shown.split()).split("…") if part.strip() not in printed] == []


def test_the_recipe_for_a_rule_works(tmp_path, monkeypatch):
    rule, case, _, _ = (text for _, _, text in blocks("internals/extending.md"))
    names = {}
    exec(rule, names)
    monkeypatch.setattr(Simplify, "rules", (*Simplify.rules, names["abs_of_square"]))
    path = tmp_path / "simplify_abs.txt"
    path.write_text(case, encoding="utf-8")
    test_cases.test_case(path, refresh=True)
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
