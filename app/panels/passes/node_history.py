"""What each step did to a node."""

from collections.abc import Iterator
from typing import NamedTuple

from dash import html

from compiler_core.ir import CONSTANT, Node
from compiler_core.ir.diff import FieldChange, is_inserted
from compiler_core.rewrite.provenance import Fate, Succession

from ...drawing.labels import shorten, title_of
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import Children, goes_to
from ..widgets.elements import section


class Event(NamedTuple):
    step: str
    text: str
    time: int | None = None  # of the rewrite that did it


def history(page: Page, node: Node, seen_at: TracePosition | None = None) -> Children:
    rows = []
    for step, text, time in events(page, node, seen_at or page.position):
        kind = "event current" if step == page.view.step else "event"
        view = {"step": step} if time is None else page.positions.view_at(time)
        title = None if time is None else "Show this rewrite"
        rows.append(html.Button([html.Strong(step), text], className=kind, title=title, **goes_to(**view)))
    return section("History", *rows) if rows else None


def events(page: Page, node: Node, seen_at: TracePosition) -> Iterator[Event]:
    before = None
    for position in page.positions.steps:
        after = position.counterpart(node, seen_at)
        text, time = _event(position, before, after)
        if text:
            yield Event(position.step.name, text, time)
        if before and before.is_operator and not (after and after.is_operator):
            return  # what becomes of a folded constant is no longer this node's story
        before = after


def summarise(changes: tuple[FieldChange, ...]) -> str:
    """The most telling changes in a few words: those of the outputs before those of the inputs."""
    order = ("origins", "output", "attribute", "placement", "input")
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


def _event(position: TracePosition, before: Node | None, after: Node | None) -> tuple[str, int | None]:
    if position.step_index == 0:
        return f"Read as {after.op}" if after else "", None
    path = position.fate_of(before) if before else []
    if end := next((each for each in path if each.fate is not Fate.REPLACED), None):
        return _last_event(end), end.time
    making = position.making_of(after) if after else []
    if after and (making or path):
        became = shorten(" + ".join(map(title_of, _parts(position, path) or [after])), 120)
        what = f"Became {became}" if making else f"Merged into {shorten(after.name, keep_end=True)}"
        times = [each.time for each in path or making]  # an op that joins late had no part in earlier rules
        return f"{what if before else 'Inserted'} by {position.rules_at(times)}", max(times)
    if before and not after:
        return "Removed with the node that held it", None
    if after and after.id in position.diff.changed:
        return summarise(position.diff.changed[after.id]), max(position.edits_of(after), default=None)
    return "", None


def _parts(position: TracePosition, path: list[Succession]) -> list[Node]:
    """The ops that a node was broken into. Its heir is only one of them, and often a mere view."""
    old, new = (path[-1].old, path[-1].new) if path else (None, None)
    if not old or not new or old.op == new.op:
        return []
    added = position.provenance.rewrites[path[-1].time - 1].added
    own = (each for each in added if each.is_operator and not is_inserted(each))
    ids = {each.id for each in own if {*each.origins} & {*old.origins}}
    return [each for each in position.diff.added.values() if each.id in ids] if len(ids) > 1 else []


def _last_event(end: Succession) -> str:
    if end.old and end.old.op == CONSTANT:
        return f"Replaced by {end.rule}" if end.new else "Dropped, as no node here reads it any more"
    return f"{'Computed at compile time' if end.fate is Fate.FOLDED else 'Removed'} by {end.rule}"
