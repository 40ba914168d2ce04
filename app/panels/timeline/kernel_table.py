"""The table of kernels, with their measured times beside them where a real profile names them."""

from device_sim.profiles.profile import TaskRun

from ...analysis.measured import MatchedProfile
from ...session.requests import Json
from ..base import Children
from ..lowered_program import LoweredProgram
from ..widgets.formatting import brief
from ..widgets.tables import grid, names, number

GRID = "kernel-grid"


def draw(lowered: LoweredProgram, matched: MatchedProfile | None) -> Children:
    columns = [
        names("Name"),
        {"field": "kernel", "flex": 3, "minWidth": 80, "tooltipField": "kernel"},
        number("duration", "µs", 60),
        *([number("measured", "Measured", 84)] if matched else []),
        number("share", "Share", 58, ".1%"),
        {"field": "bound", "width": 68, "filter": False},
        {"field": "unit", "width": 58, "filter": False},
        *([{"field": "device", "width": 72}] if lowered.profile.has_several_devices else []),
        number("start", "Start", 62, ",.0f"),
    ]
    return grid(GRID, rows(lowered, matched), columns)


def rows(lowered: LoweredProgram, matched: MatchedProfile | None) -> list[Json]:
    def measured(run: TaskRun) -> float | None:
        return (matched and matched.time_of(lowered.index.by_id[run.node])) or None

    kernels = [*lowered.profile.kernels, *lowered.profile.collectives]
    total = sum(run.duration_us * run.repeats for run in kernels) or 1
    return [
        _row(lowered, run) | {"share": run.duration_us * run.repeats / total, "measured": measured(run)}
        for run in kernels
    ]


def _row(lowered: LoweredProgram, run: TaskRun) -> Json:
    # A table shows the row that bears the selection's name, which may be that of an earlier step.
    is_selected = lowered.selected is not None and lowered.selected.id == run.node
    return {
        "node": lowered.page.view.node if is_selected else lowered.node_name(run),
        "name": run.name,
        "brief": brief(run.name),
        "kernel": run.kernel or run.op,
        "unit": run.unit,
        "device": "" if run.unit == "host" else " ".join(map(str, run.devices)),
        "start": run.start_us,
        "duration": run.duration_us,
        "bound": run.bound,
    }
