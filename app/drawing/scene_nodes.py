"""What stands on the canvas for a node, a group or a port."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from compiler_core.ir import Graph, Node
from compiler_core.ir.diff import Diff
from compiler_core.ir.printer import tensor_name
from compiler_core.metadef import Registry, Severity
from compiler_core.target import HOST

from .colourings import Colouring, Swatch
from .groups import Group, Item
from .labels import count, detail_of, shorten, shorten_path, summary_of, text_width, title_of
from .outline import key_of, node_key
from .wiring import EFFECT, Port

NodeKind = Literal["op", "boundary", "group", "frame", "port", "caption"]
Mark = Literal["invalid", "warning", "added", "removed", "changed", "uninferred", "host"]

TITLE_FONT, DETAIL_FONT, EDGE_FONT = 13, 11, 11
PORT_LABEL = 24  # characters
ONE_LINE, TWO_LINES = 28, 40
GROUP_WIDTH, GROUP_HEIGHT = 212, 64
CONSTANTS_WIDTH, CONSTANTS_HEIGHT = 124, 48


@dataclass
class SceneNode:
    """It goes to the browser as it is (assets/types/scene.d.ts). `x` and `y` are its centre."""

    id: str
    kind: NodeKind
    label: str
    width: int
    height: int
    detail: str = ""
    name: str = ""  # of the node that a click selects
    colour: str = ""
    marks: dict[Mark, int] = field(default_factory=dict)
    mix: list[tuple[str, float]] = field(default_factory=list)  # a group's colours, and their shares
    summary: str = ""  # a group's most telling ops
    opens: bool = False
    calls: str = ""  # the name of the node that holds the body which it shares with other calls
    calls_id: str = ""  # the id of that node in the scene
    frame: str = ""  # the open group that it is in
    depth: int = 0
    x: float = 0
    y: float = 0


@dataclass
class Tally:
    """What a group holds, at any depth."""

    marks: Counter[Mark] = field(default_factory=Counter)
    swatches: Counter[Swatch] = field(default_factory=Counter)
    ops: Counter[str] = field(default_factory=Counter)
    examples: dict[str, Node] = field(default_factory=dict)  # of each op

    def add(self, other: Tally) -> None:
        self.marks.update(other.marks)
        self.swatches.update(other.swatches)
        self.ops.update(other.ops)
        self.examples |= other.examples


@dataclass
class SceneNodeMaker:
    registry: Registry
    colouring: Colouring
    diff: Diff
    problems: Mapping[str, Severity]  # by node name
    removed_from: Mapping[str, int]  # by group
    tallies: dict[Group, Tally] = field(default_factory=dict)  # kept from one picture of a step to the next
    legend: dict[str, str] = field(default_factory=dict)  # the colours that it has used
    shows_weights: bool = True

    def item(self, item: Item, graph: Graph) -> SceneNode:
        return self._group(item) if isinstance(item, Group) else self._node(item, graph)

    def port(self, port: Port, level: str, graph: Graph) -> SceneNode:
        names = [
            graph[ref.node].name if ref.output == EFFECT else tensor_name(graph, ref) for ref in port.tensors
        ]
        label = ", ".join(name.removesuffix("_output_0") for name in names)  # as PyTorch names them all
        if len(label) > PORT_LABEL:
            label = count(len(names), "tensor") if names[1:] else shorten_path(label, PORT_LABEL)
        width = text_width(label, DETAIL_FONT) + 18
        return SceneNode(f"port:{level}:{port.key}", "port", label, width, 20, name=graph[port.leads_to].name)

    def _node(self, node: Node, graph: Graph) -> SceneNode:
        title = title_of(node)
        marks = dict.fromkeys(self._marks(node), 1)
        if not node.is_operator:
            width = max(56, text_width(title, TITLE_FONT) + 28)
            return SceneNode(key_of(node), "boundary", title, width, ONE_LINE, name=node.name, marks=marks)
        device = node.placement.device if node.placement else node.device
        words = [
            detail_of(node, graph, self.registry, self.shows_weights),
            f"device {device}" if device else "",
        ]
        detail = " · ".join(filter(None, words))
        width = max(72, text_width(title, TITLE_FONT) + 26, text_width(detail, DETAIL_FONT) + 20)
        calls = str(node.attrs.get("subgraph", "")) if node.op == "CallSubgraph" else ""
        opens = bool(node.bodies or calls)
        width += 24 if opens else 0
        height = TWO_LINES if detail else ONE_LINE
        colour = self._colour(node)
        return SceneNode(
            key_of(node),
            "op",
            title,
            width,
            height,
            detail,
            node.name,
            colour,
            marks,
            opens=opens,
            calls=calls,
            calls_id=calls and node_key(calls),
        )

    def _group(self, group: Group) -> SceneNode:
        key, title, tally = key_of(group), shorten(group.title, keep_end=True), self._tally(group)
        operators, marks = tally.ops.total(), tally.marks.copy()
        marks["removed"] = self.removed_from.get(key, 0)
        colours: Counter[str] = Counter()
        for (meaning, colour), number in tally.swatches.items():
            self.legend[meaning] = colour
            colours[colour] += number
        size = count(operators, "op") if operators else count(len(group.members), "tensor")
        drawn = SceneNode(
            key, "group", title, CONSTANTS_WIDTH, CONSTANTS_HEIGHT, size, marks=dict(+marks), opens=True
        )
        drawn.mix = [(colour, round(number / operators, 3)) for colour, number in sorted(colours.items())]
        if not group.is_constant:
            drawn.width, drawn.height = max(GROUP_WIDTH, text_width(title, TITLE_FONT) + 64), GROUP_HEIGHT
            drawn.summary = summary_of(tally.ops, tally.examples, self.registry, GROUP_WIDTH - 16)
        return drawn

    def _tally(self, group: Group) -> Tally:
        if group not in self.tallies:
            nodes = [item for item in group.items if isinstance(item, Node)]
            operators = [node for node in nodes if node.is_operator]
            tally = Tally(
                Counter(mark for node in nodes for mark in self._marks(node)),
                Counter(self.colouring(node, self.registry) for node in operators),
                Counter(node.op for node in operators),
                {node.op: node for node in operators},
            )
            for item in group.items:
                if isinstance(item, Group):
                    tally.add(self._tally(item))
            self.tallies[group] = tally
        return self.tallies[group]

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
