"""The Problems tab: the diagnostics of every step."""

from dash import html

from compiler_core.metadef import Code, Diagnostic

from ..drawing.labels import shorten
from ..page.state import Page
from .base import Children, Tab, does
from .widgets import button, empty, facts, grid, link

COLUMNS = (
    {"field": "severity", "width": 112, "cellClass": {"function": "params.value + ' marked'"}},
    {"field": "code", "width": 160},
    {"field": "node", "width": 180, "cellClass": "keep-end", "tooltipField": "node"},
    {"field": "message", "flex": 3, "tooltipField": "message"},
    {"field": "hint", "flex": 2, "tooltipField": "hint", "cellClass": "muted"},
    {"field": "step", "width": 130},
)


def draw(page: Page) -> Children:
    found = sorted(page.compilation.diagnostics, key=lambda each: not each.is_error)
    if not found:
        return empty("No problems." if page.compilation.done else "No problems in the steps compiled so far.")
    names = [str(column["field"]) for column in COLUMNS]
    rows = [{name: getattr(each, name) or "" for name in names} | _action(each) for each in found]
    return grid("problems-grid", rows, COLUMNS)


def _action(diagnostic: Diagnostic) -> dict[str, object]:
    if diagnostic.code is Code.DEFAULT_SIZE:
        return {"dialog": "shapes-dialog", "hint": "Click to set the input shapes."}
    return {} if diagnostic.node else {"view": {"step": diagnostic.step}}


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
        advice = html.P(diagnostic.hint, className="muted") if diagnostic.hint else None
    parts = [html.Div(head, className="card-head"), html.P(diagnostic.message), facts(details), advice]
    return html.Div(parts, className=f"card problem-{diagnostic.severity}")


TAB = Tab("problems", "Problems", draw, ("progress",), count=lambda page: len(page.compilation.diagnostics))
