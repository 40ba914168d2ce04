"""The header's menu for a folder of dumps that holds several unrelated graphs."""

import dash_mantine_components as dmc

from ...drawing.labels import count, shorten
from ...session.state import Page
from ..base import Children, recompiles
from ..widgets.menus import item, menu

MOST_LISTED = 500


def draw(page: Page) -> Children:
    if not (graphs := page.compilation.source.graphs):
        return None
    current, items = page.compilation.compiler.source.stages[-1].graph_name, []
    for name, stages in list(graphs.items())[:MOST_LISTED]:
        size = sum(node.is_operator for node in stages[-1].graph.walk()) if stages[-1].graph else 0
        errors = sum(each.is_error for stage in stages for each in stage.diagnostics)
        about = [count(len(stages), "stage"), count(size, "op"), *[count(errors, "error")] * bool(errors)]
        items.append(item(name, recompiles(graph=name), ", ".join(about), name == current))
    title = dmc.MenuLabel(f"{len(graphs):,} unrelated graphs")
    return menu("graph-menu", shorten(current, 24), "Graph", [title, *items])
