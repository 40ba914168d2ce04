"""A step's pictures. Nothing can be laid out offline, so a closed group is entered instead of opened."""

from collections.abc import Iterator
from dataclasses import replace

from ..drawing.picture import Painter
from ..panels.canvas.scene import node_maker
from ..session.state import Page
from .serialization import Json


def pictures_of(page: Page) -> Iterator[tuple[str, Json]]:
    """The whole graph under the key "", and the inside of each closed node under that node's id."""
    whole, maker = page.position.after.outline, replace(node_maker(page), shows_weights=False)
    keys, seen = [""], set()
    for key in keys:
        outline = whole.entered(key) if key else whole
        opened = frozenset() if key else outline.groups_to_open(outline.open_at_first, ())
        picture = Painter(outline, opened, maker).paint()
        closed = [
            drawn.id for drawn in picture.nodes if drawn.id in whole.contents and drawn.id not in opened
        ]
        keys += [each for each in closed if each not in seen]
        seen.update(closed)
        nodes = [vars(drawn) for drawn in picture.nodes]
        edges = [vars(edge) for edge in picture.edges]
        yield key, {"width": picture.width, "height": picture.height, "nodes": nodes, "edges": edges}
