"""Puts the picture together, from the inside out: an open group is laid out alone, and is then one box."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from compiler_core.ir import Node

from .cards import DETAIL_FONT, EDGE_FONT, Card, CardMaker
from .labels import edge_label, shorten, text_width
from .layout import Link, Point, lay_out
from .outline import Contents, Outline
from .wiring import EFFECT, Wire, wire_level

PADDING = 18  # between a frame and what is in it
HEADER = 36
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
    cards: list[Card] = field(default_factory=list)
    edges: list[Edge] = field(default_factory=list)

    def paste(self, other: Picture, left: float, top: float, depth: int = 0) -> None:
        def moved(point: Point) -> Point:
            return round(point[0] + left, 1), round(point[1] + top, 1)

        for card in other.cards:
            x, y = moved((card.x, card.y))
            self.cards.append(replace(card, x=x, y=y, depth=card.depth + depth))
        for edge in other.edges:
            label_at = edge.label_at and moved(edge.label_at)
            self.edges.append(replace(edge, points=list(map(moved, edge.points)), label_at=label_at))


@dataclass(frozen=True)
class Painter:
    outline: Outline
    opened: frozenset[str]
    maker: CardMaker

    def paint(self) -> Picture:
        return self._level(self.outline.top, "")

    def _level(self, contents: Contents, key: str) -> Picture:
        graph = contents.graph
        level = wire_level(contents.items, graph, self.outline.grouper.position)
        cards = [self.maker.card(item, graph) for item in contents.items]
        insides = {card.id: self._open(card) for card in cards if card.id in self.opened}
        cards += [self.maker.port(port, key, graph) for port in level.ports]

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
        layout = lay_out(tuple((card.width, card.height) for card in cards), tuple(links))

        picture = Picture(layout.width, layout.height, list(cards))
        for card, centre in zip(cards, layout.centres, strict=True):
            card.x, card.y = map(round, centre)
            if inside := insides.get(card.id):
                picture.paste(inside, card.x - inside.width / 2, card.y - card.height / 2 + HEADER, depth=1)
        for wire, link, label, route in zip(level.wires, links, labels, layout.routes, strict=True):
            source, target, ref = cards[wire.source].id, cards[wire.target].id, wire.tensors[0]
            is_effect = ref.output == EFFECT
            desc = None if is_effect or not graph[ref.node].outputs else graph.desc(ref)
            start = route.label and (route.label[0] - link.label_width / 2 + LABEL_GAP, route.label[1])
            is_packed = desc is not None and not desc.format.is_plain
            picture.edges.append(
                Edge(
                    f"{source}→{target}",
                    source,
                    target,
                    label,
                    list(route.points),
                    start,
                    is_effect,
                    is_packed,
                )
            )
        return picture

    def _open(self, card: Card) -> Picture:
        """Turns the card into a frame, and gives what goes in it: several bodies stand side by side."""
        item = self.outline.items[card.id]
        names = list(item.bodies) if isinstance(item, Node) and len(item.bodies) > 1 else []
        inside = Picture(width=-2 * PADDING)
        top = 26 if names else 0
        for index, contents in enumerate(self.outline.contents[card.id]):
            part, left = self._level(contents, card.id), inside.width + 2 * PADDING
            inside.paste(part, left, top)
            inside.width, inside.height = left + part.width, max(inside.height, top + part.height)
            if names:
                label = shorten(names[index])
                width, x = text_width(label, DETAIL_FONT), left + part.width / 2
                inside.cards.append(Card(f"caption:{card.id}:{index}", "caption", label, width, 16, x=x, y=8))
        card.kind, card.detail, card.mix = "frame", "", []
        card.width = round(max(card.width, inside.width + 2 * PADDING))
        card.height = round(inside.height + HEADER + PADDING)
        return inside


def _one_for_each_tensor(wires: list[Wire], item_count: int) -> set[Wire]:
    """The wires that get a label. A port beside a far user needs none: the tensor's own edge has it."""
    first: dict[object, Wire] = {}
    for wire in sorted(wires, key=lambda wire: (wire.source >= item_count, wire.target)):
        first.setdefault(wire.tensors, wire)
    return set(first.values())
