"""The record of one step while its pass runs."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from ..ir import Graph
from ..metadef import Diagnostic
from .records import Refusal, Rewrite


class StepLog:
    """What the editors of one step share: their records, and the ids and names that are taken."""

    def __init__(self, graph: Graph, first_id: int = 0) -> None:
        self._graph = graph
        self.rewrites: list[Rewrite] = []
        self.refusals: list[Refusal] = []
        self.diagnostics: dict[int | None, list[Diagnostic]] = {}  # by node, so that a fixed one drops out
        self.details: dict[str, Any] = {}  # what the pass leaves for the page
        self.next_id = max(first_id, graph.next_id)
        self._counters: dict[str, Iterator[int]] = {}

    @cached_property
    def _names(self) -> set[str]:
        return {name for node in self._graph.walk() for name in (node.name, *node.tensor_names)}

    def new_id(self) -> int:
        self.next_id += 1
        return self.next_id - 1

    def new_name(self, wish: str) -> str:
        name = wish
        while name in self._names:
            name = f"{wish}_{next(self._counters.setdefault(wish, itertools.count(1)))}"
        self._names.add(name)
        return name
