"""A step's pictures. Nothing can be laid out offline, so a closed group is entered instead of opened."""

from collections.abc import Iterator

from compiler_core.ir import CONSTANT, Node
from compiler_core.ir.printer import format_attribute

from ..drawing.cards import Card
from ..drawing.picture import Painter
from ..panels.canvas.scene import card_maker
from ..session.state import Page
from .freezing import Json


def pictures_of(page: Page) -> Iterator[tuple[str, Json]]:
    """The whole graph under the key "", and the inside of each closed card under that card's id."""
    whole, maker = page.position.after.outline, card_maker(page)
    keys, seen = [""], set()
    for key in keys:
        outline = whole.entered(key) if key else whole
        opened = frozenset() if key else outline.affordable(outline.open_at_first, ())
        picture = Painter(outline, opened, maker).paint()
        closed = [card.id for card in picture.cards if card.id in whole.contents and card.id not in opened]
        keys += [each for each in closed if each not in seen]
        seen.update(closed)
        cards = [vars(card) | {"detail": _detail(card, page)} for card in picture.cards]
        edges = [vars(edge) for edge in picture.edges]
        yield key, {"width": picture.width, "height": picture.height, "cards": cards, "edges": edges}


def _detail(card: Card, page: Page) -> str:
    """A card may show a lone constant, and that may be a learnt one."""
    node = page.position.after.outline.items.get(card.id)
    if not card.detail or not isinstance(node, Node):
        return card.detail
    graph = page.position.after.index.graph_of(node)
    weights = [graph[ref.node].weight for ref in node.inputs if ref and graph[ref.node].op == CONSTANT]
    is_weight = any(each.desc.dtype.is_float and format_attribute(each) == card.detail for each in weights)
    return "" if is_weight else card.detail
