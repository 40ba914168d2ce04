"""Grades what a reader has tried, and carries out an exercise's stated solution."""

from __future__ import annotations

import math
import operator
import re
from dataclasses import dataclass, replace

from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..editing.drafts import draft_of, edited
from .amounts import Amount, as_number, shown, typed_number
from .calls import LessonError, Text
from .compilation_cache import CompilationCache, check_node_name, compiled
from .figures import FigureContext, evaluate
from .lesson import Condition, Exercise, Paragraph

ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Attempt:
    compilation: Compilation
    node: str = ""  # the selected one
    answer: str = ""


@dataclass(frozen=True)
class Grade:
    passed: bool
    text: Text
    at: FigureContext  # where the text's figures are read


def grade(compilations: CompilationCache, paragraph: Paragraph, attempt: Attempt) -> Grade:
    exercise, lesson_at = paragraph.exercise, FigureContext(compilations, paragraph.place)
    assert exercise is not None
    stated = lesson_at.compilation
    if (exercise.conditions or exercise.select) and attempt.compilation.name != stated.name:
        return Grade(False, (f"This is about `{stated.name}`. Reset brings it back.",), lesson_at)
    at = replace(lesson_at, attempted=attempt.compilation if exercise.conditions else stated)
    at.compilation.advance()
    fault = (
        _wrong_answer(exercise, attempt.answer, lesson_at)
        or _wrong_node(exercise, attempt)
        or next(filter(None, (_unmet(each, exercise, at) for each in exercise.conditions)), None)
    )
    return Grade(not fault, fault or exercise.solved or ("That is right.",), at)


def _wrong_answer(exercise: Exercise, typed: str, at: FigureContext) -> Text | None:
    if exercise.answer is None:
        return None
    right = evaluate(exercise.answer, at)
    if not typed.strip():
        return ("Choose an answer first." if exercise.choices else "Type an answer first.",)
    given: object = typed
    if as_number(right) is not None and not exercise.choices:
        if (given := typed_number(typed)) is None:
            return ("The answer is a number, such as 1,024, 2.5 or 3/2.",)
        is_share = isinstance(right, Amount) and right.style == "percent"
        given = given / 100 if is_share and not re.search("%|percent|/", typed) else given
    is_right = _equal(given, right, exercise.within) or _equal(given, shown(right))
    return None if is_right else exercise.otherwise or ("That is not it. Look again.",)


def _wrong_node(exercise: Exercise, attempt: Attempt) -> Text | None:
    if not exercise.select or attempt.node in exercise.select:
        return None
    if not attempt.node:
        return ("Select a node first: click it in the graph.",)
    return exercise.otherwise or ("It is another node than the one that is selected.",)


def _unmet(condition: Condition, exercise: Exercise, at: FigureContext) -> Text | None:
    try:
        left, right = evaluate(condition.left, at), evaluate(condition.right, at)
    except LessonError as error:  # the reader's graph is invalid, or lacks what is asked about
        return (f"Not yet: {error.cause.rstrip('.')}.",)
    if _holds(left, condition, right):
        return None
    wanted = f"{condition.relation} {shown(right)}".removeprefix("== ")
    return condition.otherwise or exercise.otherwise or (f"Not yet: it is `{shown(left)}`, not `{wanted}`.",)


def _holds(left: object, condition: Condition, right: object) -> bool:
    if condition.relation == "contains":
        return shown(right) in (map(shown, left) if isinstance(left, list | tuple) else shown(left))
    if condition.relation not in ORDERS:
        return _equal(left, right) == (condition.relation == "==")
    first, second = as_number(left), as_number(right)
    if first is None or second is None:
        raise condition.line.error(
            f"{condition.relation} needs numbers, not {shown(left)} and {shown(right)}"
        )
    return bool(ORDERS[condition.relation](first, second))


def _equal(given: object, right: object, within: float = 0.0) -> bool:
    first, second = as_number(given), as_number(right)
    if first is not None and second is not None:
        return math.isclose(first, second, rel_tol=1e-12, abs_tol=within * abs(second))
    return _spelling(given) == _spelling(right)


def _spelling(value: object) -> str:
    """2×3, 2x3 and [2, 3] are one shape."""
    text = shown(value).strip().lower().strip("[]()`")
    return re.sub(r"\s*[×,*]\s*|(?<=\d)\s*x\s*(?=\d)|\s+", " ", text)


def solution(compilations: CompilationCache, paragraph: Paragraph) -> Attempt:
    exercise, at = paragraph.exercise, FigureContext(compilations, paragraph.place)
    assert exercise is not None
    source, settings = at.compilation.source, at.compilation.settings
    with exercise.line.blamed():
        if exercise.edits:
            source = edited(source, _edited_text(draft_of(source).text, exercise))
        is_changed = exercise.edits or exercise.settings
        compilation = compiled(source, settings, exercise.settings) if is_changed else at.compilation
        for name in exercise.select:
            check_node_name(compilation, name)
        return Attempt(compilation, next(iter(exercise.select), ""), _right_answer(exercise, at))


def _right_answer(exercise: Exercise, at: FigureContext) -> str:
    if exercise.answer is None:
        return ""
    right = shown(evaluate(exercise.answer, at))
    if not exercise.choices:
        return right
    found = [each for each in exercise.choices if _equal(each, right)]
    if len(found) != 1:
        raise PasslensError(f"the answer, {right}, must be exactly one of the choices")
    return found[0]


def _edited_text(text: str, exercise: Exercise) -> str:
    for edit in exercise.edits:
        if edit.old not in text:
            raise edit.line.error(f"the Source tab's text does not hold `{edit.old}`")
        text = text.replace(edit.old, edit.new)
    return text
