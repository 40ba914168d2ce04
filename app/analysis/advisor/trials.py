"""Compiles a model with other options, and measures what comes out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_core.execute.distances import output_distance
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Graph
from compiler_core.metadef import Value
from compiler_core.passes.graph.specialize import Specialize
from compiler_core.passes.int8.speed import SLOWER
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.trace import Step

from ...loading.calibration import GENERATED_SETS
from ...loading.inputs import shapes_of
from ...loading.switches import switchable

if TYPE_CHECKING:
    from ...driver.compilation import Compilation

Values = Mapping[str, Value]

MOST_SETS = 3
# No pass before `specialize` depends on these options or these passes' rules, unless it times layers.
LATE_OPTIONS = ("placement", "layout", "aipp", "scheduler", "streams", "overlap", "memory_reuse")
LATE_PASSES = ("fuse_kernels", "elide_copies", "schedule", "plan_memory")


class TrialMetrics(NamedTuple):
    """All of them are simulated."""

    latency_us: float
    transfer_us: float
    peak_bytes: int
    gaps: int  # how many things the times leave out

    @staticmethod
    def of(compilation: Compilation) -> TrialMetrics:
        profile = compilation.simulate()
        peak = profile.memory.peak_bytes if profile.memory else 0
        return TrialMetrics(profile.latency_us, profile.transfer_us, peak, len(profile.partial))


class TrialRunner:
    """Compares other configurations' outputs with the source's, always on the same inputs."""

    def __init__(self, base: Compilation, cancel: CancelToken) -> None:
        self._base, self._cancel = base, cancel
        self._late = {*switchable([each for each in base.passes if each.name in LATE_PASSES])}
        self._fronts: dict[str, Sequence[Step]] = {}  # the steps before `specialize`, by what they depend on
        if base.done:
            self._remember(base)

    def compiled(self, changes: Mapping[str, Any], report: Callable[[str], None]) -> Compilation:
        """As the same options would be compiled anywhere else, but it reuses early steps if it can."""

        def progress(share: float, activity: str) -> None:
            self._cancel.check()
            report(activity)

        self._cancel.check()
        other = self._base.recompiled(**changes)
        other.context = replace(other.context, cancel=self._cancel, progress=progress)
        other.advance(self._fronts.get(self._early(other), ()))
        self._cancel.check()
        self._remember(other)
        return other

    def _early(self, compilation: Compilation) -> str:
        options = compilation.context.options
        if options.precision == "int8" and compilation.context.is_enabled(SLOWER.name):
            return repr(options)
        early = {name: value for name, value in vars(options).items() if name not in LATE_OPTIONS}
        return repr(early | {"disable": sorted(options.disable - self._late)})

    def _remember(self, compilation: Compilation) -> None:
        if not compilation.settings.plugins:  # their passes may read any option
            front = compilation.steps[: compilation.trace.index(Specialize.name)]
            self._fronts[self._early(compilation)] = front

    def error(self, compilation: Compilation) -> float:
        """The relative distance of the output that is furthest from the source's, on any of the inputs."""
        graph = compilation.steps[-1].graph
        pairs = zip(self._sets, self._expected, strict=True)
        return max(output_distance(self._outputs(graph, inputs), expected) for inputs, expected in pairs)

    @cached_property
    def _sets(self) -> list[Values]:
        """The user's inputs and the last calibration sets; or else generated ones, of which one is unseen."""
        base = self._base
        examples = base.context.examples(base.trace[Specialize.name].graph)
        if examples.why_generated:
            graph, first = base.steps[0].graph, examples.sets[0]
            sets = [first, base.inputs.random(graph, shapes_of(graph, first), GENERATED_SETS)]
        else:
            sets = list(reversed(examples.sets))
        if base.settings.inputs is not None:
            given = base.input_values()
            sets = [given, *(each for each in sets if each is not given and not examples.why_generated)]
        return sets[:MOST_SETS]

    @cached_property
    def _expected(self) -> list[Values]:
        return [self._outputs(self._base.steps[0].graph, inputs) for inputs in self._sets]

    def _outputs(self, graph: Graph, inputs: Values) -> Values:
        interpreter = Interpreter(self._base.registry, self._base.settings.seed, self._cancel)
        values = interpreter.run(graph, [inputs[node.attrs["name"]] for node in graph.input_nodes])
        return dict(zip((node.attrs["name"] for node in graph.output_nodes), values, strict=True))


def has_data(compilation: Compilation) -> bool:
    return compilation.settings.inputs is not None or compilation.settings.calibration is not None


def require_own_passes(compilation: Compilation) -> None:
    if compilation.is_external:
        raise PasslensError(
            "these steps are another compiler's, and the options apply only to those of passlens"
        )
