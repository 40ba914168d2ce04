"""The Memory tab's Run view: the program in the arena, with or without assertions, and what it corrupts."""

from __future__ import annotations

import threading
from dataclasses import replace

import numpy as np
from dash import html
from flask import Blueprint

from compiler_core.ir import INPUT, Array
from compiler_core.ir.dims import format_shape
from compiler_core.support.errors import ArenaError, CancelToken
from compiler_core.support.progress import Progress

from ...analysis.corruption import INTACT, NOT_A_NUMBER, WRONG, Corruption, measure
from ...drawing.labels import count
from ...session.job_store import BackgroundJob, JobCache, JobStore
from ...session.requests import Json, requested_view
from ...session.state import Page
from ..base import Children, PageOf, does
from ..lowered_program import LoweredProgram
from ..widgets.elements import and_more, button, chosen, empty, link, sentence, stat, switcher
from ..widgets.formatting import brief
from ..widgets.job_controls import follow, inputs_of, tab_routes, working
from ..widgets.plotting import graph, key_entry

RUN = "Run"
ON, OFF = SWITCH = ("Assertions on", "Off")
MOST_FAULTS, MOST_ROWS, MOST_COLUMNS = 20, 64, 256
KINDS = {INTACT: ("intact", "border"), WRONG: ("wrong", "error"), NOT_A_NUMBER: ("NaN", "accent")}

JOBS = JobStore(lambda page: JobCache[BackgroundJob[Corruption]](len(SWITCH)))
_starting = threading.Lock()


def job_of(page: Page, again: bool = False) -> BackgroundJob[Corruption]:
    """Looking at the view starts the run."""
    switch, compilation = chosen(page, "assertions", SWITCH), page.compilation

    def work(cancel: CancelToken, progress: Progress) -> Corruption:
        progress(0.5, "Running in the arena")
        return replace(measure(compilation, switch == ON, cancel=cancel), outputs={})  # the marks are enough

    jobs = JOBS.of(page)
    with _starting:
        if switch not in jobs or (again and not jobs[switch].is_running):
            jobs[switch] = BackgroundJob(work)
        return jobs[switch]


def draw(lowered: LoweredProgram) -> tuple[list[Children], Children, Children]:
    """The rest of the bar, the main part and the side."""
    page = lowered.page
    job, bar = job_of(page), [switcher(page, "assertions", SWITCH)]
    if job.is_running:
        return bar, empty(working(job, "run", "memory")), None
    if (corruption := job.result) is None:
        why = html.P(sentence(f"The program did not run: {job.stopped}"))
        return bar, empty(html.Div([why, button("Try again", does("memory", "again"))])), None
    figures = [stat(f"{len(corruption.faults):,}", "fault" if len(corruption.faults) == 1 else "faults")]
    if corruption.marks:
        figures.append(
            stat(f"{corruption.corrupted:,}", f"of {count(corruption.elements, 'element')} corrupted")
        )
    return [*bar, html.Div(figures, className="stats")], _main(page, corruption), _faults(lowered, corruption)


def _main(page: Page, corruption: Corruption) -> Children:
    if not corruption.faults:
        return empty(f"The program ran in its planned memory on {inputs_of(page)}, and no assertion failed.")
    if chosen(page, "assertions", SWITCH) == ON:
        switch_off = link("Switch the assertions off", choices={"assertions": OFF})
        return empty(html.Span(["An assertion stopped the run. ", switch_off, " to see the corruption."]))
    if not corruption.corrupted:
        luck = "" if corruption.stopped else " The fault did no harm this time."
        return empty(sentence(corruption.summary) + luck)
    name = max(corruption.marks, key=lambda each: np.count_nonzero(corruption.marks[each]))
    return _map(page, name, corruption.marks[name])


def _map(page: Page, name: str, marks: Array) -> list[Children]:
    """The output as a matrix, whose columns are its last axis."""
    matrix = marks.reshape(-1, marks.shape[-1] if marks.ndim else 1)
    cells, (height, width) = _shrunk(matrix)
    colours = [page.colours[colour] for _, colour in KINDS.values()]
    trace = {
        "type": "heatmap",
        "z": cells.tolist(),
        "text": [[KINDS[each][0] for each in row] for row in cells.tolist()],
        "x0": (width - 1) / 2,
        "dx": width,
        "y0": (height - 1) / 2,
        "dy": height,
        "zmin": INTACT,
        "zmax": NOT_A_NUMBER,
        "showscale": False,
        "ygap": int(len(cells) <= 32),
        "colorscale": [[index / 2, colour] for index, colour in enumerate(colours)],
        "hovertemplate": "row %{y:.0f}, column %{x:.0f}: %{text}<extra></extra>",
    }
    bare = {"showgrid": False, "zeroline": False, "tickformat": ",d"}
    rows = bare | {"autorange": "reversed", "dtick": max(1, len(matrix) // 4)}
    title = html.Span(f"The output {brief(name)}, {format_shape(marks.shape)}")
    key = [title, *(key_entry(text, "square", colour) for text, colour in KINDS.values())]
    return graph(page, "memory-corruption", [trace], {"xaxis": bare, "yaxis": rows}, key)


def _shrunk(matrix: Array) -> tuple[Array, tuple[int, int]]:
    """Each cell stands for a block, and shows its worst element, so that a single one is still seen."""
    height, width = -(-matrix.shape[0] // MOST_ROWS), -(-matrix.shape[1] // MOST_COLUMNS)
    for axis, size in enumerate((height, width)):
        matrix = np.maximum.reduceat(matrix, np.arange(0, matrix.shape[axis], size), axis)
    return matrix, (height, width)


def _faults(lowered: LoweredProgram, corruption: Corruption) -> list[Children]:
    if not corruption.faults:
        about = (
            "Before each read and write, the arena asserts that the tensor has arrived, that it fits its "
            "buffer, and that it hits nothing that is still needed. A real device checks none of this."
        )
        return [html.Small(about, className="muted")]
    shown = [_fault(lowered, each) for each in corruption.faults[:MOST_FAULTS]]
    return [*shown, and_more(len(corruption.faults), len(shown))]


def _fault(lowered: LoweredProgram, fault: ArenaError) -> html.Div:
    kind, _, rest = str(fault).partition(": ")
    nodes = list(lowered.program.graph.walk())
    names = [node.name for node in nodes if node.name == fault.kernel]
    makers = (node for node in nodes if fault.tensor in node.tensor_names)
    names += [lowered.as_scheduled(node).name for node in makers if node.op != INPUT][:1]
    links = [link(brief(name), name, node=name) for name in dict.fromkeys(names)]
    head = html.Div([html.Strong(kind, className="error marked"), *links], className="row")
    return html.Div([head, html.P(rest)], className="arena-fault")


def routes(page_of: PageOf) -> Blueprint:
    api = tab_routes("memory")

    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        job = job_of(page, again=action == "again") if page.compilation.done else None
        return follow(action, {"run": job})

    return api
