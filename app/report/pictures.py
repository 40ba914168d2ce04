"""A step's pictures. Nothing can be laid out offline, so a closed group is entered instead of opened."""

from collections.abc import Iterator

from compiler_core.ir import CONSTANT, Node
from compiler_core.ir.printer import format_attribute

from ..drawing.picture import Painter
from ..drawing.scene_nodes import SceneNode
from ..panels.canvas.scene import node_maker
from ..session.state import Page
from .serialization import Json


def pictures_of(page: Page) -> Iterator[tuple[str, Json]]:
    """The whole graph under the key "", and the inside of each closed node under that node's id."""
    whole, maker = page.position.after.outline, node_maker(page)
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
        nodes = [vars(drawn) | {"detail": _detail(drawn, page)} for drawn in picture.nodes]
        edges = [vars(edge) for edge in picture.edges]
        yield key, {"width": picture.width, "height": picture.height, "nodes": nodes, "edges": edges}


def _detail(drawn: SceneNode, page: Page) -> str:
    """A label may show a lone constant, and that may be a learnt one."""
    node = page.position.after.outline.items.get(drawn.id)
    if not drawn.detail or not isinstance(node, Node):
        return drawn.detail
    graph = page.position.after.index.graph_of(node)
    weights = [graph[ref.node].weight for ref in node.inputs if ref and graph[ref.node].op == CONSTANT]
    is_weight = any(each.desc.dtype.is_float and format_attribute(each) == drawn.detail for each in weights)
    return "" if is_weight else drawn.detail
