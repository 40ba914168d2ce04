"""Compares whole outputs. Once every region is right, what is left between them is rounding."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..execute.distances import describe, floats, output_error, unmasked_distance
from ..execute.step_interpreters import StepInterpreter, with_digits_of
from ..ir import Array, DType, Graph
from ..ir.dtypes import HALVES
from ..metadef import Tier, Trait, Value
from ..options import TOLERANCE
from ..support.errors import PasslensError
from .graph_checks import GraphChecks
from .localise.causes import blame_rounding
from .localise.quantized import advice_for
from .localise.recorded import PERMITTED
from .regions.comparator import SLACK
from .regions.quantization import quantizes
from .report import RANDOM_INPUTS, Kind
from .request import TriageRequest

Outputs = Mapping[str, Value]

IN_FLOAT32 = 1e-3  # the tolerance for a model that stays in float32
FEW_NODES = 200  # such a model is run often enough to see a random flag change


def usual_tolerance(graphs: Sequence[Graph]) -> float:
    nodes = [node for graph in graphs for node in graph.walk()]
    has_halves = any(desc and desc.dtype in HALVES for node in nodes for desc in node.outputs or ())
    return TOLERANCE if has_halves or quantizes(nodes) else IN_FLOAT32


def furthest(actual: Outputs, wanted: Outputs, whole_numbers: bool = False) -> tuple[str, float]:
    """With `whole_numbers`, indices and flags must be equal. Quantised 8-bit integers may round."""

    def apart(ours: Value, theirs: Value) -> float:
        is_quantized = isinstance(theirs, np.ndarray) and theirs.dtype.kind in "iu" and theirs.itemsize == 1
        return (output_error if whole_numbers and not is_quantized else unmasked_distance)(ours, theirs)

    distances = ((name, apart(actual[name], value)) for name, value in wanted.items() if name in actual)
    return max(distances, key=lambda each: each[1], default=("", 0.0))


@dataclass
class OutputChecks:
    graphs: GraphChecks
    request: TriageRequest

    def __post_init__(self) -> None:
        self.findings, self.context = self.graphs.findings, self.graphs.judge.context
        self.tolerance, self.first = self.context.tolerance, self.graphs.steps[0]

    @cached_property
    def source(self) -> Outputs:
        """The outputs that there is one right value for."""
        outputs, graph = self.graphs.outputs(0), self.first.graph
        traits = self.context.registry.traits
        random = [node for node in graph.operators if Trait.RANDOM in traits(node, graph.input_descs(node))]
        seeds = range(1, 3 if len(graph.nodes) > FEW_NODES else 13) if random else ()
        others = [self._run(replace(self.context, seed=self.context.seed + n).interpreter()) for n in seeds]
        fixed = {name: x for name, x in outputs.items() if not any(furthest(o, {name: x})[1] for o in others)}
        if len(fixed) < len(outputs):
            self.findings.skip(self.graphs.origin(0), "random numbers have no one right value", random)
        return fixed

    def note_nans(self) -> None:
        for name, value in self.source.items():
            is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fV"
            count = int(np.isnan(floats(value)).sum()) if is_float else 0
            reason = f"on these inputs the source itself gives {name} as NaN"
            if count and count == value.size:
                self.findings.skip(self.graphs.origin(0), reason)
            elif count:
                self.findings.notes.append(f"{reason} in {count:,} of {value.size:,} elements")

    def is_too_far(self, got: Outputs) -> bool:
        """Whether it is beyond the tolerance, and further than the source's own rounding moves it."""
        if furthest(got, self.source, self.request.wants_equal_integers)[1] <= self.tolerance:
            return False
        apart = furthest(got, self.source)[1]
        if self.request.is_strict or apart <= self.tolerance or not apart <= SLACK * self._noise < np.inf:
            return True
        note = (
            f"the outputs are {apart:.2g} from the source's, but the source's own rounding moves them by"
            f" {self._noise:.2g}: this model amplifies rounding, or flips it"
        )
        self.findings.notes += [] if any("amplifies" in each for each in self.findings.notes) else [note]
        return False

    def is_permitted(self, apart: float) -> bool:
        """Whether a runtime's outputs are this far off only as the source's nodes permit it to round."""
        if self.request.is_strict or not apart <= PERMITTED * self._permitted_noise < np.inf:
            return False
        note = (
            "the accuracy_level of MatMulNBits lets a runtime round its activations, which moves the outputs "
            f"by {self._permitted_noise:.2g}; level 0 avoids that, and --tolerance makes it a finding"
        )
        self.findings.notes.append(note)
        return True

    def permitted_noise(self, position: int) -> float:
        """How far a step's outputs move if all rounding that its nodes permit is done."""
        interpreter = self.context.least_accurate(self.graphs.steps[position].graph.operators)
        return furthest(self._run(interpreter, position), self.source)[1] if interpreter else 0

    @cached_property
    def _permitted_noise(self) -> float:
        return self.permitted_noise(0)

    @cached_property
    def _noise(self) -> float:
        """Against float64. Ops of the host have none, and lose their last bit instead."""
        interpreter = self.context.exact()
        if any(
            self.context.registry.of(x).tier is not Tier.NATIVE
            for x in self.first.graph.operators
            if x.outputs
        ):
            interpreter = self.context.rounding(_without_last_bit)
        return furthest(self.source, self._run(interpreter))[1]

    def _run(self, interpreter: StepInterpreter, position: int = 0) -> Outputs:
        graph = self.graphs.steps[position].graph
        inputs = [interpreter.take(value, None, None) for value in self.graphs.entry(position).inputs]
        try:
            results = interpreter.run(graph, inputs)
        except PasslensError:
            return {}
        return dict(zip((node.attrs["name"] for node in graph.output_nodes), results, strict=True))

    def blame_rounding(self, wanted: Outputs, whole_numbers: bool, end: int | None = None) -> bool:
        """The first step that the interpreter finds too far off, if there is one."""
        self.graphs.progress(1, "Finding where the error adds up")
        for position in (each for each in self.graphs.changed() if end is None or each <= end):
            got = self.graphs.outputs(position)
            if furthest(got, wanted, whole_numbers)[1] > self.tolerance:
                self.blame_rounding_in(position, got, wanted, whole_numbers)
                return True
        return False

    def blame_rounding_in(self, position: int, got: Outputs, wanted: Outputs, whole_numbers: bool) -> None:
        name, _ = furthest(got, wanted, whole_numbers)
        is_close = furthest(got, {name: wanted[name]})[1] <= self.tolerance
        rule = "Integers must be equal" if is_close else f"The tolerance is {self.tolerance:g}"
        message = f"{name} {describe(got[name], wanted[name])}. {rule}"
        blame_rounding(
            self.graphs.alignment(position), message, name, advice_for(self.graphs.steps[position])
        )

    def check_expected(self, final: Outputs, deployed: Outputs | None) -> None:
        """`final` are the interpreter's outputs or the program's, and `deployed` a runtime's."""
        expected, notes, last = self.request.expected, self.findings.notes, self.graphs.steps[-1]
        names = [node.attrs["name"] for node in self.first.graph.output_nodes]
        if left_out := [name for name in names if name not in expected]:
            notes.append(f"no expected value was given for {', '.join(left_out)}")
        if expected and not (expected := self._fixed_expected):
            return
        results = [each for each in (deployed, final) if each]
        name, apart = min(
            (furthest(x, expected, True) for x in results), key=lambda x: x[1], default=("", np.inf)
        )
        from_source = furthest(self.graphs.outputs(0), expected, True)[1]
        if last.file_names is not None and apart <= self.tolerance and SLACK * apart < from_source > 1e-5:
            notes.append(
                f"the expected outputs are those of {last.name}, to {apart:.2g}, and not the source's"
            )
        elif self.findings.culprit:
            return
        elif apart <= self.tolerance:
            notes.append(f"the outputs are at most {apart:.2g} from the expected ones ({name})")
        elif from_source > self.tolerance:
            if not self.is_permitted(from_source):
                self._blame_source(from_source)
        elif not self.blame_rounding(expected, True) and results:
            self.blame_rounding_in(len(self.graphs.steps) - 1, results[0], expected, True)

    @cached_property
    def _fixed_expected(self) -> Outputs:
        """Whatever gave the expected outputs has drawn other random numbers."""
        random = self.graphs.outputs(0).keys() - self.source.keys()
        return {name: value for name, value in self.request.expected.items() if name not in random}

    def _blame_source(self, apart: float) -> None:
        expected, source, graph = self._fixed_expected, self.graphs.outputs(0), self.first.graph
        if not self.request.is_strict and apart <= SLACK * self._noise < np.inf:
            reason = (
                f"the expected outputs are {apart:.2g} off, but mere rounding moves them {self._noise:.2g}"
            )
            self.findings.skip(self.graphs.origin(0), reason)
            return
        name, _ = furthest(source, expected, whole_numbers=True)
        producers = [graph[x.predecessors[0]] for x in graph.output_nodes if x.attrs["name"] == name]
        message = f"before any pass, {name} {describe(source[name], expected[name])}"
        advice = (
            "Every rewrite is right, so the fault is in the export or in whatever gave the expected outputs. "
            "See that the inputs are the same; then compare inner tensors, with --tensors."
        )
        advice = RANDOM_INPUTS if self.request.are_random else advice
        self.findings.blame(
            self.graphs.origin(0), Kind.UNEXPECTED_OUTPUT, message, producers, name, None, advice
        )


def _without_last_bit(value: Array) -> Array:
    return with_digits_of(DType.from_numpy(value.dtype), value, fewer=1)
