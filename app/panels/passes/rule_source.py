"""Finds the code of a rule or a pass: its definition, and those in its file that it builds on."""

import ast
import inspect
import linecache
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from compiler_core.support.source_lines import parse_python

MOST_HELPER_LINES = 160


@dataclass(frozen=True)
class Excerpt:
    first_line: int
    text: str


@dataclass(frozen=True)
class SourceListing:
    own: Excerpt
    helpers: list[Excerpt]  # the patterns and functions that it names, the nearest first
    about_file: str  # the file's docstring, which has the sketch


def listing_of(definition: Any) -> SourceListing | None:
    """None if the file is gone, or no longer holds it."""
    try:
        lines = linecache.getlines(inspect.getfile(definition))
        tree = _parsed("".join(lines))
    except (OSError, TypeError, SyntaxError, ValueError):
        return None
    line = _first_line(definition, tree)
    own = next((each for each in tree.body if _start(each) <= line <= (each.end_lineno or 0)), None)
    if own is None:
        return None
    own_text, *helpers = (
        Excerpt(_start(each), "".join(lines[_start(each) - 1 : each.end_lineno]))
        for each in _needed(tree, own)
    )
    return SourceListing(own_text, helpers, ast.get_docstring(tree) or "")


@lru_cache(32)
def _parsed(text: str) -> ast.Module:
    return parse_python(text)


def _first_line(definition: Any, tree: ast.Module) -> int:
    if inspect.isfunction(definition):
        return definition.__code__.co_firstlineno
    classes = (each for each in ast.walk(tree) if isinstance(each, ast.ClassDef))
    return next((each.lineno for each in classes if each.name == definition.__name__), 0)


def _start(statement: ast.stmt) -> int:
    return min(each.lineno for each in (statement, *getattr(statement, "decorator_list", ())))


def _needed(tree: ast.Module, own: ast.stmt) -> list[ast.stmt]:
    defined = {name: statement for statement in tree.body for name in _defines(statement)}
    found, room = [own], MOST_HELPER_LINES
    for statement in found:  # it grows as we go
        for name in (each.id for each in ast.walk(statement) if isinstance(each, ast.Name)):
            if (helper := defined.get(name)) and helper not in found and room > 0:
                found.append(helper)
                room -= (helper.end_lineno or 0) - _start(helper) + 1
    return found


def _defines(statement: ast.stmt) -> list[str]:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return [statement.name]
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
        return [each.id for each in names if isinstance(each.ctx, ast.Store)]
    return []
