"""The verdict's one line, which stays in view above the graph, and what can be done about it."""

from typing import Any

from dash import html

from compiler_core.execute.metrics import number_text
from compiler_core.triage.report import Culprit, Kind, Report, Verdict

from ...analysis.after_verdict import is_repairable
from ...drawing.labels import shorten
from ...session.state import Page
from ..base import Children, Panel, does, goes_to
from ..widgets.elements import button, link, primary, sentence
from ..widgets.job_controls import working
from .jobs import triage_of
from .repair import repair_button

SIGNS = {Verdict.OK: "✓", Verdict.DIVERGED: "✕", Verdict.INVALID: "✕", Verdict.UNCHECKED: "?"}
HARMS = {
    Kind.KERNEL: "computes {} wrongly",
    Kind.OVERFLOW: "makes {} overflow",
    Kind.UNDERFLOW: "flushes {} to zero",
    Kind.ROUNDING: "rounds {} too coarsely",
    Kind.DESCRIPTOR_MISMATCH: "describes {} wrongly",
    Kind.MEMORY_CORRUPTED: "lets {} be overwritten",
    Kind.WRONG_REWRITE: "broke {}",
}


def draw(page: Page) -> Children:
    state = triage_of(page)
    if state.checking is None:
        return None
    if state.checking.is_running:
        return _line("running", [html.Strong("Triage"), working(state.checking, "check", "triage")])
    if (report := state.report) is None:
        words = _words(sentence(f"There is no verdict: {state.checking.stopped}"))
        return _line("unchecked", [words, button("Run again", does("startTriage"))])
    busy = [(name, job) for name in ("reduce", "repair") if (job := state.jobs[name]) and job.is_running]
    actions = [working(job, name, "triage") for name, job in busy] or _actions(page, report)
    details = link("Details", "Open the Triage tab", tab="triage", choices={"triage": ""})
    return line(page, report, details, *actions)


def line(page: Page, report: Report, *actions: Children) -> html.Div:
    text = headline(page, report)
    words = _words(f"{text}." if _names_the_harm(report) else sentence(text))  # a name keeps its case
    return _line(_mood(page, report), [verdict_tag(page, report), words, *actions])


def verdict_tag(page: Page, report: Report) -> html.Span:
    """An `ok` that only holds with rules switched off says nothing good of the compiler as it ships."""
    mood, off = _mood(page, report), len(page.compilation.switched_off)
    text = f"△ ok with {off} off" if mood == "qualified" else f"{SIGNS[report.verdict]} {report.verdict}"
    return html.Span(text, className=f"tag verdict-tag {mood}")


def headline(page: Page, report: Report) -> str:
    if _mood(page, report) == "qualified":
        return f"with {', '.join(page.compilation.switched_off)} switched off, {report.headline}"
    culprit = report.culprit
    if not (culprit and _names_the_harm(report)):
        return report.headline
    kernel = shorten(culprit.kernel or "", 60, keep_end=True)
    who = " + ".join(culprit.rules) or kernel or _derived_name(page, culprit) or culprit.step
    harm = HARMS[culprit.kind].format(shorten(culprit.tensor or "", 48, keep_end=True))
    where = f", in {culprit.step}" if who not in (culprit.step, kernel) else ""
    far = f" (the outputs are off by {number_text(report.distance)})" if report.distance else ""
    return f"{who} {harm}{where}{far}"


def _derived_name(page: Page, culprit: Culprit) -> str:
    """Two files do not say which rule it was, but their rewrite is named for what it does."""
    position = None if culprit.rewrite is None else page.positions.at(culprit.step)
    return position.step.rewrites[culprit.rewrite or 0].rule if position else ""


def _names_the_harm(report: Report) -> bool:
    return bool(report.culprit and report.culprit.tensor and report.culprit.kind in HARMS)


def place_of(culprit: Culprit) -> dict[str, Any]:
    """The view of the guilty rewrite, or else of its step."""
    number = 0 if culprit.rewrite is None else culprit.rewrite + 1
    return {"step": culprit.step, "rewrite": number, "node": culprit.node or next(iter(culprit.nodes), "")}


def switch_off_button(page: Page, culprit: Culprit) -> Children:
    if not culprit.switches:
        return None
    disabled = sorted({*page.compilation.settings.disabled, *culprit.switches})
    about = f"Compile with --disable {','.join(culprit.switches)}, and triage again"
    return button("Switch off", does("triageWith", {"disable": disabled}), about)


def reduce_button(page: Page, culprit: Culprit) -> Children:
    program = page.compilation.compiler.whole_program
    about = "Download a minimal graph that fails in the same way"
    return (
        None
        if culprit.kind is Kind.UNEXPECTED_OUTPUT or culprit.kernel or (program and not program.can_excerpt)
        else button("Reduce", does("makeFile", "reduce"), about)
    )


def _mood(page: Page, report: Report) -> str:
    return "qualified" if report.verdict is Verdict.OK and page.compilation.switched_off else report.verdict


def _actions(page: Page, report: Report) -> list[Children]:
    if (culprit := report.culprit) is None:
        has_switches = _mood(page, report) == "qualified" and page.compilation.settings.disabled
        return [button("Switch on again", does("triageWith", {"disable": []})) if has_switches else None]
    has_two_sides = any(step.rewrites for step in page.compilation.steps if step.name == culprit.step)
    there = place_of(culprit) | {"split": has_two_sides, "since": "", "inside": "", "focus": 0}
    return [
        primary("Show", goes_to(**there), "Set the graph before and after it side by side"),
        switch_off_button(page, culprit),
        reduce_button(page, culprit),
        repair_button(is_primary=False) if is_repairable(page.compilation, report) else None,
    ]


def _words(text: str) -> html.Span:
    return html.Span(text, className="words clipped", title=text)


def _line(mood: str, parts: list[Children]) -> html.Div:
    return html.Div(parts, className=f"verdict-line is-{mood}")


PANEL = Panel("verdict", draw, ("choices.triageStamp",), is_urgent=True)
