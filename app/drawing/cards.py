"""What stands on the canvas for a node, a group or a port."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from compiler_core.backend.target import HOST
from compiler_core.ir import Graph, Node
from compiler_core.ir.diff import Diff
from compiler_core.ir.printer import tensor_name
from compiler_core.metadef import Registry, Severity

from .colourings import Colouring
from .groups import Group, Item
from .labels import count, detail_of, shorten, text_width, title_of
from .outline import key_of
from .wiring import EFFECT, Port

Kind = Literal["op", "boundary", "group", "frame", "port", "caption"]
Mark = Literal["invalid", "warning", "added", "removed", "changed", "uninferred", "host"]

TITLE_FONT, DETAIL_FONT, EDGE_FONT = 13, 11, 11
PORT_LABEL = 22  # characters
ONE_LINE, TWO_LINES = 28, 40


@dataclass
class Card:
    """It goes to the browser as it is. `x` and `y` are its centre."""

    id: str
    kind: Kind
    label: str
    width: int
    height: int
    detail: str = ""
    name: str = ""  # of the node that a click selects
    colour: str = ""
    marks: dict[Mark, int] = field(default_factory=dict)
    mix: list[tuple[str, float]] = field(default_factory=list)  # a group's colours, and their shares
    opens: bool = False
    depth: int = 0
    x: float = 0
    y: float = 0


@dataclass
class CardMaker:
    registry: Registry
    colouring: Colouring
    diff: Diff
    problems: Mapping[str, Severity]  # by node name
    removed_from: Mapping[str, int]  # by group
    legend: dict[str, str] = field(default_factory=dict)  # the colours that it has used

    def card(self, item: Item, graph: Graph) -> Card:
        return self._group(item) if isinstance(item, Group) else self._node(item, graph)

    def port(self, port: Port, level: str, graph: Graph) -> Card:
        producer = graph[port.tensors[0].node]
        names = [
            graph[ref.node].name if ref.output == EFFECT else tensor_name(graph, ref) for ref in port.tensors
        ]
        label = ", ".join(names)
        if len(label) > PORT_LABEL:
            label = count(len(names), "tensor") if names[1:] else shorten(label, PORT_LABEL, keep_end=True)
        width = text_width(label, DETAIL_FONT) + 18
        return Card(f"port:{level}:{port.key}", "port", label, width, 20, name=producer.name)

    def _node(self, node: Node, graph: Graph) -> Card:
        title = title_of(node)
        marks = dict.fromkeys(self._marks(node), 1)
        if not node.is_operator:
            width = max(56, text_width(title, TITLE_FONT) + 28)
            return Card(key_of(node), "boundary", title, width, ONE_LINE, name=node.name, marks=marks)
        detail = detail_of(node, graph, self.registry)
        width = max(72, text_width(title, TITLE_FONT) + 26, text_width(detail, DETAIL_FONT) + 20)
        width += 24 if node.bodies else 0
        height = TWO_LINES if detail else ONE_LINE
        colour = self._colour(node)
        return Card(
            key_of(node),
            "op",
            title,
            width,
            height,
            detail,
            node.name,
            colour,
            marks,
            opens=bool(node.bodies),
        )

    def _group(self, group: Group) -> Card:
        key, title, nodes = key_of(group), shorten(group.title, keep_end=True), group.members
        marks = Counter(mark for node in nodes for mark in self._marks(node))
        marks["removed"] = self.removed_from.get(key, 0)
        colours = Counter(self._colour(node) for node in nodes)
        mix = [(colour, round(number / len(nodes), 3)) for colour, number in sorted(colours.items())]
        width = max(176, text_width(title, TITLE_FONT) + 56)
        return Card(
            key, "group", title, width, 52, count(len(nodes), "op"), marks=dict(+marks), mix=mix, opens=True
        )

    def _colour(self, node: Node) -> str:
        meaning, colour = self.colouring(node, self.registry)
        self.legend[meaning] = colour
        return colour

    def _marks(self, node: Node) -> list[Mark]:
        marks: list[Mark] = []
        severity = self.problems.get(node.name)
        if severity:
            marks.append("invalid" if severity is Severity.ERROR else "warning")
        if node.outputs is None and severity is not Severity.ERROR:
            marks.append("uninferred")
        if node.id in self.diff.added:
            marks.append("added")
        elif node.id in self.diff.changed:
            marks.append("changed")
        if node.placement and node.placement.unit == HOST:
            marks.append("host")
        for body in node.bodies.values():  # what happens inside shows on the outside
            marks += [
                mark
                for inner in body
                for mark in self._marks(inner)
                if mark in ("invalid", "changed", "added")
            ]
        return list(dict.fromkeys(marks))
