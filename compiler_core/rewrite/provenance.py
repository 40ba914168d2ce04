"""What became of each node, and where each came from, read off the rewrites.

    Conv ─► Relu ─► Dropout    ──►    FusedConv

Conv and Relu are *replaced*: FusedConv does their work, and is their heir. Dropout is *removed*. It has no
heir, although its users now read FusedConv. A node that turns into a constant is *folded*.

Time is counted in rewrites: at time t, the first t of a compilation's rewrites have been applied.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

from ..ir import CONSTANT, Node
from ..ir.diff import is_inserted, is_same_work
from .records import Rewrite

PASS_THROUGH = ("Identity", "Dropout")  # in inference they do no work, so no operator can take it over


class Fate(StrEnum):
    REPLACED = "replaced"
    FOLDED = "folded"
    REMOVED = "removed"


@dataclass(frozen=True, slots=True)
class Succession:
    """One node's place passes to another. An inserted node has no `old`, and a removed one no `new`."""

    old: Node | None
    new: Node | None
    rule: str
    time: int  # just after the rewrite

    @property
    def fate(self) -> Fate:
        return Fate.REMOVED if self.new is None else Fate.FOLDED if self.new.op == CONSTANT else Fate.REPLACED


class Provenance:
    """It grows as steps finish. Ids are reused by replacements, so every question names its times."""

    def __init__(self) -> None:
        self.rewrites: list[Rewrite] = []
        self._departures: dict[int, list[Succession]] = defaultdict(list)  # by the old node's id, in order
        self._arrivals: dict[int, list[Succession]] = defaultdict(list)  # by the new node's

    def extend(
        self, rewrites: Iterable[Rewrite], parts_of: Callable[[Rewrite], Iterable[Rewrite]] = lambda _: ()
    ) -> None:
        """`parts_of` gives what a rewrite did inside the nested graphs that it changed as a whole."""
        for rewrite in rewrites:
            self.rewrites.append(rewrite)
            for each in (rewrite, *parts_of(rewrite)):
                if each.removed or each.added:
                    self._record(each, len(self.rewrites))

    def follow(self, id: int, start: int, end: int) -> int | None:
        """The id at `end` of the node that has this one at `start`. `end` may be the earlier."""
        if end >= start:
            path = self.departures(id, start, end)
            node = path[-1].new if path else None
        else:
            path = self.arrivals(id, end, start)
            node = path[-1].old if path else None
        return node.id if node else None if path else id

    def departures(self, id: int, start: int, end: int) -> list[Succession]:
        """From the node with this id at `start`, to its heir, and on to that one's."""
        path = []
        while found := next((x for x in self._departures.get(id, ()) if start < x.time <= end), None):
            path.append(found)
            if found.new is None:
                break
            id, start = found.new.id, found.time
        return path

    def arrivals(self, id: int, start: int, end: int) -> list[Succession]:
        """From the node with this id at `end`, back through those that it was made from."""
        path = []
        while found := next((x for x in self._arrivals.get(id, ())[::-1] if start < x.time <= end), None):
            path.append(found)
            if found.old is None:
                break
            id, end = found.old.id, found.time - 1
        return path

    def _record(self, rewrite: Rewrite, time: int) -> None:
        before = {node.id: node for node in rewrite.removed}
        restated = {node.id for node in rewrite.added if is_same_work(node, before.get(node.id))}
        gone = [node for node in rewrite.removed if node.id not in restated]
        made = [node for node in rewrite.added if node.id not in restated]
        heirs = _by_origin([*rewrite.added, *(node for node in rewrite.updated if node.id == rewrite.root)])
        added = {node.id: node for node in rewrite.added}
        for node in gone:
            heir = _heir(node, added, heirs, rewrite.root)
            if heir and heir.id != node.id and _is_only_bypassed(node, heir, rewrite):
                heir = None
            self._departures[node.id].append(Succession(node, heir, rewrite.rule, time))
        sources = _by_origin(gone)
        for node in made:
            source = _nearest(node, _related(node, sources), node.id) or before.get(node.id)
            self._arrivals[node.id].append(Succession(source, node, rewrite.rule, time))
            for old, new in _moved_inside(node, gone):
                self._arrivals[new.id].append(Succession(old, new, rewrite.rule, time))


def _by_origin(nodes: Sequence[Node]) -> dict[str, list[Node]]:
    """An inserted node only borrows a neighbour's origins, and so has no claim to them."""
    found = defaultdict(list)
    for node in nodes:
        for name in () if is_inserted(node) else node.origins:
            found[name].append(node)
    return found


def _related(node: Node, by_origin: dict[str, list[Node]]) -> list[Node]:
    """The operators that share an origin with this one."""
    names = node.origins if node.is_operator and not is_inserted(node) else ()
    return [each for name in names for each in by_origin.get(name, ()) if each.is_operator]


def _nearest(node: Node, candidates: Sequence[Node], root: int | None) -> Node | None:
    def likeness(other: Node) -> tuple[bool, bool, bool]:
        return other.name == node.name, other.op == node.op, other.id == root

    return max(candidates, key=likeness, default=None)


def _heir(node: Node, added: dict[int, Node], heirs: dict[str, list[Node]], root: int | None) -> Node | None:
    if not node.is_operator:
        return added.get(node.id)
    if is_inserted(node) or not node.origins:
        return added.get(node.id) or (None if root is None else added.get(root))
    related = _related(node, heirs)
    # Arithmetic on shapes dies with the Reshape that it fed, and is no part of the op that replaces that.
    operators = [each for each in related if _is_known(each) or not _is_known(node)]
    constants = [each for name in node.origins for each in heirs.get(name, ()) if each.id in added]
    return _nearest(node, operators if related else constants, root) or added.get(node.id)


def _is_only_bypassed(node: Node, heir: Node, rewrite: Rewrite) -> bool:
    """Two graphs of another compiler show only that nodes went together, and not that they went one way."""
    if heir.is_operator:
        return node.op in PASS_THROUGH and heir.op != node.op
    # A Pad of nothing goes with the arithmetic on its sizes, but its users now read its input.
    data = node.inputs[0] if node.inputs and not _is_known(node) else None
    return data is not None and any(data in user.inputs for user in rewrite.updated)


def _is_known(node: Node) -> bool:
    """Whether inference has its results, if only in terms of symbolic sizes."""
    return bool(node.outputs) and all(desc is None or desc.value is not None for desc in node.outputs or ())


def _moved_inside(node: Node, gone: Sequence[Node]) -> Iterator[tuple[Node, Node]]:
    """The members of a fused kernel, before and in it. They keep their tensors' names."""
    by_results = {each.tensor_names: each for each in gone} if node.bodies else {}
    for body in node.bodies.values():
        for inner in body.operators:
            if (old := by_results.get(inner.tensor_names)) and old.op == inner.op:
                yield old, inner
