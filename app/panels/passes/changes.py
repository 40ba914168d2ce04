"""The Changes tab: each node that was added, removed or changed between two steps, as a table or as text."""

from collections.abc import Iterator
from dataclasses import replace

from compiler_core.ir import CONSTANT, Node
from compiler_core.ir.diff import Removal
from compiler_core.trace import Status

from ...drawing.labels import shorten
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import POSITION, Children, Tab
from ..widgets.elements import chosen, empty, sentence, switcher
from ..widgets.formatting import with_brief_paths
from ..widgets.tables import MOST_ROWS, grid, with_bar
from . import text_diff
from .baseline_menu import since_menu
from .node_history import summarise

COLUMNS = (
    {"field": "change", "width": 104, "cellClass": {"function": "params.value + ' marked'"}},
    {"field": "op", "width": 156},
    {"field": "node", "flex": 3, "cellClass": "keep-end muted", "tooltipField": "node"},
    {"field": "what", "flex": 4, "tooltipField": "what"},
    {"field": "rule", "width": 150, "tooltipField": "rule"},
)
FORMS = ("Table", "Text")


def draw(page: Page) -> Children:
    span = page.span
    is_text = chosen(page, "changes", FORMS) == "Text"
    bar = [switcher(page, "changes", FORMS), "compared with", since_menu(page, "since-menu", "top-start")]
    if span.step is not page.position.step:
        bar.append(f"from {page.view.step} to {span.step.name}")
    if is_text and span.before is not span.after:
        return with_bar("changes", bar, text_diff.draw(span.before.graph, span.after.graph))
    return with_bar("changes", bar, _table(page))


def _table(page: Page) -> Children:
    position = page.span
    is_one_step = not page.view.since
    if not position.diff:
        return empty(why_empty(position) if is_one_step else "No node differs between the two.")
    rows = list(_rows(position if is_one_step else _with_all_rewrites(page)))
    if len(rows) > MOST_ROWS:
        rows[MOST_ROWS:] = [{"what": f"and {len(rows) - MOST_ROWS:,} more"}]
    return grid("changes-grid", rows, COLUMNS)


def _with_all_rewrites(page: Page) -> TracePosition:
    """So that a node's rule is found in whichever step of the span it was applied."""
    span, steps = page.span, page.positions.steps
    first = min(page.other.step_index, page.position.step_index) + (
        not page.position.number or page.other.step_index < page.position.step_index
    )
    rewrites = [rewrite for each in steps[first : span.step_index] for rewrite in each.step.rewrites]
    rewrites += span.step.rewrites[: span.number or None]
    return replace(span, step=replace(span.step, rewrites=tuple(rewrites)), number=0)


def why_empty(position: TracePosition) -> str:
    step = position.step
    if position.step_index == 0:
        return "This is the model as it was read. Press → to see what the next step does to it."
    if step.status in (Status.SKIPPED, Status.DISABLED):
        return sentence(f"{step.name} did not run: {step.reason}")
    if step.program is not position.earlier_program:
        return f"{step.name} changed the program and no node. The Timeline and Memory tabs show the program."
    return f"{'This rewrite' if position.number else step.name} changed no node."


def _rows(position: TracePosition) -> Iterator[dict[str, str]]:
    """In the order of flow, with what was removed under the node that took over."""
    diff = position.diff
    taken_over: dict[int | None, list[Removal]] = {}
    for removal in diff.removed.values():
        taken_over.setdefault(removal.successor.id if removal.successor else None, []).append(removal)
    for node in position.after.index.by_id.values():
        removals = taken_over.get(node.id, [])
        if node.id in diff.added:
            replaced = " + ".join(each.node.op for each in removals)
            yield _row(position, "added", node, f"from {shorten(replaced, 120)}" if replaced else node.note)
        elif node.id in diff.changed:
            yield _row(position, "changed", node, summarise(diff.changed[node.id]))
        yield from (_row(position, "removed", each.node, _fate(position, each)) for each in removals)
    yield from (
        _row(position, "removed", each.node, _fate(position, each)) for each in taken_over.get(None, [])
    )


def _fate(position: TracePosition, removal: Removal) -> str:
    successor = removal.successor
    if successor is None:
        return "nothing needs its result"
    if successor.op == CONSTANT:
        return "computed at compile time"
    if successor.id in position.diff.added:
        return f"merged into {successor.op}"
    return f"its users now read {successor.name}"


def _row(position: TracePosition, change: str, node: Node, what: str) -> dict[str, str]:
    rule = position.removed_by(node) if change == "removed" else position.made_by(node)
    return {"change": change, "op": node.op, "node": node.name, "what": with_brief_paths(what), "rule": rule}


TAB = Tab("changes", "Changes", draw, (*POSITION, "choices.changes", "done"))
