"""A real profile in the Timeline tab: its table and details, and the whole tab if nothing is simulated."""

from collections import defaultdict
from collections.abc import Iterable

from dash import html

from compiler_core.ir import Node

from ...analysis.measured import MatchedKernel, MatchedProfile
from ...drawing.labels import count
from ...session.requests import Json
from ...session.state import NotReadyError, Page
from ..base import Children, does, goes_to
from ..measurements import CLOSED, matched_profile_of
from ..widgets.elements import (
    and_more,
    button,
    chosen,
    facts,
    frame,
    icon_button,
    invitation,
    link,
    section,
    stat,
    swatch,
    switcher,
)
from ..widgets.formatting import brief, microseconds, with_brief_paths
from ..widgets.plotting import MOST_MARKS, unit_colour
from ..widgets.tables import MOST_ROWS, grid, names, number
from . import lanes
from .kernel_details import share_cells

TABLE, GRID = "Measured", "measured-grid"
VIEWS = ("Lanes", TABLE)
MOST_LISTED = 8
INVITATION = (
    "These graphs are not simulated. Open the op_summary.csv or kernel_details.csv that the chip's profiler "
    "wrote, to see where their time goes."
)


def draw(page: Page, matched: MatchedProfile | None) -> Children:
    if matched is None:
        return invitation(INVITATION, button("Open a real profile…", does("chooseMeasured")))
    is_table = chosen(page, "timeline", VIEWS) == TABLE
    main = table(page, matched) if is_table else lanes.draw_measured(page, matched)
    bar = [switcher(page, "timeline", VIEWS), html.Div(stats(matched), className="stats")]
    return frame("timeline", bar, main, details(page, matched) or summary(matched))


def stats(matched: MatchedProfile) -> list[Children]:
    profile = matched.profile
    about = f"{profile.name}: {count(len(profile.kernels), 'kernel')}, from first start to last end"
    return [
        stat(microseconds(profile.span_us), "measured", about),
        stat(f"{profile.runs:,}", "runs", "A node's time is their mean") if profile.runs > 1 else None,
        link("Colour the graph", "By measured time", colour="measured"),
        icon_button("close", f"Close {profile.name}", goes_to(choices={"measured": CLOSED})),
    ]


def table(page: Page, matched: MatchedProfile) -> Children:
    columns = [
        names("Name"),
        {"field": "op", "flex": 2, "minWidth": 80},
        number("duration", "µs", 86),
        number("share", "Share", 58, ".1%"),
        {"field": "unit", "width": 62},
        {"field": "about", "headerName": "Stands for, or why", "flex": 6, "tooltipField": "about"},
    ]
    total, selected = sum(matched.times.values()) or 1, matched.kernels_of(page.selected)

    def row(each: MatchedKernel) -> Json:
        name, time = each.kernel.name, matched.times[each.kernel.name]
        about = with_brief_paths(
            matched.conversions.get(name) or " + ".join(x for x in each.origins if x != name)
        )
        cells = {"name": name, "brief": brief(name), "op": each.kernel.op, "unit": each.kernel.unit}
        node = page.view.node if name in selected else each.node
        return cells | {"node": node, "duration": time, "share": time / total, "about": about}

    return grid(GRID, list(map(row, matched.slowest[:MOST_ROWS])), columns)


def details(page: Page, matched: MatchedProfile) -> list[Children]:
    """Of the selected node's kernels. Empty if it has none."""
    selected = matched.kernels_of(page.selected)
    own = [each for each in matched.slowest if each.kernel.name in selected]
    return [part for each in own[:MOST_LISTED] for part in _kernel(each, matched)]


def _kernel(each: MatchedKernel, matched: MatchedProfile) -> list[Children]:
    kernel = each.kernel
    head = [
        swatch(unit_colour(kernel.unit)),
        html.Strong(kernel.op or brief(kernel.name), className="clipped"),
        html.Span(f"{microseconds(matched.times[kernel.name])} measured", className="figure"),
    ]
    why, whole = matched.conversions.get(kernel.name), kernel.duration_us or 1
    pipes = [
        share_cells(name, min(busy / whole, 1), microseconds(busy)) for name, busy in kernel.pipes_us.items()
    ]
    rows = {"cores": kernel.cores or "", "reads": kernel.input_shapes, "writes": kernel.output_shapes}
    return [
        html.Div(head, className="row", title=kernel.name),
        html.P(with_brief_paths(why), title=why) if why else None,
        html.Div([cell for cells in pipes for cell in cells], className="pipes") if pipes else None,
        facts(rows),
    ]


def summary(matched: MatchedProfile) -> list[Children]:
    total, units = sum(matched.times.values()) or 1, _by_unit(matched.slowest, matched)
    cells = [cell for unit, time in units for cell in share_cells(unit, time / total, microseconds(time))]
    return [
        html.H3("Measured time, by unit"),
        html.Div(cells, className="pipes"),
        *conversions(matched),
        *notes(matched),
    ]


def _by_unit(kernels: Iterable[MatchedKernel], matched: MatchedProfile) -> list[tuple[str, float]]:
    times: dict[str, float] = defaultdict(float)
    for each in kernels:
        times[each.kernel.unit] += matched.times[each.kernel.name]
    return sorted(times.items(), key=lambda each: -each[1])


def conversions(matched: MatchedProfile) -> list[Children]:
    own = [each for each in matched.slowest if each.kernel.name in matched.conversions]
    share = sum(matched.times[each.kernel.name] for each in own) / (sum(matched.times.values()) or 1)
    parts: list[Children] = [html.H3(f"{count(len(own), 'conversion')}, {share:.0%} of the measured time")]
    for each in own[:MOST_LISTED]:
        name, why = brief(each.kernel.name), matched.conversions[each.kernel.name]
        time = html.Span(microseconds(matched.times[each.kernel.name]), className="figure")
        parts.append(html.Div([link(name, node=each.node) if each.node else name, time], className="row"))
        parts.append(html.Small(with_brief_paths(why), className="muted", title=why))
    return [*parts, and_more(len(own), MOST_LISTED)] if own else []


def notes(matched: MatchedProfile) -> list[Children]:
    total, named = len(matched.kernels), sum(bool(each.node) for each in matched.kernels)
    inserted = sum(not each.node and each.kernel.name in matched.conversions for each in matched.kernels)
    words = f"{matched.profile.name}: {named:,} of {total:,} matched to nodes by name"
    words += f", and {inserted:,} more are conversions." if inserted else "."
    cut = f"The {MOST_MARKS:,} longest measured kernels are drawn." if total > MOST_MARKS else ""
    return [html.Small(words, className="muted"), html.Small(cut, className="warning") if cut else None]


def in_inspector(page: Page, node: Node) -> Children:
    try:
        matched = matched_profile_of(page)
    except NotReadyError:
        return None
    parts = details(page, matched) if matched else []
    return section(["Measured", html.Small("on a real chip")], *parts) if parts else None
