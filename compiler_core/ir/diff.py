"""What differs between two graphs of one compilation.

Only what a reader would call a change counts: not a new opset, and not an input that comes from another
node with the same descriptor. Constants are no nodes here; they show as their users' inputs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import zip_longest
from typing import Literal

from .dims import format_shape
from .graph import CONSTANT, INPUT, Graph, Node
from .printer import format_attribute
from .tensor_desc import TensorDesc

Part = Literal["input", "output", "attribute", "placement", "origins"]


@dataclass(frozen=True, slots=True)
class FieldChange:
    part: Part
    index: int | None  # of the input or output
    field: str
    before: str  # empty where there was none
    after: str


@dataclass(frozen=True)
class Diff:
    """By node id. A replacement that keeps its root's id is both added and removed."""

    added: dict[int, Node] = field(default_factory=dict)
    removed: dict[int, Node] = field(default_factory=dict)
    changed: dict[int, tuple[FieldChange, ...]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)


class NodeIndex:
    """The nodes of a graph and of those nested in it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.by_id: dict[int, Node] = {}
        self.by_name: dict[str, Node] = {}
        self._nested: dict[int, tuple[Node, Graph]] = {}
        for node in graph.walk():
            self.by_id[node.id] = self.by_name[node.name] = node
            for body in node.bodies.values():
                self._nested |= dict.fromkeys(body.nodes, (node, body))

    def graph_of(self, node: Node) -> Graph:
        return self._nested[node.id][1] if node.id in self._nested else self.graph

    def owner(self, node: Node) -> Node | None:
        """The node whose nested graph holds this one."""
        return self._nested[node.id][0] if node.id in self._nested else None

    def lookalike(self, node: Node) -> Node | None:
        """The node here that best stands for one of another compilation, to which no rewrite leads."""
        names = () if is_inserted(node) else node.origins
        return self.by_name.get(node.name) or next(filter(None, map(self._by_origin.get, names)), None)

    @cached_property
    def _by_origin(self) -> dict[str, Node]:
        own = (node for node in self.by_id.values() if node.is_operator and not is_inserted(node))
        return {name: node for node in own for name in node.origins}


def diff_graphs(before: Graph, after: Graph, is_replaced: Callable[[int], bool] = lambda id: True) -> Diff:
    """`is_replaced` tells a node that has absorbed others from one that a duplicate was merged into."""

    def survives(old: Node | None, new: Node | None) -> bool:
        return bool(old and new and old.op == new.op and (is_same_work(old, new) or not is_replaced(old.id)))

    diff = Diff()
    if before is not after:
        _compare(before, after, diff, survives)
    return diff


def is_same_work(node: Node, other: Node | None) -> bool:
    """A node that has absorbed others is a new one, even if its op is that of the old."""
    return other is not None and (node.op, node.origins) == (other.op, other.origins)


def is_inserted(node: Node) -> bool:
    """Whether a pass put it between the model's own nodes, as a Cast, or a kernel of nothing else."""
    return bool(node.note) and all(inner.note for body in node.bodies.values() for inner in body.operators)


def desc_fields(desc: TensorDesc | None) -> dict[str, str]:
    """A descriptor's fields as they are shown and compared."""
    if desc is None:
        return {}
    strided = {"strides": ", ".join(map(str, desc.strides)), "device": desc.device} if desc.device else {}
    return {
        "dtype": " of ".join([*desc.container, str(desc.dtype)]),
        "shape": format_shape(desc.shape),
        "format": str(desc.format),
        "origin": str(desc.lowered_from or ""),
        "bytes": f"{desc.nbytes:,}" if desc.is_static else "",
        **strided,
        **({"minor to major": desc.layout} if desc.layout else {}),
    }


def _compare(
    before: Graph, after: Graph, diff: Diff, survives: Callable[[Node | None, Node | None], bool]
) -> None:
    for old in before:
        if old.op != CONSTANT and not survives(old, after.nodes.get(old.id)):
            diff.removed[old.id] = old
    for new in after:
        if new.op == CONSTANT:
            continue
        if not survives(before.nodes.get(new.id), new):
            diff.added[new.id] = new
            continue
        old = before[new.id]
        if changes := tuple(_changes(old, before, new, after)):
            diff.changed[new.id] = changes
        if old is not new:
            for name, body in new.bodies.items():
                if name in old.bodies and old.attrs[name] is not body:
                    _compare(old.attrs[name], body, diff, survives)


def _changes(old: Node, before: Graph, new: Node, after: Graph) -> Iterator[FieldChange]:
    yield from _desc_changes("input", before.input_descs(old), after.input_descs(new))
    if old is not new:
        yield from own_changes(old, new)


def own_changes(old: Node, new: Node) -> Iterator[FieldChange]:
    """Those of the node itself, without its inputs'."""
    if gained := new.origins[len(old.origins) :]:
        yield FieldChange("origins", None, "also stands for", "", ", ".join(gained))
    yield from _desc_changes("output", list(old.outputs or ()), list(new.outputs or ()))
    yield from _field_changes("attribute", None, _attributes(old), _attributes(new))
    yield from _field_changes("placement", None, _placement(old), _placement(new))


def _desc_changes(
    part: Part, before: list[TensorDesc | None], after: list[TensorDesc | None]
) -> Iterator[FieldChange]:
    for index, (old, new) in enumerate(zip_longest(before, after)):
        if old is not new and old != new:
            yield from _field_changes(part, index, desc_fields(old), desc_fields(new))


def _field_changes(
    part: Part, index: int | None, before: Mapping[str, str], after: Mapping[str, str]
) -> Iterator[FieldChange]:
    for name in {**before, **after}:
        if before.get(name, "") != after.get(name, ""):
            yield FieldChange(part, index, name, before.get(name, ""), after.get(name, ""))


def _attributes(node: Node) -> dict[str, str]:
    if node.op == INPUT:
        return {}  # they repeat its output's descriptor
    return {
        name: format_attribute(value) for name, value in node.attrs.items() if not isinstance(value, Graph)
    }


def _placement(node: Node) -> dict[str, str]:
    place = node.placement
    if place is None:
        return {}
    stream = "" if place.stream is None else str(place.stream)
    return {"unit": place.unit, "kernel": place.kernel, "stream": stream, "device": str(place.device or "")}
