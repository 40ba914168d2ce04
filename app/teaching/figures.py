"""How a call in a lesson becomes a value. The words themselves are in the `*_words.py` files.

    @word
    def nodes(at: At) -> int: ...          {{ nodes on=greedy step=fuse_ops }}

A word's parameters are its arguments and options, all of them text or the values of inner calls.
`on=`, `step=` and `as=` belong to every word.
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
from .calls import Call
from .compilation_cache import CompilationCache, check_node_name, step_of
from .lesson import Place

F = TypeVar("F", bound=Callable[..., Any])
WORDS: dict[str, Callable[..., Any]] = {}


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Listing:
    text: str


@dataclass(frozen=True)
class At:
    """Where a figure is read: in the paragraph's variant and step, unless the call names others."""

    compilations: CompilationCache
    place: Place
    yours: Compilation | None = None  # in an exercise: the reader's own, which stands in for the variant
    names_step: bool = False

    @cached_property
    def compilation(self) -> Compilation:
        return self.yours or self.compilations.compilation(self.place.on)

    @property
    def step(self) -> Step:
        return step_of(self.compilation, self.place.step)

    @property
    def steps(self) -> Sequence[Step]:
        """For what may be in any step: all of them, unless the call names one."""
        return [self.step] if self.names_step else self.compilation.steps

    def on(self, variant: str) -> At:
        return replace(self, place=replace(self.place, on=variant), yours=None)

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


def word(function: F) -> F:
    WORDS[function.__name__.strip("_").replace("_", "-")] = function
    return function


def evaluate(call: str | Call, at: At) -> Any:
    if isinstance(call, str):
        return call
    with call.line.blamed():
        if call.name not in WORDS:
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


def _called(name: str, at: At, arguments: list[Any], options: dict[str, Any]) -> Any:
    signature = inspect.signature(WORDS[name])
    try:
        signature.bind(at, *arguments, **options)
    except TypeError as error:
        raise PasslensError(f"{error}; write {{{{ {usage(name)} }}}}") from None
    return WORDS[name](at, *arguments, **options)


def usage(name: str) -> str:
    def spelled(each: inspect.Parameter) -> str:
        if each.kind is each.KEYWORD_ONLY:
            return f"[{each.name}=…]"
        shown = each.name.upper() + ("…" if each.kind is each.VAR_POSITIONAL else "")
        return shown if each.default is each.empty else f"[{shown}]"

    return " ".join([name, *map(spelled, list(inspect.signature(WORDS[name]).parameters.values())[1:])])


def _unknown(name: str) -> str:
    if name in ("go", "hint", "cause"):
        return f"{{{{ {name} }}}} must start its line"
    return f"there is no figure {name!r}{did_you_mean(name, WORDS) or ' (docs/lessons.md lists them)'}"
