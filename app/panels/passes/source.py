"""The Source tab: the model as text to edit (assets/features/editor), or the step's graph as text to read."""

from dash import html

from compiler_core.ir.printer import print_graph
from compiler_core.support.errors import PasslensError

from ...editing.drafts import draft_of
from ...session.state import Page
from ..base import POSITION, Children, Tab
from ..widgets.elements import chosen, sentence, switcher

MOST_LINES = 1000  # around the selected node; Share saves the whole text
CHOICE, MODES = "source-as", ("Edit the model", "This step")


def draw(page: Page) -> Children:
    try:
        draft_of(page.compilation.source, page.compilation.registry)
    except PasslensError as error:
        note = html.Span(f"Read only. {sentence(str(error))}", className="state clipped", title=str(error))
        return [html.Div(note, className="source-bar"), step_text(page)]
    if chosen(page, CHOICE, MODES) == MODES[0]:
        return html.Div(id="editor-slot")
    return [html.Div(switcher(page, CHOICE, MODES), className="source-bar"), step_text(page)]


def step_text(page: Page) -> Children:
    lines = print_graph(page.position.after.graph).splitlines()
    found = _line_of_selected(page, lines)
    start = max(0, min((found or 0) - MOST_LINES // 2, len(lines) - MOST_LINES))
    shown = [line + "\n" for line in lines[start : start + MOST_LINES]]
    parts: list[Children] = ["".join(shown)]
    if found is not None:
        at = found - start
        parts = ["".join(shown[:at]), html.Mark(shown[at], className="scroll-here"), "".join(shown[at + 1 :])]
    if len(shown) < len(lines):
        note = f"# Lines {start + 1:,} to {start + len(shown):,} of {len(lines):,}. Share saves them all.\n"
        parts.insert(0, html.Span(note, className="muted"))
    return html.Pre(parts, className="source")


def _line_of_selected(page: Page, lines: list[str]) -> int | None:
    node = page.selected
    if node is None:
        return None
    comment = f"  # {node.name}" + (f" on {node.placement.unit}" if node.placement else "")
    return next((number for number, line in enumerate(lines) if line.endswith(comment)), None)


TAB = Tab("source", "Source", draw, (*POSITION, "node", f"choices.{CHOICE}"))
