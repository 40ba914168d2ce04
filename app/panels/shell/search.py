"""Finds nodes by name, op, tensor, dtype, format or diagnostic, in this step and in the others."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from itertools import islice
from typing import Any

from dash import html

from compiler_core.ir import CONSTANT, Node

from ...drawing.colourings import by_family
from ...drawing.labels import shorten
from ...drawing.outline import key_of
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import Children, Panel, goes_to
from ..widgets.elements import breakable, swatch

MOST_RESULTS = 40

Problems = Mapping[str, str]  # by node name

# A word such as `op:conv` looks at one of these. Any other word looks at all.
FIELDS: dict[str, Callable[[Node, Problems], str]] = {
    "name": lambda node, _: " ".join([node.name, *node.tensor_names]),
    "op": lambda node, _: node.op,
    "dtype": lambda node, _: " ".join(f"{d.dtype} {d.dtype.short}" for d in node.outputs or () if d),
    "format": lambda node, _: " ".join(str(d.format) for d in node.outputs or () if d),
    "shape": lambda node, _: " ".join(str(d) for d in node.outputs or () if d).replace("×", "x"),
    "unit": lambda node, _: node.placement.unit if node.placement else "",
    "scope": lambda node, _: " ".join(["/".join(node.scope), node.line]),
    "problem": lambda node, problems: problems.get(node.name, ""),
}


def draw(page: Page) -> Children:
    words = page.view.query.lower().split()
    if not words:
        return None
    found = list(islice(matches(page, words), MOST_RESULTS + 1))
    hint = "Narrow it with " + " ".join(f"{name}:" for name in FIELDS)
    more = f"The first {MOST_RESULTS}. " if len(found) > MOST_RESULTS else ""
    text = more + hint if found else f"No node matches “{shorten(page.view.query)}” in any step."
    results = [_result(page, position, node) for position, node in found[:MOST_RESULTS]]
    asked: dict[str, Any] = {"data-query": page.view.query}  # tells Enter that these are the latest
    return [*results, html.Small(text, className="results-hint", **asked)]


def problems_by_node(page: Page) -> Problems:
    problems: dict[str, str] = defaultdict(str)
    for each in page.compilation.diagnostics:
        problems[each.node or ""] += f"{each.code} {each.severity} {each.message} "
    return problems


def matches(page: Page, words: list[str]) -> Iterator[tuple[TracePosition, Node]]:
    """Matches by op or whole name, then other operators, then weights. Of each, those in view come first."""
    problems = problems_by_node(page)
    tests = [_test(word, problems) for word in words]
    bare = {word.removeprefix("op:").removeprefix("name:") for word in words}
    shown: set[str] = set()
    for rank in range(3):
        for position, nodes in _nodes_by_step(page):
            candidates = (node for node in nodes if node.name not in shown and _rank(node, bare) == rank)
            found = (node for node in candidates if all(test(node) for test in tests))
            if rank == 0:
                found = (node for node in sorted(found, key=lambda node: not _is_exact(node, bare)))
            for node in found:
                shown.add(node.name)
                yield position, node


def _nodes_by_step(page: Page) -> Iterator[tuple[TracePosition, list[Node]]]:
    """The step in view, and then the nearest. Steps share most of their nodes, and each is listed once."""
    others = sorted(
        page.positions.steps, key=lambda each: abs(each.step_index - page.position.step_index + 0.1)
    )
    listed: set[int] = set()
    for position in (page.position, *others):
        nodes = [node for node in position.after.index.by_id.values() if id(node) not in listed]
        listed.update(map(id, nodes))
        yield position, nodes


def _rank(node: Node, words: set[str]) -> int:
    if node.name.lower() in words:
        return 0
    if node.op == CONSTANT:
        return 2
    return 0 if any(word in node.op.lower() for word in words) else 1


def _is_exact(node: Node, words: set[str]) -> bool:
    return node.op.lower() in words or node.name.lower() in words


def _test(word: str, problems: Problems) -> Callable[[Node], bool]:
    name, colon, rest = word.partition(":")
    readers, text = ([FIELDS[name]], rest) if colon and name in FIELDS else (list(FIELDS.values()), word)
    other = {"fp16": "f16", "fp32": "f32"}.get(text, text.replace("×", "x"))  # as we write it

    def test(node: Node) -> bool:
        texts = (read(node, problems).strip().lower() for read in readers)
        return any(text in each or other in each for each in texts if each)

    return test


def _result(page: Page, position: TracePosition, node: Node) -> html.Button:
    view = {"node": node.name}
    if owner := position.after.index.owner(node):
        view["open"] = key_of(owner)
    if position is not page.position:
        view["step"] = position.step.name
    parts = [
        swatch(by_family(node, page.compilation.registry)[1]),
        html.Strong(shorten(node.op, 24)),
        html.Span(breakable(_full_name(node)), className="result-name muted"),
        html.Span(_remark(page, position, node), className="figure"),
        html.Span(_when(page, position), className="tag") if "step" in view else None,
    ]
    return html.Button(parts, className="result", title=node.name, tabIndex=-1, **goes_to(**view))


def _full_name(node: Node) -> str:
    """What tells one layer's node from the next may stand anywhere in its name, or only in its scope."""
    scope = "/".join(node.scope)
    return shorten(node.name if scope in node.name else f"{scope} · {node.name}", 200, keep_end=True)


def _when(page: Page, position: TracePosition) -> str:
    """The last step that has a node may have done nothing. The one that took it away says more."""
    if position.step_index < page.position.step_index:
        return f"before {page.positions.steps[position.step_index + 1].step.name}"
    return f"in {position.step.name}"


def _remark(page: Page, position: TracePosition, node: Node) -> str:
    """What has become of a node that is gone, and otherwise its first result."""
    if position.step_index < page.position.step_index and node.is_operator:
        successor = page.positions.find(node.name, page.position)
        if successor is None or successor.op != node.op:
            return f"now {shorten(successor.op, 24)}" if successor else "removed"
    desc = next(iter(node.outputs or ()), None)
    return shorten(str(desc), 30) if desc else ""


PANEL = Panel("results", draw, ("query",), is_urgent=True)
