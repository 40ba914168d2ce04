"""The inspector's "Why not?": the rules that refused a node or are switched off, and what kept it apart."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from dash import html

from compiler_core.ir import Node
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason
from compiler_core.trace import Status

from ...analysis.switched_off import DryRun, dry_run
from ...drawing.labels import title_of
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import Children, goes_to, recompiles
from ..widgets.elements import link, node_link, section, sentence
from ..widgets.formatting import with_brief_paths
from .rule import reads_rule

MOST_REFUSALS = 20
MOST_NEIGHBOURS = 4
OFF = "switched off"

_dry_runs: WeakKeyDictionary[TracePosition, DryRun | None] = WeakKeyDictionary()
_editors: WeakKeyDictionary[TracePosition, dict[int, Editor]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Answer:
    position: TracePosition
    rule: str
    reason: str
    message: str
    at: int | None = None  # the node at fault
    switch: str = ""  # the pass or rule that is off
    nearness: float = 1


def why_not(page: Page, node: Node) -> Children:
    if page.compilation.is_external or not node.is_operator:
        return None  # another compiler does not tell what it refused
    found = {(each.rule, each.message): each for each in (*_switched_off(page, node), *_refused(page, node))}
    apart = [(other, answer) for other in _neighbours(page, node) if (answer := _nearest(page, node, other))]
    told = {(answer.rule, answer.message) for _, answer in apart}
    cards = [_card(page, each) for key, each in found.items() if key not in told][:MOST_REFUSALS]
    fusions = [_card(page, answer, other) for other, answer in apart]
    none = None if found else html.P("No rule was refused at this node.", className="muted")
    return section("Why not?", none, *cards, *fusions)


def _passes(page: Page) -> Iterator[tuple[Pass, TracePosition, TracePosition]]:
    """Each finished pass, with the positions before and after it."""
    steps = page.positions.steps
    return zip(page.compilation.passes, steps, steps[1:], strict=False)


def _refused(page: Page, *nodes: Node) -> Iterator[Answer]:
    """The refusals that involve all of these nodes."""
    for _, before, position in _passes(page):
        shown = [[each.counterpart(node, page.position) for each in (position, before)] for node in nodes]
        ids = [{each.id for each in pair if each} for pair in shown]
        for refusal in (each for id in ids[0] for each in position.refusals.get(id, ())):
            if all(each & {refusal.root, refusal.at, *refusal.nodes} for each in ids):
                nearness = 1 if refusal.reason is Reason.NEAR_MISS else 2
                yield Answer(
                    position, refusal.rule, refusal.reason, refusal.message, refusal.at, "", nearness
                )


def _switched_off(page: Page, node: Node, other: Node | None = None) -> Iterator[Answer]:
    """The rules that would act on this node, or fuse it with the other, if they were on."""
    for each, before, position in _passes(page):
        if position not in _dry_runs:
            _dry_runs[position] = dry_run(page.compilation, each, position.step_index)
        run, own = _dry_runs[position], before.counterpart(node, page.position)
        theirs = other and before.counterpart(other, page.position)
        if run is None or own is None or (other and not (theirs and run.fuses(own, theirs))):
            continue
        rules = run.rules_at(own)
        joining = [rule for rule in rules if theirs and rule in run.rules_at(theirs)]
        for rule in joining or rules:
            yield Answer(position, rule, OFF, _would_match(run, rule, each), None, rules[rule], 3)


def _would_match(run: DryRun, rule: str, within: Pass) -> str:
    """The dry run has all rules on, and one of them may match only what another has made."""
    switch, is_alone = run.switches[rule], len({*run.switches.values()}) == 1
    start = "It" if is_alone else f"With all of {within.name} on, it"
    return f"{start} would match here, but {'it' if switch == rule else switch} is switched off"


def _neighbours(page: Page, node: Node) -> list[Node]:
    graph = page.position.after.index.graph_of(node)
    ids = dict.fromkeys([*(ref.node for ref in node.inputs if ref), *graph.users[node.id]])
    return [graph[id] for id in ids if graph[id].is_operator][:MOST_NEIGHBOURS]


def _nearest(page: Page, node: Node, other: Node) -> Answer | None:
    """The rule that came nearest to fusing two adjacent nodes that are still apart in the end."""
    ends = [page.positions.steps[-1].counterpart(each, page.position) for each in (node, other)]
    is_inside_kernel = page.position.after.index.owner(node) and node.placement and not node.placement.kernel
    if not page.positions.steps[-1].step.program or ends[0] is ends[1] or is_inside_kernel:
        return None
    if not all(each and each.is_operator for each in ends):
        return None
    pair = (other, node) if other.id in node.predecessors else (node, other)
    answers = [*_switched_off(page, node, other), *_refused(page, node, other), *_obstacles(page, *pair)]
    return max(answers, key=lambda each: each.nearness, default=None)


def _obstacles(page: Page, producer: Node, user: Node) -> Iterator[Answer]:
    for each, before, position in _passes(page):
        first, second = (before.counterpart(node, page.position) for node in (producer, user))
        if position.step.status is not Status.DONE or not (
            first and first.outputs and second and second.outputs
        ):
            continue
        graph, editors = before.after.index.graph_of(second), _editors.setdefault(before, {})
        if first.id in graph.nodes and each.all_rules:
            if id(graph) not in editors:
                editors[id(graph)] = Editor(graph, page.compilation.registry)
            for found in each.why_apart(editors[id(graph)], first, second):
                yield Answer(position, found.rule, "", found.message, found.at, "", found.nearness)


def _card(page: Page, answer: Answer, neighbour: Node | None = None) -> html.Div:
    position, step = answer.position, answer.position.step
    summary = next((rule.summary for rule in step.rules if rule.name == answer.rule), step.summary)
    action = goes_to(**reads_rule(step.name, answer.rule))
    about = f"{summary} Click to read it."
    head = [
        html.Button(html.Strong(answer.rule), title=about, className="link clipped", **action),
        link(step.name, step=step.name),
        html.Span(answer.reason, className="tag") if answer.reason else None,
    ]
    parts = [html.Div(head, className="card-head"), _message(answer), _next_move(page, answer)]
    if neighbour:
        name = link(title_of(neighbour), neighbour.name, node=neighbour.name)
        parts.insert(0, html.Div(["Not fused with ", name, ". The nearest rule:"], className="muted"))
    return html.Div(parts, className="card refusal", key=f"{position.step_index} {answer.message}")


def _message(answer: Answer) -> html.P:
    text = sentence(answer.message) if answer.switch else with_brief_paths(answer.message)
    return html.P(text, title=answer.message)


def _next_move(page: Page, answer: Answer) -> Children:
    if answer.switch in page.compilation.settings.disabled:
        return html.Button("Switch it on", className="link", **recompiles(switch=answer.switch))
    position = answer.position
    indexes = [] if answer.at is None else [position.after.index, position.before.index]
    at = next((index.by_id[answer.at] for index in indexes if answer.at in index.by_id), None)
    return html.Div(["at ", node_link(at, step=position.step.name)], className="muted") if at else None
