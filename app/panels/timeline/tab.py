"""The Timeline tab: the simulated tasks as lanes, a roofline or a table, and one of them up close."""

from collections import defaultdict

from dash import Dash, html

from device_sim import Profile

from ...drawing.labels import count
from ...session.state import Page
from ..base import Children, PageOf, Tab, does, goes_to, select_on_click
from ..lowered_program import LoweredProgram, may_have_program
from ..widgets.elements import chosen, empty, frame, icon_button, sentence, stat, switcher
from ..widgets.formatting import brief, microseconds
from ..widgets.menus import item, menu
from ..widgets.plotting import MOST_MARKS
from . import files, kernel_table, lanes, roofline
from .files import MeasuredProfile, measured_profile_of
from .kernel_details import details

VIEWS = ("Lanes", "Roofline", "Table")
MOST_REASONS = 5


def draw(page: Page) -> Children:
    lowered, measurement = LoweredProgram.of(page), measured_profile_of(page)
    if not lowered.profile.kernels and not lowered.profile.collectives:
        return empty(
            "There are no kernels to time: each output is a constant, or an input under another name."
        )
    view = chosen(page, "timeline", VIEWS)
    if view == "Lanes":
        main = lanes.draw(lowered, measurement)
    elif view == "Table":
        main = kernel_table.draw(lowered, measurement)
    else:
        main = roofline.draw(lowered)
    bar = [
        switcher(page, "timeline", VIEWS),
        html.Div([*_headline(lowered.profile), *_measured(measurement)], className="stats"),
        _files(),
    ]
    return frame("timeline", bar, main, _side(lowered, measurement))


def _headline(profile: Profile) -> list[Children]:
    about = f"On {profile.device.name}, without {microseconds(profile.transfer_us)} for copying in and out"
    parts = [
        stat(microseconds(profile.latency_us), "simulated", about),
        stat(f"{len(profile.kernels):,}", "kernel" if len(profile.kernels) == 1 else "kernels"),
    ]
    if profile.collectives:
        use, why = profile.communication, "On the device with the most: its link is busy, and no kernel runs."
        parts.append(stat(microseconds(use.exposed_us), f"of {microseconds(use.busy_us)} exposed", why))
    if doubt := uncalibrated(profile):
        why = "No measurement stands behind this much of the kernels' time. Their bars are hatched."
        parts.append(html.Span(doubt, className="tag warning", title=why))
    if profile.partial:
        reasons = "\n".join(profile.partial[:MOST_REASONS])
        parts.append(html.Span("partial", className="tag warning", title=reasons))
    return parts


def uncalibrated(profile: Profile) -> str:
    """Empty if measurements stand behind every kernel."""
    if all(run.calibrated for run in profile.kernels):
        return ""
    share = 1 - profile.calibrated_share
    return "uncalibrated" if share == 1 else f"{max(share, 0.01):.0%} uncalibrated"


def _measured(measurement: MeasuredProfile | None) -> list[Children]:
    if measurement is None:
        return []
    about = f"{measurement.name}: {count(len(measurement.kernels), 'kernel')}, from first start to last end"
    return [
        stat(microseconds(measurement.span_us), "measured", about),
        icon_button("close", f"Close {measurement.name}", goes_to(choices={"measured": ""})),
    ]


def _files() -> Children:
    items = [
        item("Save the trace", does("saveProfile", "trace"), "Opens in Perfetto"),
        item("Save op_summary.csv", does("saveProfile", "summary"), "The simulated kernels"),
        item("Open a real op_summary.csv…", does("chooseMeasured"), "Shown beside the simulated timeline"),
    ]
    return menu("timeline-files", "Files", "Save this timeline, or open a measured one", items)


def _side(lowered: LoweredProgram, measurement: MeasuredProfile | None) -> list[Children]:
    if lowered.runs:
        return details(lowered.runs[0], lowered.profile.device)
    name = lowered.page.view.node
    why: list[Children] = [html.Strong(brief(name)), html.Br(), lowered.why_no_kernel()]
    summaries = [*_communication(lowered.profile), *_summary(lowered.profile)]
    return [html.P(why) if name else None, *summaries, *_notes(lowered, measurement)]


def _summary(profile: Profile) -> list[Children]:
    times: dict[str, float] = defaultdict(float)
    for run in profile.kernels:
        times[run.bound] += run.duration_us * run.repeats
    total = sum(times.values()) or 1
    cells: list[Children] = []
    for bound, time_us in sorted(times.items(), key=lambda each: -each[1]):
        cells += _share(bound, time_us / total, microseconds(time_us), "faint")
    return [html.H3("Kernel time, by what bounds it"), html.Div(cells, className="pipes")]


def _communication(profile: Profile) -> list[Children]:
    cells: list[Children] = []
    for device, use in profile.links.items():
        if use.busy_us:
            times = f"{microseconds(use.exposed_us)} of {microseconds(use.busy_us)}"
            cells += _share(f"link {device}", use.exposed_us / use.busy_us, times, "error")
    why = "The share of a link's busy time in which its device runs no kernel."
    return [html.H3("Exposed communication", title=why), html.Div(cells, className="pipes")] if cells else []


def _share(name: str, share: float, title: str, colour: str) -> list[Children]:
    fill = f"linear-gradient(to right, var(--{colour}) {share:.1%}, transparent 0)"
    bar = html.Span(className="tiles", style={"backgroundImage": fill}, title=title)
    return [html.Span(name), bar, html.Span(f"{share:.0%}")]


def _notes(lowered: LoweredProgram, measurement: MeasuredProfile | None) -> list[Children]:
    profile, counters = lowered.profile, lowered.profile.counters
    gaps = [f"Partial: {reason}" for reason in profile.partial[:MOST_REASONS]]
    if len(profile.runs) > MOST_MARKS:
        gaps.append(f"the {MOST_MARKS:,} longest of {len(profile.runs):,} tasks are drawn; the table has all")
    notes = [f"Copying inputs in and outputs out takes {microseconds(profile.transfer_us)} more."]
    if profile.collectives:
        notes.append("The links' speed is assumed: no measurement stands behind a collective's time.")
    if measurement:
        total, named = len(measurement.kernels), sum(map(bool, measurement.nodes(lowered)))
        notes.append(f"{measurement.name}: {named:,} of {total:,} matched to nodes by name.")
        if total > MOST_MARKS:
            gaps.append(f"the first {MOST_MARKS:,} measured kernels are drawn")
    notes.append(
        f"Kernel registry: {count(counters.lookups, 'look-up')}, {counters.creations:,} created "
        f"in {counters.creation_seconds * 1000:,.0f} ms."
    )
    hint = "Click a kernel for its tiles. Scroll to zoom, drag to pan, double-click to see all."
    return [
        *(html.Small(sentence(gap), className="warning") for gap in gaps),
        html.Small(hint, className="muted live-only"),  # a report has no tiles
        *(html.Small(note, className="muted") for note in notes),
    ]


def register(app: Dash, page_of: PageOf) -> None:
    select_on_click(app, lanes.GRAPH)
    select_on_click(app, roofline.GRAPH)
    app.server.register_blueprint(files.routes(page_of))


FOLLOWS = ("done", "node", "theme", "choices.timeline", "choices.measured")
TAB = Tab(
    "timeline", "Timeline", draw, FOLLOWS, register=register, can_fill=may_have_program, view_title="Kernels"
)
