"""The Schedule tab: the gradient scheduler's descent, and what the simulator made of its plans."""

from dash import html

from compiler_core.passes.device.schedule import Schedule
from compiler_core.strategies.gradient_scheduler.schedule import DETAILS, DescentReport, ScheduleTrial

from ...drawing.labels import count
from ...session.requests import Json
from ...session.state import NotReadyError, Page
from ..base import Children, Tab, recompiles
from ..lowered_program import may_have_program
from ..widgets.elements import button, empty, facts, frame, invitation, primary, stat
from ..widgets.formatting import microseconds
from ..widgets.plotting import graph, key_entry, line

ABOUT = (
    "The list scheduler takes the most urgent task first, and never looks back. The gradient scheduler "
    "relaxes each task's stream, unit and priority to real numbers, and descends on a smooth estimate of the "
    "total time. Its result is kept only if the simulator finds it faster."
)


def draw(page: Page) -> Children:
    if page.compilation.is_external:
        return empty("These steps are another compiler's, so nothing is scheduled.")
    if page.compilation.settings.scheduler != "gradient":
        return invitation(ABOUT, primary("Try the gradient scheduler", recompiles(scheduler="gradient")))
    position = page.positions.at(Schedule.name)
    if position is None:
        raise NotReadyError
    findings: DescentReport | None = position.step.details.get(DETAILS)
    if findings is None:
        return empty(f"Nothing was scheduled: {position.step.reason}.")
    main = (
        _descent(page, findings)
        if findings.curve
        else empty("There is no descent to plot, as nothing was left to gain.")
    )
    return frame("schedule", _bar(findings), main, _side(findings))


def verdict(findings: DescentReport) -> str:
    listed = findings.listed.simulated_us
    if findings.kept:
        return (
            f"The gradient scheduler's plan is kept: {1 - findings.kept.simulated_us / listed:.2%} less time."
        )
    if not findings.trials:
        return "The list scheduler's plan is at the lower bound already, so it is kept."
    best = min(each.simulated_us for each in findings.trials)
    how = f"takes {best / listed - 1:.2%} more time" if best / listed >= 1.00005 else "is no faster"
    return f"The list scheduler's plan is kept: the best of the others {how}."


def _bar(findings: DescentReport) -> list[Children]:
    best = min((each.simulated_us for each in findings.trials), default=None)
    parts = [
        stat(microseconds(findings.listed.simulated_us), "list, simulated"),
        stat(microseconds(best), "gradient, simulated") if best is not None else None,
        html.Span("out of time", className="tag warning") if findings.ran_out_of_time else None,
    ]
    return [
        html.Div(parts, className="stats"),
        button("Back to the list scheduler", recompiles(scheduler="list")),
    ]


def _descent(page: Page, findings: DescentReport) -> Children:
    colours, steps = page.colours, [point.step for point in findings.curve]

    def series(name: str, colour: str, values: list[float], symbol: str) -> Json:
        return {
            "x": steps,
            "y": values,
            "mode": "lines+markers",
            "line": {"color": colours[colour], "width": 1.5},
            "marker": {"symbol": symbol, "size": 6},
            "hovertemplate": f"{name} at step %{{x}}: %{{y:,.2f}} µs<extra></extra>",
        }

    def level(value: float, dash: str) -> Json:
        return line(colours["muted"], [0, max(steps[-1], 1)], [value, value], dash=dash)

    traces = [
        level(findings.listed.planned_us, "solid"),
        level(findings.bound_us, "dot"),
        series("Smooth estimate", "changed", [point.estimate_us for point in findings.curve], "circle"),
        series("Best legal plan", "accent", [point.rounded_us for point in findings.curve], "square"),
    ]
    key = [
        key_entry("smooth estimate", "circle", "changed"),
        key_entry("rounded to a legal plan", "square", "accent"),
        key_entry("list scheduler", "solid", "muted"),
        key_entry("lower bound", "dot", "muted"),
    ]
    layout = {"xaxis": {"tickprefix": "step "}, "yaxis": {"ticksuffix": " µs", "ticklabelstandoff": 6}}
    return graph(page, "schedule-figure", traces, layout, key)


def _side(findings: DescentReport) -> list[Children]:
    def times(trial: ScheduleTrial) -> str:
        kept = " ✓" if trial is (findings.kept or findings.listed) else ""
        return f"{trial.planned_us:,.1f} → {trial.simulated_us:,.1f} µs{kept}"

    plans = {f"plan {number}": times(each) for number, each in enumerate(findings.trials, 1)}
    return [
        html.P(verdict(findings)),
        html.H3(f"{count(len(plans) + 1, 'plan')}: cost model → simulator"),
        facts({"bound": f"{findings.bound_us:,.1f} µs", "list": times(findings.listed), **plans}),
        html.Small(
            "Plans are made with the cost model's times. The simulator also plays L2, prefetches and shared "
            "DRAM, so it may be on either side of them.",
            className="muted",
        ),
    ]


TAB = Tab("schedule", "Schedule", draw, ("done", "theme"), can_fill=may_have_program)
