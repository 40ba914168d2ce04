"""The Rule tab: what the rule or pass in view is for, what it did here, and its code."""

import inspect
from collections.abc import Sequence
from typing import Any

from dash import html

from compiler_core.adapters.matching.rewrites import DERIVED
from compiler_core.ir import Node
from compiler_core.rewrite import Rewrite, Rule
from compiler_core.rewrite.rules import Listing
from compiler_core.support.source_lines import source_file
from compiler_core.trace import Step

from ...drawing.labels import count, shorten
from ...driver.compilation import Compilation
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import POSITION, Children, Tab
from ..widgets.code_view import code, long_code
from ..widgets.elements import empty, facts, link
from .rule_source import SourceListing, listing_of

MOST_NODES = 8


def reads_rule(step: str, rule: str) -> dict[str, Any]:
    """The changes of the view that show a rule's code."""
    return {"step": step, "tab": TAB.name, "choices": {"rule": rule}}


def draw(page: Page) -> Children:
    position = page.position
    name = position.rewrite.rule if position.rewrite else page.view.choices.get("rule")
    if rule := next((each for each in position.step.rules if each.name == name), None):
        return _rule(position, rule)
    if own := next((each for each in page.compilation.passes if each.name == position.step.name), None):
        return _pass(position, type(own))
    if any(each.listings for each in position.step.rules):
        return _external_pass(position)
    if page.compilation.is_external:
        return empty(f"{position.step.summary} This step is another compiler’s, so its code is not here.")
    return empty("No pass has run yet. Press → for the first one, or . for the first rewrite and its rule.")


def _rule(position: TracePosition, rule: Rule) -> Children:
    step = position.step
    back = link(step.name, "Read the pass", rewrite=0, choices={"rule": ""})
    words = [html.H2([back, " › ", rule.name]), html.P(rule.summary)]
    if position.rewrite and position.rewrite.reason:  # the caption may have to cut it short
        words.append(html.P([html.Strong("Here: "), f"{position.rewrite.reason}."]))
    words.append(_what_it_did(position.rewrite) if position.rewrite else _tally(position, rule))
    if rule.source == DERIVED:
        return _frame(words, empty("We derived this rewrite by matching two graphs of another compiler."))
    if rule.listings is not None:
        return _frame(words, _listings(rule.listings))
    listing = listing_of(rule.function)
    words += prose(inspect.cleandoc(rule.function.__doc__ or ""))[1:]
    if listing and listing.about_file:
        words += [html.H3("About its file"), *prose(listing.about_file)]
    return _frame(words, _code(rule.function, listing))


def _pass(position: TracePosition, kind: type) -> Children:
    step, listing = position.step, listing_of(kind)
    about = listing.about_file if listing and listing.about_file else step.summary
    about = about.removeprefix(f"`{step.name}`: ")  # the heading says that
    words = [html.H2(step.name), *prose(about[:1].upper() + about[1:])]
    return _frame([*words, *_rule_links(step)], _code(kind, listing))


def _external_pass(position: TracePosition) -> Children:
    step = position.step
    first = next(each.listings for each in step.rules if each.listings)
    return _frame([html.H2(step.name), html.P(step.summary), *_rule_links(step)], _listings(first))


def _rule_links(step: Step) -> list[Children]:
    if counts := sorted(step.rule_counts, key=lambda each: -each.applied):
        names = [
            link(
                each.rule.name + (f" ×{each.applied:,}" if each.applied else ""),
                each.rule.summary,
                rewrite=0,
                choices={"rule": each.rule.name},
            )
            for each in counts
        ]
        return [html.H3("Its rules"), html.Div(names, className="rule-links")]
    return []


def _tally(position: TracePosition, rule: Rule) -> html.P:
    numbers = [number for number, each in enumerate(position.step.rewrites, 1) if each.rule == rule.name]
    refused = sum(each.rule == rule.name for each in position.step.refusals)
    made = (
        link(count(len(numbers), "rewrite"), "Go to the first", rewrite=numbers[0])
        if numbers
        else "no rewrite"
    )
    return html.P(
        ["Here it made ", made, f" and {count(refused, 'refusal')}." if refused else "."], className="muted"
    )


def _what_it_did(rewrite: Rewrite) -> html.Dl:
    changed = _nodes(rewrite.updated) if not rewrite.added else None
    return facts({"removed": _nodes(rewrite.removed), "added": _nodes(rewrite.added), "updated": changed})


def _nodes(nodes: Sequence[Node]) -> Children:
    operators = [node for node in nodes if node.is_operator]
    parts: list[Children] = []
    for node in operators[:MOST_NODES]:
        parts += [", ", link(shorten(node.op), node.name, node=node.name)]
    if len(operators) > MOST_NODES:
        parts.append(f" and {len(operators) - MOST_NODES:,} more")
    return parts[1:] or None


def prose(docstring: str) -> list[Children]:
    """Its paragraphs. An indented one is a sketch, which keeps its lines."""
    blocks: list[Children] = []
    for text in filter(str.strip, docstring.split("\n\n")):
        if text.startswith("  "):
            blocks.append(html.Pre(inspect.cleandoc("\n" + text), className="sketch"))
        else:
            pieces = text.split("`")
            blocks.append(
                html.P([html.Code(each) if index % 2 else each for index, each in enumerate(pieces)])
            )
    return blocks


def _code(definition: Any, listing: SourceListing | None) -> Children:
    if listing is None:
        return empty("Its source file cannot be read any more.")
    parts = [
        html.Code(source_file(definition), className="muted"),
        code(listing.own.text, listing.own.first_line),
    ]
    if listing.helpers:
        parts += [html.H3("What it uses"), *(code(each.text, each.first_line) for each in listing.helpers)]
    return parts


def _listings(listings: Sequence[Listing]) -> Children:
    parts = [(html.Code(x.file, className="muted"), long_code(x.text, x.line)) for x in listings]
    return [each for pair in parts for each in pair] or empty("Its source could not be read.")


def _frame(words: list[Children], listing: Children) -> html.Div:
    sides = [html.Div(words, className="rule-words"), html.Div(listing, className="rule-code", tabIndex=0)]
    lines = (line for each in words if isinstance(each, html.Pre) for line in str(each.children).splitlines())
    room = {"--sketch-columns": max(map(len, lines), default=1)}
    return html.Div(sides, id="rule", style=room, key=str(words[0]))  # another rule starts from the top


def _has_code(compilation: Compilation) -> bool:
    rules = (rule for step in compilation.steps for rule in step.rules)
    return not compilation.is_external or any(rule.listings for rule in rules)


TAB = Tab("rule", "Rule", draw, (*POSITION, "choices.rule"), can_fill=_has_code)
