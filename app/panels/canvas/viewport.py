"""Which part of a step's graph is on the canvas, and which of its groups are open."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from compiler_core.ir import CONSTANT, Node

from ...drawing.groups import members
from ...drawing.outline import Outline, key_of
from ...session.state import Page

MOST_HOPS = 12


@dataclass(frozen=True)
class Viewport:
    page: Page
    outline: Outline  # of the part that is shown
    opened: frozenset[str]
    inside: str  # the group or body that was entered, if this step has it
    hops: int  # of the neighbourhood in focus, or 0

    @staticmethod
    def of(page: Page) -> Viewport:
        view, snapshot = page.view, page.position.after
        selected = drawn_for(page, page.selected)
        inside = _entered(snapshot.outline, view.inside, selected)
        hops = max(0, min(view.focus, MOST_HOPS)) if selected else 0
        if selected and hops:
            outline = snapshot.outline.near(selected, snapshot.index.graph_of(selected), hops)
        else:
            outline = snapshot.outline.entered(inside) if inside else snapshot.outline
        wanted = [*view.opened, *(key for key in outline.open_at_first if key not in view.closed)]
        needed = outline.around(key_of(selected)) if selected else []
        return Viewport(page, outline, outline.groups_to_open(wanted, needed), inside, hops)

    def shown_as(self, node: Node | None) -> str | None:
        drawn = drawn_for(self.page, node)
        return self.outline.shown_as(key_of(drawn), self.opened) if drawn else None

    @cached_property
    def ids(self) -> set[str]:
        inner = (each for key in self.opened for each in self.outline.contents[key])
        return {key_of(item) for level in (*self.outline.tops, *inner) for item in level.items}

    def counterparts(self, other: Viewport) -> dict[str, str]:
        """For each scene node that the other viewport lacks, the one there that stands for it."""
        here, there, found = self.page.position, other.page.position, {}
        for key in self.ids - other.ids:
            nodes = members(self.outline.items[key])[:20]
            candidates = (other.shown_as(there.counterpart(node, here)) for node in nodes)
            if shown := other.outline.shown_as(key, other.opened) or next(filter(None, candidates), None):
                found[key] = shown
        return found


def drawn_for(page: Page, node: Node | None) -> Node | None:
    """A weight is not drawn, so its first user stands in."""
    if node is None or node.op != CONSTANT:
        return node
    graph = page.position.after.index.graph_of(node)
    return next((graph[user] for user in graph.users[node.id]), None)


def _entered(outline: Outline, key: str, selected: Node | None) -> str:
    """Selecting a node outside leads out, as far as the level that holds both."""
    if key not in outline.contents:
        return ""
    if selected is None or key_of(selected) == key:
        return key
    around = outline.around(key_of(selected))
    return next((each for each in reversed([*outline.around(key), key]) if each in around), "")
