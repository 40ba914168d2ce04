"""What the canvas is sent: the picture, and how the cards of the last picture turn into it."""

from __future__ import annotations

from typing import Any

from compiler_core.ir import Node

from ...drawing.cards import CardMaker
from ...drawing.labels import shorten, title_of
from ...drawing.outline import Outline, key_of
from ...drawing.picture import Painter
from ...session.state import Page
from .colouring import colouring_of, legend_of
from .viewport import Viewport, drawn_for


def scene(page: Page, previous: Page | None) -> dict[str, Any]:
    stage, whole = Viewport.of(page), page.position.after.outline
    problems = [each for each in page.positions.problems(page.position) if each.node]
    maker = card_maker(page)
    picture = Painter(stage.outline, stage.opened, maker).paint()
    same_model = previous and previous.compilation.source.lineage is page.compilation.source.lineage
    last = Viewport.of(previous) if previous and same_model else None
    selected = stage.card_of(page.selected)
    errors = (page.positions.find(str(each.node), page.position) for each in problems if each.is_error)
    error = drawn_for(page, next(errors, None))
    changes = _changes(stage)
    in_focus = selected if stage.hops else None
    return {
        "width": picture.width,
        "height": picture.height,
        "cards": [vars(card) for card in picture.cards],
        "edges": [vars(edge) for edge in picture.edges],
        "legend": legend_of(page, maker.legend),
        "selected": selected,
        "selectedName": page.selected.name if page.selected else "",
        "aroundSelected": stage.outline.around(selected) if selected else [],
        "problem": error and {"id": key_of(error), "around": whole.around(key_of(error))},
        "changes": list(changes),
        "changedInside": changes,
        "inside": stage.inside,
        "hops": stage.hops,
        "path": _path(whole, in_focus or stage.inside),
        "continues": last is not None,
        "mergesInto": last.counterparts(stage) if last else {},
        "growsFrom": stage.counterparts(last) if last else {},
    }


def card_maker(page: Page) -> CardMaker:
    position, colouring = page.position, colouring_of(page)
    problems = {each.node: each.severity for each in reversed(page.positions.problems(position)) if each.node}
    tallies = position.tallies((colouring, frozenset(problems.items())))
    return CardMaker(
        page.compilation.registry, colouring, position.diff, problems, position.removed_from_groups, tallies
    )


def _path(outline: Outline, key: str) -> list[dict[str, str]]:
    """The breadcrumbs from the whole graph down to the part that is shown."""
    items = [outline.items[each] for each in (*outline.around(key), key)] if key else []
    return [
        {"id": key_of(item), "label": title_of(item) if isinstance(item, Node) else shorten(item.title)}
        for item in items
    ]


def _changes(stage: Viewport) -> dict[str, str]:
    """The cards at which something happened, in the order of flow, each with its first such node's name."""
    found: dict[str, str] = {}
    for node in stage.page.position.touched:
        if card := stage.card_of(node):
            found.setdefault(card, node.name)
    return found
