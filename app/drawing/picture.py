"""Puts the picture together, from the inside out: an open group is laid out alone, and is then one box."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from compiler_core.ir import Graph

from .labels import edge_label, shorten, text_width
from .layout import Link, Point, Route, lay_out
from .outline import Contents, Outline
from .scene_nodes import DETAIL_FONT, EDGE_FONT, SceneNode, SceneNodeMaker
from .wiring import EFFECT, Wire

PADDING = 18  # between a frame and what is in it
HEADER = 36
CAPTION = 26
LABEL_GAP = 6  # between an edge and its label


@dataclass
class Edge:
    id: str
    source: str
    target: str
    label: str
    points: list[Point]
    label_at: Point | None
    is_effect: bool
    is_packed: bool  # its tensor is in a special format


@dataclass
class Picture:
    width: float = 0
    height: float = 0
    nodes: list[SceneNode] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def paste(self, other: Picture, left: float, top: float, frame: str = "") -> None:
        def moved(point: Point) -> Point:
            return round(point[0] + left, 1), round(point[1] + top, 1)

        for node in other.nodes:
            x, y = moved((node.x, node.y))
            self.nodes.append(
                replace(node, x=x, y=y, frame=node.frame or frame, depth=node.depth + bool(frame))
            )
        for edge in other.edges:
            label_at = edge.label_at and moved(edge.label_at)
            self.edges.append(replace(edge, points=list(map(moved, edge.points)), label_at=label_at))


@dataclass(frozen=True)
class Painter:
    outline: Outline
    opened: frozenset[str]
    maker: SceneNodeMaker

    def paint(self) -> Picture:
        return self._side_by_side(self.outline.tops, "")

    def _level(self, contents: Contents, key: str) -> Picture:
        graph = contents.graph
        nodes = [self.maker.item(item, graph) for item in contents.items]
        insides = {node.id: self._open(node) for node in nodes if node.id in self.opened}
        frames = {index for index, node in enumerate(nodes) if node.id in insides}
        level = contents.level.around_frames(frames, len(nodes))
        nodes += [self.maker.port(port, key, graph) for port in level.ports]

        labelled = _one_for_each_tensor(level.wires, len(contents.items))
        labels = [edge_label(wire.tensors, graph) if wire in labelled else "" for wire in level.wires]
        links = [
            Link(
                wire.source,
                wire.target,
                text_width(label, EDGE_FONT) + LABEL_GAP if label else 0,
                label.count("\n") + 1,
            )
            for wire, label in zip(level.wires, labels, strict=True)
        ]
        layout = lay_out(tuple((node.width, node.height) for node in nodes), tuple(links))

        picture = Picture(layout.width, layout.height, list(nodes))
        for node, centre in zip(nodes, layout.centres, strict=True):
            node.x, node.y = map(round, centre)
            if inside := insides.get(node.id):
                picture.paste(inside, node.x - inside.width // 2, node.y - node.height / 2 + HEADER, node.id)
        for wire, link, label, route in zip(level.wires, links, labels, layout.routes, strict=True):
            picture.edges.append(_edge(wire, nodes, graph, label, route, link.label_width))
        return picture

    def _open(self, node: SceneNode) -> Picture:
        """Turns the node into a frame, and gives what goes in it."""
        inside = self._side_by_side(self.outline.contents[node.id], node.id)
        node.kind, node.detail, node.summary, node.mix = "frame", "", "", []
        node.width = 2 * round(max(node.width, inside.width + 2 * PADDING) / 2)
        node.height = 2 * round((inside.height + HEADER + PADDING) / 2)
        return inside

    def _side_by_side(self, levels: list[Contents], key: str) -> Picture:
        """Most things hold one level. An If holds two, each under its caption."""
        if len(levels) == 1:
            return self._level(levels[0], key)
        whole = Picture(width=-2 * PADDING)
        for index, contents in enumerate(levels):
            part, left = self._level(contents, key), whole.width + 2 * PADDING
            whole.paste(part, left, CAPTION)
            whole.width, whole.height = left + part.width, max(whole.height, CAPTION + part.height)
            label = shorten(contents.caption)
            width, x = text_width(label, DETAIL_FONT), left + part.width / 2
            whole.nodes.append(SceneNode(f"caption:{key}:{index}", "caption", label, width, 16, x=x, y=8))
        return whole


def _edge(
    wire: Wire, nodes: list[SceneNode], graph: Graph, label: str, route: Route, label_width: int
) -> Edge:
    source, target, ref = nodes[wire.source].id, nodes[wire.target].id, wire.tensors[0]
    is_effect = ref.output == EFFECT
    desc = None if is_effect or not graph[ref.node].outputs else graph.desc(ref)
    start = route.label and (route.label[0] - label_width / 2 + LABEL_GAP, route.label[1])
    is_packed = desc is not None and not desc.format.is_plain
    return Edge(f"{source}→{target}", source, target, label, list(route.points), start, is_effect, is_packed)


def _one_for_each_tensor(wires: list[Wire], item_count: int) -> set[Wire]:
    """The wires that get a label. A port beside a far user needs none: the tensor's own edge has it."""
    first: dict[object, Wire] = {}
    for wire in sorted(wires, key=lambda wire: (wire.source >= item_count, wire.target)):
        first.setdefault(wire.tensors, wire)
    return set(first.values())
