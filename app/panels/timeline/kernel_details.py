"""One kernel up close: what bounds it, its tiles on each pipe, and the arithmetic behind its time."""

from collections.abc import Sequence

from dash import html

from compiler_core.ir import Node
from compiler_core.support.errors import PasslensError
from device_sim import Device
from device_sim.profiles.breakdown import explain, tiles_of
from device_sim.profiles.profile import TaskRun

from ...drawing.labels import count, shorten
from ...session.state import NotReadyError, Page
from ..base import Children
from ..lowered_program import LoweredProgram, is_computation, where_it_runs
from ..widgets.elements import facts, link, section, swatch
from ..widgets.formatting import microseconds, size
from ..widgets.plotting import unit_colour

MOST_TILES = 32  # more cannot be told apart in the space that there is
MOST_BUFFERS = 4

PIPES = {
    "launch": ("faint", "Launching the kernel, and setting it up"),
    "MTE2": ("copy", "Loads from global memory"),
    "MTE1": ("teal", "Moves operands from L1 to the cube"),
    "CUBE": ("cube", "Multiplies matrices"),
    "FIXPIPE": ("teal", "Drains the cube's sums"),
    "VECTOR": ("vector", "Works on vectors"),
    "SCALAR": ("scalar", "Works on single elements"),
    "MTE3": ("copy", "Stores to global memory"),
}

Span = tuple[float, float]


def details(run: TaskRun, device: Device) -> list[Children]:
    head = [
        swatch(unit_colour(run.unit)),
        html.Strong(run.kernel or (run.op if is_computation(run) else run.kind), className="clipped"),
        html.Span(microseconds(run.duration_us), className="figure"),
    ]
    lines = explain(run, device)
    if run.repeats > 1:
        lines.append(f"It runs {run.repeats:,} times. The first is drawn, and the others take as long.")
    return [
        html.Div(head, className="row", title=run.name),
        html.Small([html.Strong(f"Bound by {run.bound}"), _tile_count(run)], className="muted"),
        _pipes(run, device),
        html.Ol([html.Li(line) for line in lines], className="arithmetic"),
    ]


def _pipes(run: TaskRun, device: Device) -> Children:
    tiles = tiles_of(run, device, MOST_TILES)
    if not tiles or run.timing is None:
        return None
    spans: dict[str, list[Span]] = {"launch": [(0, tiles[0].start_us - run.start_us)]}
    for tile in tiles:
        start = tile.start_us - run.start_us
        spans.setdefault(tile.pipe, []).append((start, start + tile.duration_us))
    is_cut = run.timing.tiles > MOST_TILES
    shown_us = max(each[-1][1] for each in spans.values()) if is_cut else run.duration_us
    busy_us = {"launch": spans["launch"][0][1], **run.pipes_us}
    cells: list[Children] = []
    for pipe, own in spans.items():
        colour, job = PIPES[pipe]
        cells += [
            html.Span(pipe, title=job),
            html.Span(className="tiles", style={"backgroundImage": stripes(own, shown_us, colour)}),
            html.Span(
                f"{busy_us[pipe] / run.duration_us:.0%}", title="Busy for this much of the kernel's time"
            ),
        ]
    return html.Div(cells, className="pipes", title=f"The busiest core, over {microseconds(shown_us)}")


def share_cells(name: str, share: float, title: str, colour: str = "faint") -> list[Children]:
    """One row of a `pipes` grid: a name, a bar and a percentage."""
    fill = f"linear-gradient(to right, var(--{colour}) {share:.1%}, transparent 0)"
    bar = html.Span(className="tiles", style={"backgroundImage": fill}, title=title)
    return [html.Span(name), bar, html.Span(f"{share:.0%}")]


def _tile_count(run: TaskRun) -> str:
    if run.timing is None:
        return ""
    tiles = run.timing.tiles
    return (
        f" · first {MOST_TILES} of {tiles:,} tiles"
        if tiles > MOST_TILES
        else f" · {count(tiles, 'tile')} a core"
    )


def stripes(spans: Sequence[Span], whole: float, colour: str) -> str:
    """A pipe's tiles as one CSS gradient. Every other tile is paler, so that those that touch differ."""
    shades = f"var(--{colour})", f"color-mix(in srgb, var(--{colour}) 62%, transparent)"
    stops = [
        f"transparent 0 {start / whole:.2%}, {shades[number % 2]} 0 {end / whole:.2%}"
        for number, (start, end) in enumerate(spans)
    ]
    return f"linear-gradient(to right, {', '.join(stops)}, transparent 0)"


def lowered_to(page: Page, node: Node) -> Children:
    """The inspector's section. The tabs say why there is no program, so it stays silent about that."""
    try:
        lowered = LoweredProgram.planned(page)
    except (NotReadyError, PasslensError):
        return None
    is_real = page.compilation.is_external
    rows: dict[str, Children] = {}
    final = lowered.selected
    if final and final.is_operator and (final.name, final.op) != (node.name, node.op):
        last = page.compilation.steps[-1].name
        rows["node"] = link(shorten(final.op), f"{final.name}, after {last}", step=last)
    if lowered.runs:
        run = lowered.runs[0]
        what = link(run.kernel or run.kind, "Show it on the timeline", tab="timeline")
        rows["kernel" if run.kernel else "task"] = [
            what,
            f" · {run.unit} · {where_it_runs(run, lowered.profile)}",
        ]
        doubt = "" if run.calibrated else " (uncalibrated)"
        rows["time"] = f"{microseconds(run.duration_us)}, bound by {run.bound}{doubt}"
    if lowered.buffers:
        rows["buffer"] = [
            html.Div(
                [
                    link(size(each.size), f"Show {each.name} in memory", tab="memory"),
                    f" at offset {each.offset:,}" + ("" if each.tensors else " (workspace)"),
                ]
            )
            for each in lowered.buffers[:MOST_BUFFERS]
        ]
    if is_real:
        return (
            section(["Lowered to", html.Small("by the compiler’s own plan")], facts(rows)) if rows else None
        )
    why = None if lowered.runs else html.P(lowered.why_no_kernel(), className="muted")
    return section(["Lowered to", html.Small("simulated")], why, facts(rows) if rows else None)
