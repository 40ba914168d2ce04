"""The caption above the canvas, which says what a step does and did, and the notices below the steps."""

from dash import html

from compiler_core.metadef import Code
from compiler_core.program import Program
from compiler_core.trace import Status

from ...drawing.labels import count, shorten
from ...editing.suspended_settings import suspended_settings
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import Children, Panel, does, goes_to, recompiles
from ..widgets.elements import button, diff_counts, link, sentence

Caption = tuple[list[Children], str, str]  # its head, its sentence, and that one's class


def draw(page: Page) -> Children:
    """Each scene brings it along (server/routes.py), so it is never behind the picture."""
    position = page.position
    since = page.view.since if position is page.span and page.view.since == page.other.step.name else ""
    head, text, kind = _rewrite(position) if position.number else _step(position)
    if since:
        tag = html.Button(
            f"since {since} ✕",
            className="tag since",
            title="Compare with the step before again",
            **goes_to(since=""),
        )
        head.insert(2, tag)
    return _caption(head, text, kind)


def draw_awaited(page: Page) -> Children:
    """Stands in for the caption of a step that has no scene yet."""
    if page.positions.at(page.view.step):
        return None
    summary = dict(page.compilation.planned).get(page.view.step, "")
    return _caption([html.H2(page.view.step), html.Span("not compiled yet", className="muted")], summary)


def _caption(head: list[Children], text: str, kind: str = "") -> Children:
    return [html.Div(head, className="caption-head"), html.P(text, title=text, className=kind)]


def _step(position: TracePosition) -> Caption:
    step = position.step
    head = [
        html.H2(step.name),
        html.Span(count(step.nodes, "op"), className="muted"),
        *diff_counts(position.diff),
    ]
    if step.status is not Status.DONE:
        verb = "Failed" if step.status is Status.FAILED else "Not run"
        return head, sentence(f"{verb}: {step.reason}"), str(step.status)
    if step.program is not None and step.program is not position.earlier_program:
        head.append(html.Span(_program_counts(step.program), className="tag"))
    elif position.step_index and not position.diff:
        head.append(html.Span("no change", className="tag"))
    if step.rewrites:
        head.append(link(count(len(step.rewrites), "rewrite"), "Go through them one by one (.)", rewrite=1))
    return head, step.summary, ""


def _program_counts(program: Program) -> str:
    if plan := program.memory:
        return f"{count(len(plan.buffers), 'buffer')} in {count(plan.peak_bytes, 'byte')}"
    streams, events = {task.stream for task in program.tasks}, sum(len(task.waits) for task in program.tasks)
    return " · ".join(
        [count(len(program.tasks), "task"), count(len(streams), "stream"), count(events, "event")]
    )


def _rewrite(position: TracePosition) -> Caption:
    step = position.step
    rewrite = step.rewrites[position.number - 1]
    rule = next((rule for rule in step.rules if rule.name == rewrite.rule), None)
    head = [
        html.H2(link(step.name, "Back to the whole step", rewrite=0)),
        html.Span(f"rewrite {position.number:,} of {len(step.rewrites):,}", className="muted"),
        html.Strong(rewrite.rule),
        html.Button(
            html.Code(rewrite.source.rpartition("/")[2]),
            className="link clipped",
            title=f"Read it (R): {rewrite.source}",
            **goes_to(tab="rule"),
        ),
    ]
    if rewrite.reason:
        return head, f"{rewrite.reason}.", "reason"
    return head, rule.summary if rule else step.summary, ""


def draw_notices(page: Page) -> Children:
    compilation = page.compilation
    notices = []
    if page.session.is_compiling:
        text = f"Compiling: {len(compilation.steps)} of {len(compilation.planned)} steps done"
        notices.append(_notice(text, button("Cancel", does("cancel")), "working"))
    if page.session.stopped:
        notices.append(_notice(page.session.stopped, button("Compile again", recompiles()), "warning"))
    if assumed := [each for each in compilation.diagnostics if each.code is Code.DEFAULT_SIZE]:
        sizes = ", ".join(dict.fromkeys(str(each.actual) for each in assumed))
        inputs = (assumed[0].node or "this model") if len(assumed) == 1 else count(len(assumed), "input")
        text = shorten(f"Sizes are assumed for {inputs}: {sizes}", 90)
        notices.append(
            _notice(text, button("Set input shapes", does("showDialog", "shapes-dialog")), "warning")
        )
    if suspended := suspended_settings(compilation):
        nothing: dict[str, object] = {"outputs": [], "input_shape": {}}
        cleared = {name: nothing.get(name) for name in suspended}
        text = f"Suspended until the edited model fits them again: {', '.join(suspended)}"
        notices.append(_notice(text, button("Drop them", recompiles(**cleared)), "warning"))
    if outputs := compilation.settings.output_names:
        text = f"The graph is cut at {shorten(', '.join(outputs), 40, keep_end=True)}"
        notices.append(_notice(text, button("Show all of it", recompiles(outputs=[]))))
    return notices


def _notice(text: str, action: html.Button, kind: str = "") -> html.Div:
    return html.Div([html.Span(text), action], className=f"notice {kind}")


AWAITED = Panel("awaited", draw_awaited, ("awaited",))
NOTICES = Panel("notices", draw_notices, ("progress",))
