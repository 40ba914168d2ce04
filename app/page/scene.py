"""What the canvas is sent: the picture, and how the cards of the last picture turn into it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

from compiler_core.ir import CONSTANT, Node

from ..drawing.cards import CardMaker
from ..drawing.colourings import COLOURINGS, by_family
from ..drawing.groups import members
from ..drawing.outline import Outline, key_of
from ..drawing.picture import Painter
from ..panels.precision_colours import by_error
from .state import Page


@dataclass(frozen=True)
class Stage:
    """A page, with the groups that are open on it."""

    page: Page
    outline: Outline
    opened: frozenset[str]

    @staticmethod
    def of(page: Page) -> Stage:
        outline = page.moment.after.outline
        selected = page.selected and _drawn(page, page.selected)
        needed = outline.around(key_of(selected)) if selected else []
        return Stage(page, outline, outline.affordable(page.view.opened, needed))

    def card_of(self, node: Node | None) -> str | None:
        drawn = node and _drawn(self.page, node)
        return self.outline.shown_as(key_of(drawn), self.opened) if drawn else None

    def cards(self) -> list[str]:
        levels = [self.outline.top, *(each for key in self.opened for each in self.outline.contents[key])]
        return [key_of(item) for level in levels for item in level.items]

    def counterparts(self, other: Stage) -> dict[str, str]:
        """For each card that the other stage lacks, the card there that stands for it."""
        theirs, index = set(other.cards()), other.page.moment.after.index
        found = {}
        for key in set(self.cards()) - theirs:
            nodes = members(self.outline.items[key])[:20]
            cards = (other.card_of(index.counterpart(node, self.page.moments.heirs)) for node in nodes)
            if card := other.outline.shown_as(key, other.opened) or next(filter(None, cards), None):
                found[key] = card
        return found


def scene(page: Page, previous: Page | None) -> dict[str, Any]:
    stage = Stage.of(page)
    problems = [each for each in page.moments.problems(page.moment) if each.node]
    maker = CardMaker(
        page.compilation.registry,
        by_error(page) if page.view.colour == "error" else COLOURINGS.get(page.view.colour, by_family),
        page.moment.diff,
        {str(each.node): each.severity for each in reversed(problems)},
        _removed_from_groups(page),
    )
    picture = Painter(stage.outline, stage.opened, maker).paint()
    same_model = previous and previous.compilation.source is page.compilation.source
    last = Stage.of(previous) if previous and same_model else None
    selected = stage.card_of(page.selected)
    error = next((page.moments.find(str(each.node), page.moment) for each in problems if each.is_error), None)
    return {
        "width": picture.width,
        "height": picture.height,
        "cards": [vars(card) for card in picture.cards],
        "edges": [vars(edge) for edge in picture.edges],
        "legend": sorted(maker.legend.items()),
        "selected": selected,
        "selectedName": page.selected.name if page.selected else "",
        "aroundSelected": stage.outline.around(selected) if selected else [],
        "problem": error and {"id": key_of(error), "around": stage.outline.around(key_of(error))},
        "changes": _changes(stage),
        "continues": last is not None,
        "mergesInto": last.counterparts(stage) if last else {},
        "growsFrom": stage.counterparts(last) if last else {},
    }


def _drawn(page: Page, node: Node) -> Node | None:
    """A weight is not drawn, so its first user stands in."""
    if node.op != CONSTANT:
        return node
    graph = page.moment.after.index.graph_of(node)
    return next((graph[user] for user in graph.users[node.id]), None)


def _removed_from_groups(page: Page) -> Counter[str]:
    removed = page.moment.diff.removed.values()
    return Counter(key for each in removed for key in page.moment.before.outline.around(key_of(each.node)))


def _changes(stage: Stage) -> list[str]:
    """The cards at which something happened, in the order of flow. A removal counts for what took over."""
    moment = stage.page.moment
    ids = {*moment.diff.added, *moment.diff.changed}
    for removal in moment.diff.removed.values():
        users = moment.before.index.graph_of(removal.node).users[removal.node.id]
        ids.update([removal.successor.id] if removal.successor else users)
    cards = (stage.card_of(node) for node in moment.after.index.by_id.values() if node.id in ids)
    return list(dict.fromkeys(filter(None, cards)))
