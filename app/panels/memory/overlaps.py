"""What the check of a real chip's plan has found: buffers that hold the same bytes at the same time."""

from dash import html

from compiler_core.metadef import Code, Diagnostic
from compiler_core.program import MemoryPlan

from ...drawing.labels import count
from ...session.state import Page
from ..base import Children
from ..widgets.elements import and_more, link
from ..widgets.formatting import brief, with_brief_paths

MOST_LISTED = 6


def found(page: Page) -> list[Diagnostic]:
    return [each for each in page.compilation.steps[-1].diagnostics if each.code is Code.MEMORY_OVERLAP]


def tag(page: Page, memory: MemoryPlan) -> html.Span:
    if not memory.is_checked:
        return html.Span("the compiler’s own plan", className="tag", title="It is shown as it was dumped.")
    about = "The chip's own plan. No two tensors that are live at once, on any streams, may share bytes."
    if overlaps := found(page):
        return html.Span(count(len(overlaps), "overlap"), className="tag removed", title=about)
    return html.Span("the chip’s plan: no overlaps", className="tag", title=about)


def listed(page: Page) -> list[Children]:
    overlaps = found(page)
    rows = [
        html.P([link(brief(each.node or ""), node=each.node), f": {with_brief_paths(each.message)}."])
        for each in overlaps[:MOST_LISTED]
    ]
    return [html.H3("Overlaps"), *rows, and_more(len(overlaps), len(rows))] if rows else []
