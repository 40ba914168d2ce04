"""The Problems tab: the diagnostics of every step."""

from dash import html

from compiler_core.metadef import Code, Diagnostic

from ...drawing.labels import count, shorten
from ...session.state import Page
from ..base import Children, Tab, does
from ..widgets.elements import button, empty, facts, link, with_flags
from ..widgets.tables import grid, with_bar

COLUMNS = (
    {"field": "code", "width": 170, "cellClass": {"function": "params.data.severity + ' marked'"}},
    {"field": "node", "flex": 1, "cellClass": "keep-end", "tooltipField": "node"},
    {"field": "message", "flex": 3, "wrapText": True, "autoHeight": True, "cellClass": "prose"},
    {"field": "step", "width": 130, "cellClass": "muted"},
)
# The table measures wrapped text only after it has drawn it. This guess keeps rows whole until then.
FIRST_HEIGHT = {"function": "10 + 17 * Math.ceil(params.data.message.length / 60)"}
FEW = 5  # so few need no field that filters them


def draw(page: Page) -> Children:
    found = sorted(page.compilation.diagnostics, key=lambda each: not each.is_error)
    if not found:
        return empty("No problems." if page.compilation.done else "No problems in the steps compiled so far.")
    table = grid("problems-grid", [_row(each) for each in found], COLUMNS, getRowHeight=FIRST_HEIGHT)
    if len(found) <= FEW:
        return table
    errors = sum(each.is_error for each in found)
    return with_bar("problems", [f"{count(errors, 'error')}, {count(len(found) - errors, 'warning')}"], table)


def _row(diagnostic: Diagnostic) -> dict[str, object]:
    row: dict[str, object] = {
        name: getattr(diagnostic, name) or "" for name in ("severity", "code", "node", "step")
    }
    row["view"] = {"step": diagnostic.step}
    message = diagnostic.message.removesuffix(".")
    if diagnostic.code is Code.DEFAULT_SIZE:
        return row | {"message": f"{message}. Click to set it.", "dialog": "shapes-dialog"}
    return row | {"message": f"{message}. {diagnostic.hint}"}


def problem_card(diagnostic: Diagnostic, with_node: bool = False) -> html.Div:
    name = diagnostic.node if with_node else None
    head = [
        html.Strong(str(diagnostic.code), className=f"{diagnostic.severity} marked"),
        link(shorten(name, 22, keep_end=True), name, node=name) if name else None,
    ]
    details = {"at": diagnostic.where, "expected": diagnostic.expected, "actual": diagnostic.actual}
    if diagnostic.code is Code.DEFAULT_SIZE:
        advice: Children = button("Set input shapes", does("showDialog", "shapes-dialog"))
    else:
        advice = html.P(with_flags(diagnostic.hint), className="muted") if diagnostic.hint else None
    parts = [html.Div(head, className="card-head"), html.P(diagnostic.message), facts(details), advice]
    return html.Div(parts, className=f"card problem-{diagnostic.severity}")


TAB = Tab("problems", "Problems", draw, ("progress",), count=lambda page: len(page.compilation.diagnostics))
