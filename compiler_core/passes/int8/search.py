"""Returns the most harmful layers to float16 until the outputs are within the error budget.

The estimate ranks the layers, and those at its top are measured alone. How many must go back is then found
by bisection. Each trial is lowered as the compiler will lower it, so its error is that of the final program.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from compiler_core.context import Context
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, Graph
from compiler_core.metadef import Value
from compiler_core.passes.base import Pass
from compiler_core.passes.graph.fold_shapes import FoldShapes
from compiler_core.passes.graph.specialize import Specialize
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.rewrite import Editor
from compiler_core.support.errors import CancelledError, Deadline

from .fuse_int8 import FuseInt8
from .scheme import Scheme
from .sensitivity import SensitivityEstimate, estimate, output_error, run_with_one

BUDGET, SECONDS = 0.05, 120.0  # unless the options say otherwise
# To measure a layer alone reads all weights once. That may cost so many elements, or so many layers.
READ_ALONE, LEAST_ALONE = 1 << 31, 8
STARTS_AT = 0.3  # of the pass's progress, after calibration


@dataclass(frozen=True)
class Example:
    inputs: Sequence[Value]
    expected: Sequence[Value]  # from the float graph


@dataclass
class FallbackOutcome:
    budget: float
    ranking: list[int]  # the layers, the most harmful first
    estimates: dict[int, SensitivityEstimate] = field(default_factory=dict)
    alone: dict[int, float] = field(default_factory=dict)  # the outputs' error with only this layer in int8
    trials: dict[int, float] = field(default_factory=dict)  # the outputs' error, by how many layers went back
    returned: int = 0  # so many of the ranking go back
    timed_out: bool = False

    @property
    def error(self) -> float | None:
        return self.trials.get(self.returned)

    @property
    def is_met(self) -> bool:
        return self.error is not None and self.error <= self.budget


class FallbackSearch:
    def __init__(self, scheme: Scheme, examples: Sequence[Example], context: Context) -> None:
        options = context.options
        self.scheme, self.examples, self._cancel = scheme, list(examples), context.cancel
        self.seconds = SECONDS if options.search_seconds is None else options.search_seconds
        budget = BUDGET if options.error_budget is None else options.error_budget
        self.outcome = FallbackOutcome(budget, list(scheme.layers))
        self._deadline = Deadline(self.seconds, context.cancel)
        # Placement and layout hardly move the error. Without them, one search serves for all their choices.
        usual = replace(options, placement="all", layout="optimal")
        self.context = replace(context, options=usual, cancel=self._deadline)

    def run(self) -> FallbackOutcome:
        outcome = self.outcome
        try:
            error = self._try(0)
            self._rank()
            if error > outcome.budget:
                self._measure_the_worst()
                self._bisect()
        except CancelledError:
            self._cancel.check()
            outcome.timed_out = True
            outcome.returned = self._best_known()
        return outcome

    def _best_known(self) -> int:
        """The fewest that were seen to be enough; else the guess; and all, if there is not even a ranking."""
        outcome, total = self.outcome, len(self.outcome.ranking)
        if met := [count for count, error in outcome.trials.items() if error <= outcome.budget]:
            return min(met)
        return min(max(self._guess(), max(outcome.trials) + 1), total) if outcome.estimates else total

    def _report_progress(self, share: float, doing: str) -> None:
        self.context.progress(STARTS_AT + (1 - STARTS_AT) * share, doing)

    def _rank(self) -> None:
        self._report_progress(0.1, "Estimating each layer's sensitivity")
        found = self.outcome.estimates = estimate(self.scheme, self.examples[0].inputs, self.context)
        self.outcome.ranking.sort(key=lambda id: -found[id].harm)

    def _harm(self, id: int) -> float:
        estimated = self.outcome.estimates.get(id)
        return self.outcome.alone.get(id, estimated.harm if estimated else 0.0)

    def _measure_the_worst(self) -> None:
        """All layers of a small model. Half of the time is left for the trials."""
        outcome, example, graph = self.outcome, self.examples[0], self.scheme.graph
        elements = sum(node.desc().elements for node in graph if node.op == CONSTANT)
        worst = outcome.ranking[: max(READ_ALONE // max(elements, 1), LEAST_ALONE)]
        for done, id in enumerate(worst):
            if self._deadline.spent > 0.5:
                break
            self._report_progress(
                0.2 + 0.3 * done / len(worst), f"Measuring layer {done + 1} of {len(worst)} alone"
            )
            outputs = run_with_one(self.scheme, id, example.inputs, self.context)
            outcome.alone[id] = output_error(outputs, example.expected)
            outcome.ranking.sort(key=lambda each: -self._harm(each))

    def _guess(self) -> int:
        """How many layers must go back, if the harms add up as squares."""
        outcome = self.outcome
        left = np.cumsum([self._harm(id) ** 2 for id in reversed(outcome.ranking)]) ** 0.5
        correction = outcome.trials[0] / left[-1] if left[-1] else 1
        return int((left * correction > outcome.budget).sum())

    def _bisect(self) -> None:
        """Starts at the guess, and takes growing strides from there until it has the answer between two."""
        total = len(self.outcome.ranking)
        too_few, enough, count, stride = 0, total + 1, max(self._guess(), 1), 1
        while enough - too_few > 1:
            if self._try(count) <= self.outcome.budget:
                enough, count = count, max(count - stride, (too_few + count) // 2)
            else:
                too_few, count = count, min(count + stride, (count + enough) // 2)
            stride *= 2
        self.outcome.returned = min(enough, total)

    def _try(self, count: int) -> float:
        """The worst example's error. Most trials end at the first example that misses the budget."""
        outcome, context = self.outcome, self.context
        total = len(outcome.ranking)
        share = 1 - 0.5 * 0.7 ** (len(outcome.trials) - 1) if count else 0
        self._report_progress(share, f"Trying {total - count} of {total} layers in int8")
        editor = Editor(self.scheme.graph, context.registry, context.cancel)
        self.scheme.without(outcome.ranking[:count]).install(editor)
        integer = _after([FuseInt8()], editor.freeze(), context)
        lowered: dict[tuple[tuple[int, ...], ...], Graph] = {}
        worst = 0.0
        for example in list(self.examples):
            shapes = _shapes(integer, example.inputs)
            if (key := tuple(shapes.values())) not in lowered:
                sized = replace(context, options=replace(context.options, input_shape=shapes))
                lowered[key] = _after([Specialize(), FoldShapes(), AssignPrecision()], integer, sized)
            interpreter = Interpreter(context.registry, context.options.seed, context.cancel)
            error = output_error(interpreter.run(lowered[key], example.inputs), example.expected)
            if error > worst:  # the next trial starts with the hardest example
                worst = error
                self.examples.sort(key=lambda each: each is not example)
            if worst > outcome.budget and 0 < count < total:
                break
        outcome.trials[count] = worst
        return worst


def _shapes(graph: Graph, inputs: Sequence[Value]) -> dict[str, tuple[int, ...]]:
    pairs = zip(graph.input_nodes, inputs, strict=True)
    return {node.attrs["name"]: value.shape for node, value in pairs if not node.desc().container}


def _after(passes: Sequence[Pass], graph: Graph, context: Context) -> Graph:
    for each in passes:
        if each.required or context.is_enabled(each.name):
            editor = Editor(graph, context.registry, context.cancel)
            each.run(editor, context)
            editor.commit(each.name)
            graph = editor.freeze()
    return graph
