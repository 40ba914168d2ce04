"""How a call in a lesson becomes a figure: a number, a name or a table, read from a compilation.

The functions that a lesson can call are in the `*_functions.py` files:

    @lesson_function
    def nodes(at: FigureContext) -> int: ...          {{ nodes on=greedy step=fuse_ops }}

A function's parameters are its arguments and options, all of them text or the values of inner calls.
`on=`, `step=` and `as=` belong to every function.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

from compiler_core.ir import Node
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean
from compiler_core.trace import Step

from ..driver.compilation import Compilation
from ..session.positions import TracePositions
from .amounts import restyled
from .calls import FunctionCall
from .compilation_cache import CompilationCache, check_node_name, step_of
from .lesson import LessonView

F = TypeVar("F", bound=Callable[..., Any])
FUNCTIONS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class CodeBlock:
    text: str


@dataclass(frozen=True)
class FigureContext:
    """Where a figure is read: in the paragraph's variant and step, unless the call names others."""

    compilations: CompilationCache
    place: LessonView
    attempted: Compilation | None = None  # in an exercise: the reader's own, which stands in for the variant
    names_step: bool = False

    @cached_property
    def compilation(self) -> Compilation:
        return self.attempted or self.compilations.compilation(self.place.on)

    @property
    def step(self) -> Step:
        return step_of(self.compilation, self.place.step)

    @property
    def steps(self) -> Sequence[Step]:
        """For what may be in any step: all of them, unless the call names one."""
        return [self.step] if self.names_step else self.compilation.steps

    def on(self, variant: str) -> FigureContext:
        return replace(self, place=replace(self.place, on=variant), attempted=None)

    def node(self, name: str, step: Step | None = None) -> Node:
        """The node of this name, or the one that it has become, as when it is selected in the page."""
        step = step or self.step
        check_node_name(self.compilation, name)
        positions = TracePositions(self.compilation)
        position = positions.at(step.name)
        node = positions.find(name, position) if position else None
        if node is None:
            raise PasslensError(f"nothing stands for {name} in the step {step.name}")
        return node


def lesson_function(function: F) -> F:
    FUNCTIONS[function.__name__.strip("_").replace("_", "-")] = function
    return function


def evaluate(call: str | FunctionCall, at: FigureContext) -> Any:
    if isinstance(call, str):
        return call
    with call.line.blamed():
        if call.name not in FUNCTIONS:
            raise PasslensError(_unknown(call.name))
        options = dict(call.options)
        if "on" in options:
            at = at.on(str(evaluate(options.pop("on"), at)))
        if "step" in options:
            place = replace(at.place, step=str(evaluate(options.pop("step"), at)))
            at = replace(at, place=place, names_step=True)
        style = options.pop("as", None)
        arguments = [evaluate(each, at) for each in call.arguments]
        value = _called(call.name, at, arguments, {key: evaluate(x, at) for key, x in options.items()})
        return value if style is None else restyled(value, str(style))


def _called(name: str, at: FigureContext, arguments: list[Any], options: dict[str, Any]) -> Any:
    signature = inspect.signature(FUNCTIONS[name])
    try:
        signature.bind(at, *arguments, **options)
    except TypeError as error:
        raise PasslensError(f"{error}; write {{{{ {usage(name)} }}}}") from None
    return FUNCTIONS[name](at, *arguments, **options)


def usage(name: str) -> str:
    def spelled(each: inspect.Parameter) -> str:
        if each.kind is each.KEYWORD_ONLY:
            return f"[{each.name}=…]"
        shown = each.name.upper() + ("…" if each.kind is each.VAR_POSITIONAL else "")
        return shown if each.default is each.empty else f"[{shown}]"

    return " ".join([name, *map(spelled, list(inspect.signature(FUNCTIONS[name]).parameters.values())[1:])])


def _unknown(name: str) -> str:
    if name in ("go", "hint", "cause"):
        return f"{{{{ {name} }}}} must start its line"
    return f"there is no figure {name!r}{did_you_mean(name, FUNCTIONS) or ' (see docs/reference/lessons.md)'}"
