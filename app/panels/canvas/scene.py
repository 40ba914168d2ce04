"""What the canvas is sent: the picture, and how the nodes of the last picture turn into it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from compiler_core.ir import Node
from compiler_core.rewrite import Rewrite

from ...drawing.labels import shorten, title_of
from ...drawing.outline import Outline, key_of
from ...drawing.picture import Painter
from ...drawing.scene_nodes import SceneNodeMaker
from ...session.state import Page
from .colouring import colouring_of, legend_of
from .viewport import Viewport, drawn_for


def scene(page: Page, previous: Page | None) -> dict[str, Any]:
    viewport, whole = Viewport.of(page), page.position.after.outline
    problems = [each for each in page.positions.problems(page.position) if each.node]
    maker = node_maker(page)
    picture = Painter(viewport.outline, viewport.opened, maker).paint()
    same_model = previous and previous.compilation.source.lineage is page.compilation.source.lineage
    last = Viewport.of(previous) if previous and same_model else None
    selected = viewport.shown_as(page.selected)
    errors = (page.positions.find(str(each.node), page.position) for each in problems if each.is_error)
    error = drawn_for(page, next(errors, None))
    changes = _changes(viewport)
    in_focus = selected if viewport.hops else None
    return {
        "width": picture.width,
        "height": picture.height,
        "nodes": [vars(node) for node in picture.nodes],
        "edges": [vars(edge) for edge in picture.edges],
        "legend": legend_of(page, maker.legend),
        "selected": selected,
        "selectedName": page.selected.name if page.selected else "",
        "aroundSelected": viewport.outline.around(selected) if selected else [],
        "problem": error and {"id": key_of(error), "around": whole.around(key_of(error))},
        "changes": list(changes),
        "changedInside": changes,
        "inside": viewport.inside,
        "hops": viewport.hops,
        "path": _path(whole, in_focus or viewport.inside),
        "continues": last is not None,
        "mergesInto": last.counterparts(viewport) if last else {},
        "growsFrom": viewport.counterparts(last) if last else {},
    }


def at_the_same_rewrite(page: Page, previous: Page | None) -> Page:
    """Other settings give a step other rewrites, so the one in view may have a new number, or none."""
    if previous is None or previous.session is page.session or not previous.position.rewrite:
        return page
    if (page.view.step, page.view.rewrite) != (previous.view.step, previous.view.rewrite):
        return page
    wanted, rewrites = _identity(previous.position.rewrite), page.position.step.rewrites
    numbers = (number for number, each in enumerate(rewrites, 1) if _identity(each) == wanted)
    nearest = min(numbers, key=lambda number: abs(number - page.view.rewrite), default=0)
    return replace(page, view=replace(page.view, rewrite=nearest))


def _identity(rewrite: Rewrite) -> tuple[str, list[str]]:
    nodes = (*rewrite.added, *rewrite.updated, *rewrite.removed)
    return rewrite.rule, [node.name for node in nodes if node.id == rewrite.root][:1]


def node_maker(page: Page) -> SceneNodeMaker:
    position, colouring = page.position, colouring_of(page)
    problems = {each.node: each.severity for each in reversed(page.positions.problems(position)) if each.node}
    tallies = position.tallies((colouring, frozenset(problems.items())))
    return SceneNodeMaker(
        page.compilation.registry, colouring, position.diff, problems, position.removed_from_groups, tallies
    )


def _path(outline: Outline, key: str) -> list[dict[str, str]]:
    """The breadcrumbs from the whole graph down to the part that is shown."""
    items = [outline.items[each] for each in (*outline.around(key), key)] if key else []
    return [
        {"id": key_of(item), "label": title_of(item) if isinstance(item, Node) else shorten(item.title)}
        for item in items
    ]


def _changes(viewport: Viewport) -> dict[str, str]:
    """The scene nodes that hold a change, in the order of flow, each with its first changed node's name."""
    found: dict[str, str] = {}
    for node in viewport.page.position.touched:
        if shown := viewport.shown_as(node):
            found.setdefault(shown, node.name)
    return found
