"""Figures from simulating, running and triaging a compilation."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from compiler_core.execute import metrics
from compiler_core.ir import Array
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import ArenaError, PasslensError
from compiler_core.triage.report import Report
from device_sim.profiles.profile import COPY, TaskRun

from ..analysis.corruption import measure
from ..analysis.triage import triage
from ..loading.inputs import flatten
from .amounts import Amount
from .calls import AbsentError, one_of
from .compilation_cache import check_node_name
from .figures import FigureContext, lesson_function

UNITS = ("cube", "vector", "scalar", "host")
STATISTICS = {
    "max": np.max,
    "min": np.min,
    "mean": np.mean,
    "nonfinite": lambda array: np.sum(~np.isfinite(array)),
    "zeros": lambda array: np.sum(array == 0),
}


def _style_of(name: str) -> str:
    return "us" if name.endswith("_us") else "size" if name.endswith("bytes") else "number"


def _field(value: Any, path: str) -> Any:
    """Follows a dotted path through tables and the declared fields of records, and nothing else."""
    for name in path.split("."):
        if is_dataclass(value):
            value = {each.name: getattr(value, each.name) for each in fields(value)}
        if not isinstance(value, Mapping):
            raise PasslensError(f"{path} goes on after a plain value")
        value = value[one_of(name, [str(key) for key in value], "field")]
    if is_dataclass(value) or isinstance(value, Mapping):
        return _field(value, "…")  # says which fields it has
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    return Amount(value, _style_of(name)) if is_number else value


@lesson_function
def profile(at: FigureContext, path: str) -> Any:
    return _field(at.compilation.simulate().to_json(), path)


@lesson_function
def device(at: FigureContext, path: str) -> Any:
    return _field(at.compilation.simulate().device, path)


@lesson_function
def latency(at: FigureContext) -> Any:
    return profile(at, "latency_us")


@lesson_function
def memory(at: FigureContext, which: str = "peak") -> Any:
    which = one_of(which, ("peak", "lower-bound", "no-reuse"), "figure of memory")
    return profile(at, f"memory.{which.replace('-', '_')}_bytes")


def runs_of(at: FigureContext, node: str = "", op: str = "", unit: str = "") -> list[TaskRun]:
    if node:
        check_node_name(at.compilation, node)
    if unit:
        one_of(unit, UNITS, "unit")
    runs = [x for x in at.compilation.simulate().kernels if op in ("", x.op) and unit in ("", x.unit)]
    return [x for x in runs if node in ("", x.name)] or [x for x in runs if node in x.origins]


@lesson_function
def kernels(at: FigureContext, *, op: str = "", unit: str = "") -> int:
    return len(runs_of(at, "", op, unit))


@lesson_function
def time(at: FigureContext, node: str = "", *, op: str = "", unit: str = "") -> Amount:
    return Amount(sum(run.duration_us * run.repeats for run in runs_of(at, node, op, unit)), "us")


@lesson_function
def kernel(at: FigureContext, node: str, field: str = "kernel") -> Any:
    runs = runs_of(at, node)
    if not runs:
        raise PasslensError(f"no kernel runs {node}")
    return _field(runs[0], field)


def _copies(at: FigureContext) -> list[TaskRun]:
    """Between the host and the device, within the graph: not those of its inputs and outputs."""
    return [run for run in at.compilation.simulate().runs if run.unit == COPY and not run.is_transfer]


@lesson_function
def copies(at: FigureContext) -> int:
    return len(_copies(at))


@lesson_function
def copy_time(at: FigureContext) -> Amount:
    return Amount(sum(run.duration_us * run.repeats for run in _copies(at)), "us")


@lesson_function
def buffer(at: FigureContext, node: str, field: str = "offset") -> Any:
    plan, id = at.compilation.simulate().memory, at.node(node, at.compilation.steps[-1]).id
    for each in plan.buffers if plan else ():
        if any(tensor.node == id for tensor in each.tensors):
            return _field(each, field)
    raise PasslensError(f"the result of {node} is not in the arena")


@lesson_function
def streams(at: FigureContext) -> int:
    return len({run.stream for run in runs_of(at)})


@lesson_function
def events(at: FigureContext) -> int:
    return len(at.compilation.simulate().events)


def _report(at: FigureContext) -> Report:
    return at.compilations.once(at.compilation, "triage", lambda: triage(at.compilation))


@lesson_function
def verdict(at: FigureContext) -> str:
    return str(_report(at).verdict)


@lesson_function
def culprit(at: FigureContext, field: str = "message") -> Any:
    found = _report(at).culprit
    if found is None:
        raise AbsentError(f"triage names no culprit: its verdict is {_report(at).verdict}")
    return _field(found.to_json(), field)


def _outputs(at: FigureContext, step: str | None = None) -> Mapping[str, Array]:
    step = step or (at.step.name if at.names_step else None)
    return at.compilations.once(
        at.compilation, f"run {step}", lambda: flatten(at.compilation.run(after=step))
    )


@lesson_function
def output(at: FigureContext, statistic: str = "max", *, name: str = "") -> float:
    outputs = _outputs(at)
    array = outputs[one_of(name or next(iter(outputs)), outputs, "output")].astype(np.float64)
    if not array.size:
        raise PasslensError("the output has no elements")
    with np.errstate(all="ignore"):
        return float(STATISTICS[one_of(statistic, STATISTICS, "statistic")](array))  # type: ignore[operator]


@lesson_function
def distance(at: FigureContext, other: str = "") -> float:
    source = _outputs(at.on(other) if other else at, IMPORT)
    ours = _outputs(at)
    if {name: x.shape for name, x in source.items()} != {name: x.shape for name, x in ours.items()}:
        raise PasslensError("the outputs to compare have other names or shapes")
    return max(metrics.distance(ours[name], source[name]) for name in source)


@lesson_function
def arena(at: FigureContext) -> str:
    try:
        at.compilation.run(arena=True)
    except ArenaError as error:
        return str(error)
    return "ok"


@lesson_function
def damage(at: FigureContext, field: str = "summary") -> Any:
    """What a run in the arena corrupts when its assertions are off."""
    found = at.compilations.once(at.compilation, "corruption", lambda: measure(at.compilation))
    values = {
        "summary": found.summary,
        "spoiled": found.corrupted,
        "elements": found.elements,
        "faults": len(found.faults),
    }
    return values[one_of(field, values, "field")]
