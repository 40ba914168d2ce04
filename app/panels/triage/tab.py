"""The Triage tab: which step, rule, nodes and tensor broke the numbers, and a suggestion."""

from collections.abc import Sequence

from dash import Dash, html

from compiler_core.triage.findings import OF_PRECISION
from compiler_core.triage.report import Culprit, Report

from ...analysis.after_verdict import is_repairable
from ...drawing.labels import count, shorten
from ...session.state import Page
from ...session.uploaded_values import FORMATS, TITLES, label
from ..base import Children, PageOf, Tab, does, goes_to, recompiles, select_on_click
from ..widgets.code_view import code
from ..widgets.elements import button, chosen, empty, facts, link, sentence, submit, switcher, with_flags
from ..widgets.job_controls import number_field, working
from .figures import RANKING_FIGURE
from .jobs import TOLERANCE, TriageState, routes, triage_of
from .links import source_links
from .repair import RANKING, REPAIR, VERDICT, VIEW, ranking_view, repair_button, repair_view
from .verdict import headline, place_of, reduce_button, switch_off_button, verdict_tag

MOST_LINES = 50
ABOUT = {
    "inputs": "What the model runs on",
    "expected": "The outputs that it should give",
    "tensors": "Inner tensors that another runtime has recorded for these inputs, or a chip’s dump folder",
}
INVITATION = (
    "Triage runs each rewrite's old and new nodes on the tensors that really reach them, and names the first "
    "one that breaks the numbers."
)
INVITATION_FOR_PROGRAMS = (
    "Triage compares the compiled model's results with eager mode's, finds the first step whose graphs give "
    "wrong ones, and compiles again without its rules."
)
INVITATION_FOR_RECORDS = (
    "Triage computes each recorded tensor from those before it, and names the first nodes whose result is "
    "wrong."
)


def draw(page: Page) -> Children:
    state = triage_of(page)
    views = _views(page, state)
    shown = chosen(page, VIEW, views)
    bar = [switcher(page, VIEW, views) if views[1:] else None, *_bar(page, state, shown)]
    return html.Div([html.Div(bar, className="frame-bar"), _body(page, state, shown)], id="triage")


def _views(page: Page, state: TriageState) -> list[str]:
    """Only those that this verdict can fill."""
    has_ranking = state.shares or (state.ranking and state.ranking.stopped)
    has_repair = state.report and is_repairable(page.compilation, state.report)
    return [VERDICT, *[RANKING] * bool(has_ranking), *[REPAIR] * bool(has_repair)]


def _body(page: Page, state: TriageState, shown: str) -> Children:
    if (report := state.report) is None:
        stopped = state.checking and state.checking.stopped
        return empty(sentence(f"There is no verdict: {stopped}") if stopped else _invitation(page))
    if shown == RANKING:
        return ranking_view(page, state, report)
    return repair_view(state) if shown == REPAIR else _report(page, state, report)


def _invitation(page: Page) -> str:
    if page.compilation.compiler.whole_program:
        return INVITATION_FOR_PROGRAMS
    return INVITATION if page.compilation.settings.tensors is None else INVITATION_FOR_RECORDS


def _bar(page: Page, state: TriageState, shown: str) -> list[Children]:
    for name, job in state.jobs.items():
        if job and job.is_running:
            return [working(job, name, "triage")]
    about = "How far rounding may move an output, as a relative Euclidean distance"
    tolerance = html.Label(["Tolerance", number_field("triage", TOLERANCE, state.tolerance)], title=about)
    run = submit("Run again" if state.checking else "Run triage", is_primary=shown == VERDICT)
    form = html.Form([run, tolerance], id="triage-form", className="number-form")
    if shown != VERDICT:
        is_next = shown == RANKING and REPAIR in _views(page, state) and "repair" not in state.files
        return [form, repair_button() if is_next else None]
    if (
        page.compilation.source.is_opaque and not page.compilation.source.original
    ):  # it takes no values from us
        return [form]
    return [
        form,
        *_values(page, "inputs", "Inputs", "recorded" if page.compilation.inputs.given else "random"),
        *_values(page, "expected", "Expected", "none"),
        *_values(page, "tensors", "Tensors", "none"),
    ]


def _values(page: Page, setting: str, title: str, without: str) -> list[html.Button]:
    given = getattr(page.compilation.settings, setting)
    name = without if given is None else label(given)
    words = [html.Span(title, className="muted"), shorten(name, 24)]
    about = f"{ABOUT[setting]}: {name}. Choose, or drop here: {FORMATS}"
    choose = button(words, does("chooseValues", setting), about)
    drop = button("✕", recompiles(**{setting: None}), f"Do without the {TITLES[setting]}")
    return [choose] if given is None else [choose, drop]


def _report(page: Page, state: TriageState, report: Report) -> html.Div:
    title = report.headline if report.culprit else headline(page, report)
    head = html.Div([verdict_tag(page, report), html.Strong(sentence(title))], className="verdict")
    main: list[Children] = [head]
    side: list[Children] = []
    if culprit := report.culprit:
        main += [html.P(culprit.message.removesuffix(".") + ".")]
        side += [
            html.H3("Suggestion"),
            html.P(with_flags(culprit.advice)),
            code(culprit.workaround) if culprit.workaround else None,
            _actions(page, state, report, culprit),
        ]
    main.append(facts({**(_about(culprit) if culprit else {}), "Engine": report.engine}))
    rest = side if culprit else main
    if report.unchecked:
        lines = [[f"{each.step}: {each.reason}. ", *source_links(each.nodes)] for each in report.unchecked]
        rest += _listed("Unchecked", lines)
    if report.notes:
        rest += _listed("Notes", report.notes)
    return html.Div([html.Div(main), html.Div(side) if side else None], className="triage-report")


def _about(culprit: Culprit) -> dict[str, Children]:
    there = place_of(culprit)
    rule = ", ".join([*culprit.rules, *[f"rewrite {there['rewrite']}"] * bool(there["rewrite"])])
    places = [
        link(culprit.step, "Show the whole step", step=culprit.step, node=there["node"]),
        *([" › ", link(rule, "Show this rewrite", **there)] if rule else []),
        *(
            [" › ", link(shorten(culprit.tensor, 44, keep_end=True), culprit.tensor, **there)]
            if culprit.tensor
            else []
        ),
    ]
    nodes = source_links(culprit.nodes)
    if culprit.node and not nodes:  # the source has no such node
        nodes = [link(shorten(culprit.node, 44, keep_end=True), culprit.node, **there), ", which is new"]
    return {
        "Kernel": culprit.kernel,
        "Where": places,
        "Nodes": nodes or None,
        "Lines": ", ".join(culprit.lines) or None,
    }


def _actions(page: Page, state: TriageState, report: Report, culprit: Culprit) -> html.Div:
    actions: list[Children] = [repair_button()] if is_repairable(page.compilation, report) else []
    if page.compilation.inputs.kernel_dumps:  # the remedy is a file for the chip's own compiler
        files = [{"name": f"{option}.cfg", "text": text} for option, text in culprit.files.items()]
        return html.Div(
            [button(f"Save {x['name']}", does("saveText", x)) for x in files], className="actions"
        )
    if culprit.kind in OF_PRECISION and not page.compilation.is_external:
        view = goes_to(tab="precision", step=culprit.step, choices={"precision": "Keep in fp32"})
        actions.append(button("Keep in fp32…", view, "Find the nodes to keep in float32"))
        if page.compilation.context.options.precision in ("fp16", "bf16", "mixed"):
            about = "--precision auto returns the nodes that matter to float32"
            actions.append(button("Try auto", does("triageWith", {"precision": "auto"}), about))
    actions += [switch_off_button(page, culprit), reduce := reduce_button(page, culprit)]
    if reduce is not None:
        about = "The same, without your weights"
        actions.append(button("Reduce, random weights", does("makeFile", "reduce-random"), about))
    return html.Div([*actions, _reduction(state)], className="actions")


def _reduction(state: TriageState) -> Children:
    job = state.reducing
    if job is None or job.is_running:
        return None
    if job.result is None:
        return html.P(sentence(f"Nothing was reduced: {job.stopped}"), className="warning")
    again = html.Button("Download again", className="link", **does("saveFile", "reduce"))
    notes = "".join(f"{sentence(note)} " for note in job.result.notes)
    return html.P([f"Reduced {count(job.result.before, 'operator')} to {job.result.after:,}. {notes}", again])


def _listed(title: str, lines: Sequence[Children]) -> list[Children]:
    more = [f"and {len(lines) - MOST_LINES:,} more"] if len(lines) > MOST_LINES else []
    return [html.H3(title), html.Ul([html.Li(line) for line in (*lines[:MOST_LINES], *more)])]


def register(app: Dash, page_of: PageOf) -> None:
    app.server.register_blueprint(routes(page_of))
    select_on_click(app, RANKING_FIGURE)


TAB = Tab(
    "triage",
    "Triage",
    draw,
    ("choices.triageStamp", f"choices.{VIEW}", "node", "theme"),
    register=register,
    view_title="Culprit",
)
