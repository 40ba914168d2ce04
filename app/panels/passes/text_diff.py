"""Two graphs as text, line against line. Nodes have ids, so lines are paired exactly and not by guessing."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher

from compiler_core.ir import CONSTANT, Graph, Node
from compiler_core.ir.printer import print_node

from ..base import Children
from ..widgets.elements import empty
from ..widgets.tables import MOST_ROWS, grid

CONTEXT = 1  # unchanged lines around each change
MOST_WORDS = 400  # in a line whose changed words are marked

Row = dict[str, object]
Line = tuple[Node, str]

COLUMNS = (
    {"field": "sign", "headerName": "", "width": 34, "minWidth": 34, "cellClass": "diff-sign"},
    {
        "field": "text",
        "headerName": "Line",
        "flex": 1,
        "cellRenderer": "DiffLine",
        "cellClass": "diff-line",
        "wrapText": True,
        "autoHeight": True,
    },
)
ROW_CLASSES = {
    f"diff-{name}": f"params.data.sign === '{sign}'"
    for name, sign in (("plus", "+"), ("minus", "−"), ("gap", "⋯"))
}


def draw(before: Graph, after: Graph) -> Children:
    rows = diff_rows(before, after)
    if not rows:
        return empty("The two graphs read the same.")
    if len(rows) > MOST_ROWS:
        rows[MOST_ROWS:] = [{"sign": "⋯", "text": f"and {len(rows) - MOST_ROWS:,} more lines"}]
    return grid("diff-grid", rows, COLUMNS, ROW_CLASSES, rowHeight=20, headerHeight=0)


def diff_rows(before: Graph, after: Graph) -> list[Row]:
    """Changed lines with some context. A line with the sign ⋯ counts those that are left out."""
    rows = [] if before is after else list(_merged(_lines(before), _lines(after)))
    changed = [index for index, row in enumerate(rows) if row["sign"]]
    shown = {near for index in changed for near in range(index - CONTEXT, index + CONTEXT + 1)}
    kept: list[Row] = []
    last = -1
    for index in [*sorted(shown & set(range(len(rows)))), len(rows)] if changed else []:
        if index > last + 2:
            kept.append({"sign": "⋯", "text": f"{index - last - 1:,} lines are the same"})
        kept += rows[last + 1 if index == last + 2 else index : index + 1]
        last = index
    return kept


def _lines(graph: Graph, indent: str = "") -> dict[int, Line]:
    lines = {}
    for node in graph:
        if node.op != CONSTANT:
            lines[node.id] = node, indent + print_node(graph, node)
            for body in node.bodies.values():
                lines |= _lines(body, indent + "    ")
    return lines


def _merged(old: dict[int, Line], new: dict[int, Line]) -> Iterator[Row]:
    """In the new order. A line that is gone stands before the next one that survives."""
    gone_before: dict[int | None, list[Line]] = {}
    survivor = None
    for id in reversed(old):
        if id in new:
            survivor = id
        else:
            gone_before.setdefault(survivor, []).append(old[id])
    for id, line in new.items():
        yield from (_row("−", each) for each in reversed(gone_before.get(id, ())))
        if id not in old:
            yield _row("+", line)
        elif old[id][1] == line[1]:
            yield _row("", line)
        else:
            was, now = _changed_words(old[id][1], line[1])
            yield _row("−", old[id]) | {"marks": was}
            yield _row("+", line) | {"marks": now}
    yield from (_row("−", each) for each in reversed(gone_before.get(None, ())))


def _row(sign: str, line: Line) -> Row:
    return {"sign": sign, "text": line[1], "node": line[0].name}


def _changed_words(old: str, new: str) -> tuple[list[int], list[int]]:
    """For each line, the indices of words that the other lacks. assets/shell/tables.js splits them alike."""
    a, b = (re.split(r"([\s(),:=<>]+)", text) for text in (old, new))
    if len(a) + len(b) > MOST_WORDS:
        return [], []
    if len(a) == len(b):  # by far the most common case, and much quicker
        differing = [index for index in range(len(a)) if a[index] != b[index]]
        return differing, differing
    spans = [each for each in SequenceMatcher(None, a, b, autojunk=False).get_opcodes() if each[0] != "equal"]
    return [i for _, lo, hi, _, _ in spans for i in range(lo, hi)], [
        i for *_, lo, hi in spans for i in range(lo, hi)
    ]
