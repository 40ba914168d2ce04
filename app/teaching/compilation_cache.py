"""A lesson's compilations. Each is made when it is first needed, and shared by all readers."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from compiler_core.ir import Node
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean
from compiler_core.trace import Step

from ..drawing.colourings import COLOURINGS
from ..driver.compilation import Compilation
from ..loading.model_source import Source
from ..loading.settings import Settings
from ..loading.sources import load_sample, load_source
from .calls import one_of
from .lesson import Lesson, LessonVariant, LessonView

T = TypeVar("T")


class CompilationCache:
    def __init__(self, lesson: Lesson) -> None:
        self.lesson = lesson
        self._sources: dict[Path | str, Source] = {}
        self._compilations: dict[tuple[str, tuple[Path, ...]], Compilation] = {}
        self._results: WeakKeyDictionary[Compilation, dict[str, Any]] = WeakKeyDictionary()
        self._lock = threading.RLock()

    @property
    def files(self) -> list[Path]:
        """The graphs, plug-ins and other files that its variants name."""
        values = [x for each in self.lesson.variants.values() for x in (each.graph, *each.settings.values())]
        flat = [x for value in values for x in (value if isinstance(value, list) else [value])]
        return list(dict.fromkeys(each for each in flat if isinstance(each, Path)))

    def variant(self, name: str) -> LessonVariant:
        variants = self.lesson.variants
        return variants[one_of(name, variants, "variant")]

    def compilation(self, name: str, plugins: Sequence[Path] = ()) -> Compilation:
        """A finished one. The reader's own `plugins` join a variant that names none."""
        variant = self.variant(name)
        key = name, () if variant.settings.get("plugin") else tuple(plugins)
        with self._lock, variant.line.blamed():
            if key not in self._compilations:
                settings = dict(variant.settings) | ({"plugin": key[1]} if key[1] else {})
                self._compilations[key] = compiled(self.source(variant), Settings(), settings)
            return self._compilations[key]

    def source(self, variant: LessonVariant) -> Source:
        with self._lock:
            if variant.graph not in self._sources:
                graph = variant.graph
                self._sources[graph] = (
                    load_sample(graph) if isinstance(graph, str) else load_source(graph, scripts=True)
                )
            return self._sources[variant.graph]

    def once(self, compilation: Compilation, name: str, work: Callable[[], T]) -> T:
        """For what is slow, such as triage. A reader's own compilation holds up nobody else."""
        with self._lock:
            results = self._results.setdefault(compilation, {})
        if name not in results:
            results[name] = work()
        result: T = results[name]
        return result

    def view_of(self, place: LessonView) -> dict[str, Any]:
        """The fields of the page's view that show a place. Each name in it is checked."""
        from ..panels.catalog import TABS
        from ..panels.passes import source

        with place.line.blamed():
            compilation = self.compilation(place.on)
            step, tabs = step_of(compilation, place.step), [tab.name for tab in TABS]
            one_of(place.tab, tabs, "tab")
            one_of(place.colour, [*COLOURINGS, "error"], "colouring")
            if place.node:
                check_node_name(compilation, place.node)
            view = {"step": step.name, "node": place.node, "tab": place.tab, "colour": place.colour}
            choices = {source.CHOICE: "", **place.choices}  # by default the Source tab is the editor
            return view | {"rewrite": _rewrite_number(step, place.rewrite), "choices": choices}


def compiled(source: Source, settings: Settings, changes: dict[str, Any]) -> Compilation:
    try:
        compilation = Compilation(source, replace(settings, **changes))
    except (TypeError, ValueError, AttributeError) as error:  # TOML has more types than a setting takes
        raise PasslensError(f"one of {', '.join(changes)} has a value of the wrong kind: {error}") from None
    compilation.advance()
    return compilation


def step_of(compilation: Compilation, name: str) -> Step:
    return compilation.steps[-1] if name == "last" else compilation.trace[name]


def nodes_by_name(compilation: Compilation) -> dict[str, Node]:
    return {node.name: node for step in compilation.steps for node in step.graph.walk()}


def check_node_name(compilation: Compilation, name: str) -> None:
    known = nodes_by_name(compilation)
    if name not in known:
        names = [each for each, node in known.items() if node.is_operator]
        hint = did_you_mean(name, known) or f"; it has {', '.join(names[:30])}"
        raise PasslensError(f"{compilation.name} has no node {name!r}{hint}")


def _rewrite_number(step: Step, wanted: str) -> int:
    rules = [each.rule for each in step.rewrites]
    if wanted.isdecimal() and int(wanted) <= len(rules):
        return int(wanted)
    if wanted and wanted not in rules:
        made = f"{len(rules)}, by {', '.join(dict.fromkeys(rules))}" if rules else "none"
        raise PasslensError(f"{step.name} has no rewrite {wanted}; it has {made}")
    return rules.index(wanted) + 1 if wanted else 0
