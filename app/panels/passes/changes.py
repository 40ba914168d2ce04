"""The Changes tab: each node that was added, removed or changed between two steps, as a table or as text."""

from collections.abc import Iterator

from compiler_core.ir import Node
from compiler_core.rewrite.provenance import Fate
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
    rows = list(rows_of(position))
    if len(rows) > MOST_ROWS:
        rows[MOST_ROWS:] = [{"what": f"and {len(rows) - MOST_ROWS:,} more"}]
    return grid("changes-grid", rows, COLUMNS)


def why_empty(position: TracePosition) -> str:
    step = position.step
    if position.step_index == 0:
        return "This is the model as it was read. Press → to see what the next step does to it."
    if step.status in (Status.SKIPPED, Status.DISABLED):
        return sentence(f"{step.name} did not run: {step.reason}")
    if step.program is not position.earlier_program:
        return f"{step.name} changed the program and no node. The Timeline and Memory tabs show the program."
    return f"{'This rewrite' if position.number else step.name} changed no node."


def rows_of(position: TracePosition) -> Iterator[dict[str, str]]:
    """In the order of flow, with what was removed under the node that took over."""
    diff = position.diff
    by_heir: dict[int | None, list[Node]] = {}
    for old in diff.removed.values():
        heir = position.heir_of(old)
        by_heir.setdefault(heir.id if heir else None, []).append(old)
    for node in position.after.index.by_id.values():
        olds = by_heir.get(node.id, [])
        if node.id in diff.added:
            yield _added(position, node, olds)
        elif node.id in diff.changed:
            rules = position.rules_at(position.edits_of(node))
            yield _row("changed", node, summarise(diff.changed[node.id]), rules)
        yield from (_removed(position, old) for old in olds)
    yield from (_removed(position, old) for old in by_heir.get(None, []))


def _added(position: TracePosition, node: Node, olds: list[Node]) -> dict[str, str]:
    making = position.making_of(node)
    olds = olds or [each.old for each in making[-1:] if each.old]
    replaced = shorten(" + ".join(old.op for old in olds), 120)
    times = [each.time for path in (making, *map(position.fate_of, olds * bool(making))) for each in path]
    return _row("added", node, f"from {replaced}" if olds else node.note, position.rules_at(times))


def _removed(position: TracePosition, node: Node) -> dict[str, str]:
    path, heir = position.fate_of(node), position.heir_of(node)
    folding = [each for each in path if each.fate is Fate.FOLDED]
    if folding:
        what, path = "computed at compile time", folding[:1]
    elif heir:
        what = f"merged into {heir.op if heir.id in position.diff.added else heir.name}"
    else:
        what, path = _what_users_read(position, node), path[-1:]
    return _row("removed", node, what, position.rules_at(each.time for each in path[:1]))


def _what_users_read(position: TracePosition, node: Node) -> str:
    graph, now = position.before.index.graph_of(node), position.after.index.by_id
    for user in (graph[id] for id in graph.users[node.id] if id in now and id not in position.diff.removed):
        for old, new in zip(user.inputs, now[user.id].inputs, strict=False):
            if old and new and old.node == node.id:
                return f"its users now read {now[new.node].name}"
    return "nothing needs its result"


def _row(change: str, node: Node, what: str, rule: str) -> dict[str, str]:
    return {"change": change, "op": node.op, "node": node.name, "what": with_brief_paths(what), "rule": rule}


TAB = Tab("changes", "Changes", draw, (*POSITION, "choices.changes", "done"))
