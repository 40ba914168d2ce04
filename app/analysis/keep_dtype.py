"""Finds the nodes of a compilation to keep in float32, and what they cost."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_core.backend.precision.overrides import keep_dtype_text
from compiler_core.execute.distances import output_distance
from compiler_core.execute.metrics import number_text
from compiler_core.ir import Graph
from compiler_core.options import TOLERANCE, KeepDtype
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.passes.precision.keep_search import KeepSet, search
from compiler_core.pipeline import IMPORT, resume
from compiler_core.support.errors import CancelToken, InvalidGraphError, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.support.text_files import atomic_path
from compiler_core.trace import Status, Step
from compiler_core.triage.precision.candidates import candidates
from compiler_core.triage.precision.paired_runs import Baseline, outputs_of
from compiler_core.triage.precision.tensor_errors import measure

from ..drawing.labels import count
from ..loading.inputs import InputsLike
from ..loading.settings import PathLike
from .triage import check_tolerance

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

SECONDS = 30.0


class KeepDtypeTrial(NamedTuple):
    """The measurements of one whole compilation."""

    distance: float  # of the output that is furthest from the source's
    latency_us: float  # simulated
    uncalibrated: float  # the share of the kernels' time that rests on no measurement


@dataclass(frozen=True)
class KeepDtypeResult:
    nodes: tuple[str, ...]  # those that the search added
    keep_dtype: KeepDtype  # with what was kept already
    lowered: int  # how many nodes there were to choose from
    tolerance: float
    before: KeepDtypeTrial
    after: KeepDtypeTrial
    is_minimal: bool  # false if time ran out before each node was shown to be needed

    @property
    def meets(self) -> bool:
        return self.after.distance <= self.tolerance

    @property
    def summary(self) -> str:
        was, now, goal = (number_text(x) for x in (self.before.distance, self.after.distance, self.tolerance))
        lowered = count(self.lowered, "lowered node")
        if not self.meets:
            return f"With {len(self.nodes):,} of {lowered} in float32 the error is still {now}, above {goal}."
        if not self.nodes:
            return f"Nothing more needs to stay in float32: the error is {was}, within {goal}."
        cost = f"{self.before.latency_us:,.1f} to {self.after.latency_us:,.1f} µs"
        return (
            f"Keeping {len(self.nodes):,} of {lowered} in float32 takes the error "
            f"from {was} to {now}, within {goal}, and the simulated latency from {cost}."
        )

    @property
    def text(self) -> str:
        """The `keep_dtype` file."""
        return keep_dtype_text(self.keep_dtype, self.summary.replace("µs", "us"))

    def write(self, path: PathLike) -> None:
        with atomic_path(Path(path)) as partial:
            partial.write_text(self.text, encoding="utf-8")

    def to_json(self) -> dict[str, Any]:
        def side(trial: KeepDtypeTrial) -> dict[str, float | None]:
            distance = trial.distance if math.isfinite(trial.distance) else None
            return {"distance": distance, "latency_us": trial.latency_us}

        sides = {"before": side(self.before), "after": side(self.after)}
        return {"nodes": list(self.nodes), "meets": self.meets, "minimal": self.is_minimal, **sides}


def baseline_of(compilation: Compilation) -> Baseline:
    """It raises if the source cannot be run."""
    source = compilation.finished()[IMPORT].graph
    if broken := next((node for node in source.operators if node.outputs is None), None):
        raise InvalidGraphError(f"the source cannot be run, as {broken.name} ({broken.op}) is not valid")
    return Baseline(
        source,
        compilation.registry,
        compilation.input_values(),
        compilation.settings.seed,
        compilation.is_external,
    )


def why_nothing_to_keep(compilation: Compilation) -> str:
    if compilation.is_external:
        return (
            "these steps are another compiler's. For those, Repair in the Triage tab (`triage --repair`) "
            "finds the nodes to keep in float32, and gives the list for your own tool"
        )
    if compilation.context.options.precision == "origin":
        return "the precision origin lowers nothing, so there is nothing to keep in float32"
    return ""


def find_keep_dtype(
    compilation: Compilation,
    inputs: InputsLike | None = None,
    tolerance: float | None = None,
    seconds: float = SECONDS,
    progress: Progress = no_progress,
    cancel: CancelToken | None = None,
) -> KeepDtypeResult:
    """`seconds` bounds the trials. Measuring before them, and one whole compilation after, come on top."""
    check_tolerance(tolerance)
    tolerance, cancel = TOLERANCE if tolerance is None else tolerance, cancel or CancelToken()
    if why := why_nothing_to_keep(compilation):
        raise PasslensError(why)
    if inputs is not None:  # the sizes may be new
        compilation = compilation.recompiled(inputs=compilation.input_values(inputs), input_shape=None)
    if (
        compilation.context.options.precision == "auto"
    ):  # the file must suffice for a compiler that has no data
        compilation = compilation.recompiled(precision="mixed")
    trials = _Trials(compilation, cancel)
    progress(0, "Running the compiled model")
    before = trials.measured(compilation)
    lowered = _graph_of(compilation.trace[AssignPrecision.name])
    found, ranked = KeepSet[str]((), True), []
    if before.distance > tolerance:
        errors = measure(
            trials.baseline, lowered, cancel, lambda share, _: progress(share / 5, "Ranking the nodes")
        )
        ranked = candidates(lowered, errors)
        found = search(
            ranked,
            lambda names: trials.distance(trials.lowered(names)) <= tolerance,
            seconds,
            lambda share, what: progress(0.2 + 0.7 * share, what),
        )
    progress(0.9, "Compiling and simulating the result")
    place = {node.name: index for index, node in enumerate(lowered.walk())}
    names = tuple(sorted(found.kept, key=lambda name: place.get(name, 0)))
    keep = trials.keeping(names)
    after = trials.measured(compilation.recompiled(keep_dtype=keep)) if names else before
    return KeepDtypeResult(names, keep, len(ranked), tolerance, before, after, found.is_minimal)


class _Trials:
    def __init__(self, compilation: Compilation, cancel: CancelToken) -> None:
        self.baseline = baseline_of(compilation)
        self._compilation, self._cancel = compilation, cancel
        self._expected = outputs_of(self.baseline, self.baseline.source, cancel)

    def keeping(self, names: tuple[str, ...]) -> KeepDtype:
        given = self._compilation.context.options.keep_dtype
        return replace(given, nodes=tuple(dict.fromkeys((*given.nodes, *names))))

    def lowered(self, names: tuple[str, ...]) -> Graph:
        """Only `assign_precision` runs again: the passes after it move data and change no value."""
        compilation = self._compilation
        options = replace(compilation.context.options, keep_dtype=self.keeping(names))
        context = replace(compilation.context, options=options, cancel=self._cancel)
        index = compilation.trace.index(AssignPrecision.name)
        return _graph_of(next(resume(compilation.steps[:index], [compilation.passes[index - 1]], context)))

    def distance(self, graph: Graph) -> float:
        return output_distance(outputs_of(self.baseline, graph, self._cancel), self._expected)

    def measured(self, compilation: Compilation) -> KeepDtypeTrial:
        profile = compilation.simulate()
        uncalibrated = 1 - profile.calibrated_share if profile.kernels else 0
        return KeepDtypeTrial(self.distance(compilation.steps[-1].graph), profile.latency_us, uncalibrated)


def _graph_of(step: Step) -> Graph:
    if step.status in (Status.FAILED, Status.SKIPPED):
        raise InvalidGraphError(step.reason)
    return step.graph
