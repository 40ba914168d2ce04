"""Takes the verdict from the runtime that the user deploys, and finds out why it is wrong if it is.

the interpreter is as far off                 the graph's rounding, so no fault of the runtime
it is right with its optimisations off        its own optimiser, which is then triaged in turn
a node is wrong, given its recorded inputs    that kernel
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..adapters.protocols import Capture, Executor, RunError
from ..execute.distances import describe, max_relative_error
from ..execute.step_interpreters import permitted_rounding
from ..ir import DType, Graph, Node, Ref
from ..ir.dtypes import HALVES
from ..metadef import Value
from ..trace import Status, Step
from .failures import nodes_named_in
from .graph_checks import taken_by
from .localise.causes import blame_broken
from .localise.recorded import ONE_ELEMENT, PERMITTED
from .outputs import OutputChecks, Outputs, furthest
from .record_checks import compare_records
from .regions.lowering import FEW_BITS
from .report import Culprit, Kind, Verdict, verdict_of
from .request import Inputs
from .second_opinion import check_fallback_ops

TriageOptimiser = Callable[[Graph, Capture, Inputs], Culprit | None]
FULL_ACCURACY = (
    "Give these nodes accuracy_level 1. For those that ONNX Runtime makes itself, set the session's "
    "session.qdq_matmulnbits_accuracy_level to 1."
)


@dataclass
class RuntimeChecks:
    outputs: OutputChecks
    executor: Executor
    triage_optimiser: TriageOptimiser

    def __post_init__(self) -> None:
        self.graphs, self.findings = self.outputs.graphs, self.outputs.findings
        self.steps, self.cancel = self.graphs.steps, self.outputs.context.cancel
        self.results: dict[int, Outputs | RunError] = {}  # by position

    def run(self, every_level: bool = True) -> Outputs | None:
        """Gives the outputs of the last step that it ran, which is the culprit's if there is one."""
        positions = self._positions()
        if not (every_level and self.executor.is_compiler) and positions and self._is_right(positions[-1]):
            positions = positions[-1:]  # the user deploys only the last
        final, excused = None, None
        for position in positions:
            final = self._result(position)
            is_settled = self.findings.position is not None and self.findings.position <= position
            if not is_settled and not self._is_right(position) and not _are_equal(final, excused):
                self._explain(position)
                excused = final
            if self.findings.position is not None and self.findings.position <= position:
                break
        if every_level and positions and not isinstance(final, RunError) and not self.findings.culprit:
            check_fallback_ops(self.graphs, positions[0])
        return None if isinstance(final, RunError) else final

    def _positions(self) -> list[int]:
        last = len(self.steps) - 1 if self.findings.position is None else self.findings.position
        positions = [0, *self.graphs.changed()] if self.executor.is_compiler else self.graphs.changed()
        positions = [
            each for each in positions if each <= last and self.steps[each].status is not Status.FAILED
        ]
        if self.executor.is_compiler and self.steps[last].status is Status.DONE and last not in positions:
            positions.append(last)  # a provider may compile what no graph shows
        return [each for each in positions or [last] if self._can_run(self.steps[each])]

    def _can_run(self, step: Step) -> bool:
        registry, graph = self.outputs.context.registry, step.graph
        is_known = all(registry.find(node.op, node.opset) for node in graph.walk() if "." in node.op)
        is_fed = all(node.attrs["name"] in self.graphs.inputs for node in graph.input_nodes)
        return step.status is Status.DONE and is_fed and (is_known or self.executor.is_compiler)

    def _result(self, position: int) -> Outputs | RunError:
        if position not in self.results:
            name = self.steps[position].name
            self.graphs.progress(1, f"Running {name} in {self.executor.engine}")
            self.results[position] = self._outputs(position, partial(self.executor.run, name))
        return self.results[position]

    def _outputs(self, position: int, run: Callable[..., Mapping[str, Value]]) -> Outputs | RunError:
        """By the names of the source."""
        try:
            return outputs_by_source_name(
                self.steps[position], run(inputs=self._feeds(position), cancel=self.cancel)
            )
        except RunError as error:
            return error

    def _feeds(self, position: int) -> dict[str, Value]:
        return feeds_for(self.steps[position], self.graphs.inputs)

    def _is_right(self, position: int) -> bool:
        """Even if the model amplifies rounding, a wrong kernel may hide behind that."""
        got, outputs = self._result(position), self.outputs
        if isinstance(got, RunError) or self._has_outlier(got):
            return False
        return furthest(got, outputs.source, outputs.request.wants_equal_integers)[1] <= outputs.tolerance

    def _has_outlier(self, got: Outputs) -> bool:
        """One wrong border or column is lost in the distance of a large output."""
        errors = (max_relative_error(got[name], x) for name, x in self.outputs.source.items() if name in got)
        return (
            not self.outputs.request.is_strict
            and max(errors, default=0) > ONE_ELEMENT * self.outputs.tolerance
        )

    def _explain(self, position: int) -> None:
        got, outputs = self._result(position), self.outputs
        if isinstance(got, RunError):
            return self._explain_failure(position, got)
        whole, ours = outputs.request.wants_equal_integers, self.graphs.outputs(position)
        apart, own = furthest(got, outputs.source, whole)[1], furthest(ours, outputs.source, whole)[1]
        is_too_far = outputs.is_too_far(got) and not (
            own <= outputs.tolerance and outputs.is_permitted(apart)
        )
        if is_too_far and own > outputs.tolerance and apart <= FEW_BITS * own:
            return outputs.blame_rounding_in(position, got, outputs.source, whole)
        plain = self._unoptimised(position)
        is_cured = (
            not isinstance(plain, RunError) and FEW_BITS * furthest(plain, ours)[1] < furthest(got, ours)[1]
        )
        if not (is_cured and self._blame_optimiser(position)):
            self._blame_kernel(position)
        if is_too_far and self.findings.position != position and not self._blame_permitted(position, got):
            outputs.blame_rounding_in(position, got, outputs.source, whole)
        return None

    def _blame_permitted(self, position: int, got: Outputs) -> bool:
        """The interpreter does not round where a node only permits it, so no region shows that error."""
        outputs, graph = self.outputs, self.steps[position].graph
        nodes = [node for node in graph.operators if permitted_rounding(node, outputs.context.registry)]
        name, apart = furthest(got, outputs.source)
        if not nodes or not apart <= PERMITTED * outputs.permitted_noise(position):
            return False
        message = (
            f"the accuracy_level of {nodes[0].op.rpartition('.')[2]} lets the runtime round its activations: "
            f"{name} {describe(got[name], outputs.source[name])}. The tolerance is {outputs.tolerance:g}"
        )
        self.findings.blame(
            self.graphs.origin(position), Kind.ROUNDING, message, nodes, name, None, FULL_ACCURACY
        )
        return True

    def _unoptimised(self, position: int) -> Outputs | RunError:
        return self._outputs(position, partial(self.executor.record, self.steps[position].name, keep=()))

    def _explain_failure(self, position: int, error: RunError) -> None:
        step, origin = self.steps[position], self.graphs.origin(position)
        is_for_another_provider = error.lacks_kernel and halves_in(step.graph) - halves_in(
            self.steps[0].graph
        )
        if not position and not error.lacks_kernel and not self._are_inputs_unsuited():
            nodes = nodes_named_in(str(error), step.graph, step.file_names)[:1]
            self.findings.blame(origin, Kind.CRASH, f"with no optimisation at all, {error}", nodes)
        elif is_for_another_provider or not position:
            self.findings.skip(origin, str(error))
        elif isinstance(self._result(0), RunError) and (
            error.lacks_kernel or not self._new_nodes(position, error)
        ):
            self.findings.notes.append(
                f"the interpreter gives the verdict, as {self._result(0)} in the source too"
            )
        elif isinstance(self._unoptimised(position), RunError) or not self._blame_optimiser(position):
            for node in self._new_nodes(position, error)[:1]:
                blame_broken(self.graphs.alignment(position), node, str(error))
            if self.findings.position != position:
                named = nodes_named_in(str(error), step.graph, step.file_names)[:1]
                self.findings.blame(origin, Kind.INVALID_GRAPH if named else Kind.CRASH, str(error), named)

    def _are_inputs_unsuited(self) -> bool:
        """If the interpreter fails too, the values or sizes that we have made up may not suit the model."""
        wanted = self.steps[0].graph.outputs
        return self.outputs.request.are_random and len(self.graphs.outputs(0)) < len(wanted)

    def _new_nodes(self, position: int, error: RunError) -> list[Node]:
        step, before = self.steps[position], self.steps[position - 1].graph
        named = nodes_named_in(str(error), step.graph, step.file_names)
        return [node for node in named if before.nodes.get(node.id) != node]

    def _blame_optimiser(self, position: int) -> bool:
        step, found = self.steps[position], self.executor.optimiser(self.steps[position].name)
        culprit = found and self.triage_optimiser(*found, self._feeds(position))
        if not found or not culprit:
            return False
        ids = {name: ref.node for ref, name in (step.file_names or {}).items()}
        results = (
            name for node in found[0].operators if node.name in culprit.nodes for name in node.tensor_names
        )
        nodes = [step.graph[id] for id in dict.fromkeys(ids[name] for name in results if name in ids)]
        rules = ", ".join(culprit.rules)
        message = (
            f"the graph is right, but not once the runtime optimises it ({culprit.step}): {culprit.message}"
        )
        advice = (
            f"Give the session disabled_optimizers={list(culprit.rules)}, or a lower level. " if rules else ""
        )
        advice += "Triage this file alone, with --with onnxruntime, to see those steps."
        kind = (
            culprit.kind
            if verdict_of(culprit) is Verdict.INVALID or culprit.kind is Kind.ROUNDING
            else Kind.KERNEL
        )
        self.findings.blame(self.graphs.origin(position), kind, message, nodes, culprit.tensor, None, advice)
        self.findings.name_rules(culprit.rules)
        return True

    def _blame_kernel(self, position: int) -> None:
        step, names = self.steps[position], self.steps[position].file_names or {}
        inner = {ref: name for ref, name in names.items() if step.graph[ref.node].is_operator}
        self.graphs.progress(1, "Recording every tensor, to find the kernel")
        try:
            records = self.executor.record(
                step.name, self._feeds(position), list(inner.values()), self.cancel
            )
        except RunError:
            return
        compare_records(self.outputs, position, records, self.executor.engine.partition(",")[0])


def _are_equal(a: Outputs | RunError, b: Outputs | RunError | None) -> bool:
    return (
        isinstance(a, Mapping) and isinstance(b, Mapping) and a.keys() == b.keys() and not furthest(a, b)[1]
    )


def feeds_for(step: Step, inputs: Inputs) -> dict[str, Value]:
    """As its own file takes them. An input with a default is fed only if it has another value."""
    names = step.file_names or {}
    return {
        names[Ref(node.id)]: value
        for node, value in zip(step.graph.input_nodes, taken_by(step, inputs), strict=True)
        if Ref(node.id) in names
        and not ("default" in node.attrs and np.array_equal(node.attrs["default"].load(), value))
    }


def outputs_by_source_name(step: Step, got: Mapping[str, Value]) -> Outputs:
    names = step.file_names or {}
    return {x.attrs["name"]: got[names[Ref(x.id)]] for x in step.graph.output_nodes if Ref(x.id) in names}


def halves_in(graph: Graph) -> set[DType]:
    return {desc.dtype for node in graph.walk() for desc in node.outputs or () if desc} & HALVES
