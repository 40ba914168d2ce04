"""The table of kernels, with their measured times beside them where a real profile names them."""

from collections import defaultdict

from device_sim import TaskRun

from ...session.requests import Json
from ..base import Children
from ..lowered_program import LoweredProgram
from ..widgets.formatting import brief
from ..widgets.tables import grid, names, number
from .files import MeasuredProfile

GRID = "kernel-grid"


def draw(lowered: LoweredProgram, measurement: MeasuredProfile | None) -> Children:
    columns = [
        names("Name"),
        {"field": "kernel", "flex": 3, "minWidth": 80, "tooltipField": "kernel"},
        number("duration", "µs", 60),
        *([number("measured", "Measured", 84)] if measurement else []),
        number("share", "Share", 58, ".1%"),
        {"field": "bound", "width": 68, "filter": False},
        {"field": "unit", "width": 58, "filter": False},
        *([{"field": "device", "width": 72}] if lowered.profile.has_several_devices else []),
        number("start", "Start", 62, ",.0f"),
    ]
    return grid(GRID, rows(lowered, measurement), columns)


def rows(lowered: LoweredProgram, measurement: MeasuredProfile | None) -> list[Json]:
    measured: dict[int, float] = defaultdict(float)
    if measurement:
        for kernel, node in zip(measurement.kernels, measurement.nodes(lowered), strict=True):
            if node:
                measured[node.id] += kernel.duration_us
    kernels = [*lowered.profile.kernels, *lowered.profile.collectives]
    total = sum(run.duration_us * run.repeats for run in kernels) or 1
    return [
        _row(lowered, run)
        | {"share": run.duration_us * run.repeats / total, "measured": measured.get(run.node)}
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
