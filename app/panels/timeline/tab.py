"""The Timeline tab: the simulated tasks as lanes, a roofline or a table, and one of them up close."""

from dash import Dash, html

from device_sim.profiles.profile import Profile

from ...analysis.measured import MatchedProfile
from ...drawing.labels import count
from ...driver.compilation import Compilation
from ...session.state import Page
from ..base import Children, PageOf, Tab, does, select_on_click
from ..lowered_program import LoweredProgram, may_have_program
from ..measurements import matched_profile_of
from ..widgets.elements import chosen, empty, frame, sentence, stat, switcher
from ..widgets.formatting import brief, microseconds
from ..widgets.menus import item, menu
from ..widgets.plotting import MOST_MARKS
from . import files, kernel_table, lanes, measured, roofline, tokens
from .kernel_details import details, share_cells

VIEWS = ("Lanes", "Roofline", "Table")
MOST_REASONS = 5


def draw(page: Page) -> Children:
    matched = matched_profile_of(page)
    if not may_have_program(page.compilation) and (matched or page.compilation.source.is_opaque):
        return measured.draw(page, matched)
    lowered, is_decoder = LoweredProgram.of(page), bool(page.compilation.inputs.sizes.decoder)
    views = (*VIEWS, *[tokens.TOKENS] * is_decoder, *[measured.TABLE] * bool(matched))
    if not lowered.profile.kernels and not lowered.profile.collectives:
        return empty(
            "There are no kernels to time: each output is a constant, or an input under another name."
        )
    view, side = chosen(page, "timeline", views), None
    if view == tokens.TOKENS:
        main, side = tokens.draw(page)
    elif view == "Lanes":
        main = lanes.draw(lowered, matched)
    elif view == "Table":
        main = kernel_table.draw(lowered, matched)
    elif matched and view == measured.TABLE:
        main = measured.table(page, matched)
    else:
        main = roofline.draw(lowered)
    stats = [
        *tokens.headline(page),
        *_headline(lowered.profile),
        *(measured.stats(matched) if matched else ()),
    ]
    bar = [switcher(page, "timeline", views), html.Div(stats, className="stats"), _files()]
    return frame("timeline", bar, main, side or _side(lowered, matched))


def _headline(profile: Profile) -> list[Children]:
    about = f"On {profile.device.name}, without {microseconds(profile.transfer_us)} for copying in and out"
    parts = [
        stat(microseconds(profile.latency_us), "simulated", about),
        stat(f"{len(profile.kernels):,}", "kernel" if len(profile.kernels) == 1 else "kernels"),
    ]
    if likely := profile.latency_range_us:
        why = "By 4 in 5 measurements of networks whose family was left out of the fit."
        parts.insert(1, stat(" to ".join(map(microseconds, likely)), "likely", why))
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


def _files() -> Children:
    items = [
        item("Save the trace", does("saveProfile", "trace"), "Opens in Perfetto"),
        item("Save op_summary.csv", does("saveProfile", "summary"), "The simulated kernels"),
        item("Open a real op_summary.csv…", does("chooseMeasured"), "Shown beside the simulated timeline"),
        item("Open a fusion_result.json…", does("chooseFusions"), "ATC’s counts, below the steps"),
    ]
    return menu("timeline-files", "Files", "Save this timeline, or open a measured one", items)


def _side(lowered: LoweredProgram, matched: MatchedProfile | None) -> list[Children]:
    real = measured.details(lowered.page, matched) if matched else []
    if lowered.runs:
        return [*real, *details(lowered.runs[0], lowered.profile.device)]
    name = lowered.page.view.node
    why: list[Children] = [html.Strong(brief(name)), html.Br(), lowered.why_no_kernel()]
    summaries = [*_communication(lowered.profile), *_summary(lowered.profile)]
    return [
        html.P(why) if name else None,
        *(real or (measured.summary(matched) if matched else ())),
        *summaries,
        *_notes(lowered),
    ]


def _summary(profile: Profile) -> list[Children]:
    total = sum(profile.time_by_bound.values()) or 1
    cells: list[Children] = []
    for bound, time_us in profile.time_by_bound.items():
        cells += share_cells(bound, time_us / total, microseconds(time_us))
    return [html.H3("Kernel time, by what bounds it"), html.Div(cells, className="pipes")]


def _communication(profile: Profile) -> list[Children]:
    cells: list[Children] = []
    for device, use in profile.links.items():
        if use.busy_us:
            times = f"{microseconds(use.exposed_us)} of {microseconds(use.busy_us)}"
            cells += share_cells(f"link {device}", use.exposed_us / use.busy_us, times, "error")
    why = "The share of a link's busy time in which its device runs no kernel."
    return [html.H3("Exposed communication", title=why), html.Div(cells, className="pipes")] if cells else []


def _notes(lowered: LoweredProgram) -> list[Children]:
    profile, counters = lowered.profile, lowered.profile.counters
    gaps = [f"Partial: {reason}" for reason in profile.partial[:MOST_REASONS]]
    if len(profile.runs) > MOST_MARKS:
        gaps.append(f"the {MOST_MARKS:,} longest of {len(profile.runs):,} tasks are drawn; the table has all")
    notes = [f"Copying inputs in and outputs out takes {microseconds(profile.transfer_us)} more."]
    if profile.collectives:
        notes.append("The links' speed is assumed: no measurement stands behind a collective's time.")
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


def _can_fill(compilation: Compilation) -> bool:
    """A graph that is for a real chip can be given that chip's profile."""
    source = compilation.source
    return may_have_program(compilation) or bool(source.measured.profile or source.is_for_chip)


def register(app: Dash, page_of: PageOf) -> None:
    select_on_click(app, lanes.GRAPH)
    select_on_click(app, roofline.GRAPH)
    api = files.routes(page_of)
    tokens.add_routes(api, page_of)
    app.server.register_blueprint(api)


FOLLOWS = ("done", "node", "theme", "choices.timeline", "choices.measured", "choices.timelineStamp")
TAB = Tab("timeline", "Timeline", draw, FOLLOWS, register=register, can_fill=_can_fill, view_title="Kernels")
