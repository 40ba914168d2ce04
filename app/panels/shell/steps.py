"""The list of steps, with the rules of the one in view."""

from itertools import groupby
from typing import Any, NamedTuple

from dash import html

from compiler_core.trace import RuleCount, Status

from ...drawing.labels import count
from ...loading.switches import switchable
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import POSITION, Children, Panel, goes_to, recompiles
from ..passes.rule import reads_rule
from ..triage.jobs import triage_of
from ..widgets.elements import sentence
from . import fusion_counts


class Row(NamedTuple):
    name: str
    summary: str
    state: str
    position: TracePosition | None


def draw(page: Page) -> Children:
    finished = page.positions.steps
    report = triage_of(page).report
    culprit = report.culprit.step if report and report.culprit else None
    rows = []
    for index, (name, summary) in enumerate(page.compilation.planned):
        position = finished[index] if index < len(finished) else None
        state = step_state(position) if position else _pending(page, is_next=index == len(finished))
        rows.append(Row(name, summary, "guilty" if name == culprit else state, position))
    runs = [list(run) for _, run in groupby(rows, lambda row: row.state == "no-op" or row.name)]
    steps = [part for run in runs for part in (_folded(page, run) if run[1:] else _step(page, run[0]))]
    return [*steps, *filter(None, [fusion_counts.draw(page)])]


def _step(page: Page, row: Row) -> list[Children]:
    name, summary, state, position = row
    title = sentence(position.step.reason) if position and position.step.reason else summary
    figure = html.Span(_figure(position), className="figure") if position else None
    current = name == page.view.step
    marks: dict[str, Any] = {"data-name": name, "aria-current": str(current).lower()}
    text = [html.Span(name, className="clipped"), figure]
    go = html.Button(text, className="step-name", title=f"{name}: {title}", **goes_to(step=name))
    parts = [html.Div([go, _tick(page, name)], className=f"step {state}", key=name, **marks)]
    if current and position and position.step.rules and position.step.status is not Status.SKIPPED:
        parts.append(html.Div(_rules(page, position), className="rules", key=f"{name} rules"))
    return parts


def _folded(page: Page, run: list[Row]) -> list[Children]:
    """It is open while the reader is in it."""
    names = [row.name for row in run]
    head = html.Summary(f"{len(run)} no-op passes", title=", ".join(names))
    steps = [part for row in run for part in _step(page, row)]
    is_open = page.view.step in names
    return [html.Details([head, *steps], className="no-ops", open=is_open, key=f"{names[0]} {is_open}")]


def _pending(page: Page, is_next: bool) -> str:
    return "running" if is_next and page.session.is_compiling else "waiting"


def step_state(position: TracePosition) -> str:
    step = position.step
    if step.status is not Status.DONE:
        return str(step.status)
    if step.diagnostics:
        return "warned"
    has_new_program = step.program is not None and step.program is not position.earlier_program
    return "done" if position.step_index == 0 or position.diff or has_new_program else "no-op"


def _figure(position: TracePosition) -> str:
    step = position.step
    if step.status is Status.FAILED:
        return count(sum(each.is_error for each in step.diagnostics), "error")
    if position.step_index == 0:
        return f"{step.nodes:,}"
    grown = len(position.diff.added) - len(position.diff.removed)
    if grown:
        return f"{grown:+,}".replace("-", "−")
    changed = len(position.diff.changed) + len(position.diff.added)
    return f"~{changed:,}" if changed else ""


def _rules(page: Page, position: TracePosition) -> list[Children]:
    """Patterns that matched nothing are folded away, unless that is because they are off."""
    is_enabled = page.compilation.context.is_enabled
    counts = position.step.rule_counts
    has_patterns = any(each.rule.pattern for each in counts)
    busy = [each for each in counts if each.matched or not has_patterns or not is_enabled(each.rule.name)]
    quiet = [_rule(page, position, each) for each in counts if each not in busy]
    summary = html.Summary(f"{len(quiet)} with no match")
    return [
        *(_rule(page, position, each) for each in busy),
        html.Details([summary, *quiet]) if quiet else None,
    ]


def _rule(page: Page, position: TracePosition, counted: RuleCount) -> html.Div:
    """A click goes to the rule's next rewrite or, if it made none, to its code and a node that it refused."""
    name, step = counted.rule.name, position.step
    numbers = [number for number, rewrite in enumerate(step.rewrites, 1) if rewrite.rule == name]
    refused = (position.after.index.by_id.get(each.root) for each in step.refusals if each.rule == name)
    node = next(filter(None, refused), None)
    action = goes_to(**reads_rule(step.name, name), **({"node": node.name} if node else {}))
    if numbers:
        action = goes_to(rewrite=next((each for each in numbers if each > page.view.rewrite), numbers[0]))
    figure = html.Span(f"{counted.applied}/{counted.matched}" if counted.matched else "", className="figure")
    title = f"{name}: {counted.rule.summary}\nApplied to {counted.applied} of {counted.matched} matches."
    text = [html.Span(name, className="clipped"), figure]
    go = html.Button(text, className="rule-name", title=title, **action)
    return html.Div(
        [go, _tick(page, name)], className="rule current" if page.view.rewrite in numbers else "rule"
    )


def _tick(page: Page, name: str) -> html.Button | None:
    compilation = page.compilation
    if name not in switchable(compilation.passes):
        return None
    is_on = compilation.context.is_enabled(name)
    by_file = not is_on and name not in compilation.settings.disabled
    title = (
        "The device file or the fusion switch file has switched it off"
        if by_file
        else f"Switch {name} on or off"
    )
    checked: dict[str, Any] = {"aria-checked": str(is_on).lower(), "aria-label": name}
    return html.Button(
        className="tick", role="checkbox", title=title, disabled=by_file, **checked, **recompiles(switch=name)
    )


PANEL = Panel("steps", draw, (*POSITION, "progress", "choices.triageStamp", "choices.fusions"))
