"""What each step did to a node, and what each refused to do."""

from collections.abc import Iterator

from dash import html

from compiler_core.ir import CONSTANT, Node
from compiler_core.ir.diff import FieldChange, is_inserted
from compiler_core.rewrite import Refusal

from ...drawing.labels import shorten, title_of
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import Children, goes_to
from ..widgets.elements import link, node_link, section
from ..widgets.formatting import with_brief_paths
from .rule import reads_rule

MOST_REFUSALS = 20


def lineage(page: Page, node: Node) -> Iterator[tuple[TracePosition, Node | None]]:
    """Each finished step, with the node in it that is, or stands for, this one."""
    for position in page.positions.steps:
        index = position.after.index
        yield (
            position,
            index.by_name.get(node.name)
            if is_inserted(node)
            else index.counterpart(node, position.successors),
        )


def history(page: Page, node: Node) -> Children:
    rows, before = [], None
    for position, after in lineage(page, node):
        if event := _event(position, before, after):
            name = position.step.name
            kind = "event current" if name == page.view.step else "event"
            rows.append(html.Button([html.Strong(name), event], className=kind, **goes_to(step=name)))
        before = after
    return section("History", *rows) if rows else None


def why_not(page: Page, node: Node) -> Children:
    if page.compilation.is_external:
        return None  # another compiler does not tell what it refused
    found: dict[tuple[str, str], html.Div] = {}
    for position, counterpart in lineage(page, node):
        for refusal in position.refusals.get(counterpart.id, ()) if counterpart else ():
            if len(found) < MOST_REFUSALS:
                found.setdefault((refusal.rule, refusal.message), _refusal(position, refusal))
    if not found:
        return (
            section("Why not?", html.P("No rule was refused at this node.", className="muted"))
            if node.is_operator
            else None
        )
    return section("Why not?", *found.values())


def summarise(changes: tuple[FieldChange, ...]) -> str:
    """The most telling changes in a few words: those of the outputs before those of the inputs."""
    order = ("output", "attribute", "placement", "input")
    telling = [each for each in changes if each.field not in ("bytes", "origin")] or list(changes)
    packed = {(each.part, each.index) for each in telling if each.field == "format"}
    telling = [each for each in telling if each.field != "shape" or (each.part, each.index) not in packed]
    words: dict[tuple[str, ...], str] = {}  # a change that several tensors share is told once
    for each in sorted(telling, key=lambda each: order.index(each.part)):
        words.setdefault((each.field, each.before, each.after), _describe_change(each))
    return ", ".join(list(words.values())[:3]) + (", …" if len(words) > 3 else "")


def _describe_change(change: FieldChange) -> str:
    what = f"input {change.index} {change.field}" if change.part == "input" else change.field
    if not change.after:
        return f"no {what}"
    was = f"{shorten(change.before)} → " if change.before else ""
    return f"{what} {was}{shorten(change.after)}"


def _event(position: TracePosition, before: Node | None, after: Node | None) -> str:
    if position.step_index == 0:
        return f"Read as {after.op}" if after else ""
    if before and before.id in position.diff.removed:
        became = f"Became {title_of(after)}" if after else "Removed"
        is_new = after is not None and after.id in position.diff.added
        return became + _by(position.made_by(after) if after and is_new else position.removed_by(before))
    if before and before.op == CONSTANT and not after:  # a diff leaves weights out
        return "Dropped, as no node here reads it any more"
    if after and after.id in position.diff.added:
        return "Inserted" + _by(position.made_by(after))
    return summarise(position.diff.changed[after.id]) if after and after.id in position.diff.changed else ""


def _by(rules: str) -> str:
    return f" by {rules}" if rules else ""


def _refusal(position: TracePosition, refusal: Refusal) -> html.Div:
    step = position.step
    summary = next((rule.summary for rule in step.rules if rule.name == refusal.rule), None)
    at = position.after.index.by_id.get(refusal.at) or position.before.index.by_id.get(refusal.at)
    head = [
        html.Button(
            html.Strong(refusal.rule),
            title=f"{summary} Click to read it.",
            className="link clipped",
            **goes_to(**reads_rule(step.name, refusal.rule)),
        ),
        link(step.name, step=step.name),
        html.Span(str(refusal.reason), className="tag"),
    ]
    message = html.P(with_brief_paths(refusal.message), title=refusal.message)
    fault = html.Div(["at ", node_link(at, step=step.name)], className="muted") if at else None
    return html.Div([html.Div(head, className="card-head"), message, fault], className="card refusal")
