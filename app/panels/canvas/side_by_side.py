"""The scene of the second canvas, which shows another step beside the one in view."""

from dataclasses import replace
from typing import Any

from ...drawing.outline import key_of
from ...session.state import Page
from .scene import scene


def scene_beside(page: Page) -> dict[str, Any]:
    """Of the two canvases, the later one marks what was added or changed, the earlier what was removed."""
    other, span = page.other, page.span
    is_later = span.after is other.after and span.before is not other.after
    shown = span if is_later else replace(other, before=other.after, start=other.end)
    view = replace(page.view, step=other.step.name, rewrite=other.number)
    drawn = scene(Page(page.sessions, page.session, view, shown), page)
    if not is_later:
        removed = set(map(key_of, span.diff.removed.values()))
        drawn["nodes"] = [
            node | {"marks": node["marks"] | {"removed": 1}} if node["id"] in removed else node
            for node in drawn["nodes"]
        ]
    title = other.step.name + (f", rewrite {other.number:,}" if other.number else "")
    return drawn | {"title": title, "isLater": is_later}
