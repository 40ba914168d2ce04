"""Finds nodes by name, op, tensor, dtype, format or diagnostic, in this step and in the others."""

from collections.abc import Iterator
from itertools import islice

from dash import html

from compiler_core.ir import CONSTANT, Node

from ..drawing.colourings import by_family
from ..drawing.labels import shorten
from ..drawing.outline import key_of
from ..page.moments import Moment
from ..page.state import Page
from .base import Children, Panel, goes_to
from .widgets import empty, swatch

MOST_RESULTS = 40


def draw(page: Page) -> Children:
    words = page.view.query.lower().split()
    if not words:
        return None
    results = [_result(page, moment, node) for moment, node in islice(matches(page, words), MOST_RESULTS)]
    return results or empty(f"No node matches “{shorten(page.view.query)}”.")


def matches(page: Page, words: list[str]) -> Iterator[tuple[Moment, Node]]:
    """Those in view first, and among them an exact op or name. Then those of the nearest other steps."""
    codes = {each.node: f"{each.code} {each.severity}" for each in page.compilation.diagnostics}
    others = sorted(page.moments.steps, key=lambda each: abs(each.position - page.moment.position))
    seen: set[str] = set()
    for moment in (page.moment, *others):
        nodes = [node for node in moment.after.index.by_id.values() if node.name not in seen]
        seen.update(node.name for node in nodes)
        texts = ((node, _text(node, codes.get(node.name, ""))) for node in nodes)
        found = [node for node, text in texts if all(word in text for word in words)]
        found.sort(
            key=lambda node: (not {node.op.lower(), node.name.lower()} & set(words), node.op == CONSTANT)
        )
        yield from ((moment, node) for node in found)


def _text(node: Node, codes: str) -> str:
    descs = (f"{desc} {desc.dtype}" for desc in node.outputs or () if desc)
    unit = node.placement.unit if node.placement else ""
    return " ".join([node.name, node.op, *node.tensor_names, *descs, unit, codes]).lower()


def _result(page: Page, moment: Moment, node: Node) -> html.Button:
    view = {"node": node.name}
    if owner := moment.after.index.owner(node):
        view["open"] = key_of(owner)
    if moment is not page.moment:
        view["step"] = moment.step.name
    parts = [
        swatch(by_family(node, page.compilation.registry)[1]),
        html.Strong(shorten(node.op, 24)),
        html.Span(shorten(node.name, 48, keep_end=True), className="clipped muted"),
        html.Span(view["step"], className="tag") if "step" in view else None,
    ]
    return html.Button(parts, className="result", title=node.name, **goes_to(**view))


PANEL = Panel("results", draw, ("query",), is_urgent=True)
