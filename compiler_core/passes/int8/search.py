"""Returns the most harmful layers to float16 until the outputs are within the error budget.

The estimate ranks the layers, and those at its top are measured alone. How many must go back is then found
by bisection. Each trial is lowered as the compiler will lower it, and runs on inputs that calibration has not
seen (held_out.py). Layers that int8 would slow down take no part (speed.py).
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from compiler_core.context import Context
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, Graph
from compiler_core.metadef import Value
from compiler_core.support.errors import CancelledError, Deadline, InvalidGraphError

from .held_out import Example, Provenance, with_margin
from .lowering import with_dtypes, with_integer_layers
from .scheme import Scheme
from .sensitivity import SensitivityEstimate, estimate, output_error, run_with_one
from .speed import SLOWER, keep_slower_in_fp16

BUDGET, SECONDS = 0.05, 120.0  # unless the options say otherwise
# To measure a layer alone reads all weights once. That may cost so many elements, or so many layers.
READ_ALONE, LEAST_ALONE = 1 << 31, 8
FAR_WITHIN = 0.02  # of the budget: after so small an error, no other input needs to be tried
RESOLUTION = 24  # each trial takes several runs, so bisection ends within 1/24 of the layers
STARTS_AT = 0.3  # of the pass's progress, after calibration


@dataclass(frozen=True)
class Trial:
    """The outputs' error on each example that was run."""

    errors: list[float]
    provenances: Counter[Provenance]

    @property
    def bound(self) -> float:
        """What the budget is compared with."""
        return with_margin(self.errors)

    @property
    def inputs(self) -> str:
        """Such as "6 derived and 1 calibration inputs"."""
        *others, last = (f"{self.provenances[each]} {each}" for each in Provenance if self.provenances[each])
        kinds = f"{', '.join(others)} and {last}" if others else last
        return f"{kinds} input{'s' * (len(self.errors) > 1)}"


@dataclass
class FallbackOutcome:
    budget: float
    ranking: list[int]  # the layers, the most harmful first
    estimates: dict[int, SensitivityEstimate] = field(default_factory=dict)
    alone: dict[int, float] = field(default_factory=dict)  # the outputs' error with only this layer in int8
    trials: dict[int, Trial] = field(default_factory=dict)  # by how many of the ranking went back
    cut: int = 0  # so many of the ranking go back for their harm
    slower: dict[int, str] = field(default_factory=dict)  # the layers that int8 would slow down, and how much
    timed_out: bool = False

    def in_fp16(self, cut: int) -> list[int]:
        return [id for place, id in enumerate(self.ranking) if place < cut or id in self.slower]

    @property
    def returned(self) -> int:
        """How many layers stay in float16, for either reason."""
        return len(self.in_fp16(self.cut))

    @property
    def trial(self) -> Trial | None:
        """That of the layers that were chosen, unless time ran out before it."""
        return self.trials.get(self.cut)

    @property
    def is_met(self) -> bool:
        return self.trial is not None and self.trial.bound <= self.budget


class FallbackSearch:
    def __init__(self, scheme: Scheme, examples: Sequence[Example], context: Context) -> None:
        options = context.options
        self.scheme, self.examples = scheme, list(examples)
        self._unlimited = context  # the speed is checked even if time has run out
        self.seconds = SECONDS if options.search_seconds is None else options.search_seconds
        budget = BUDGET if options.error_budget is None else options.error_budget
        self.outcome = FallbackOutcome(budget, list(scheme.layers))
        self._deadline = Deadline(self.seconds, context.cancel)
        self.context = replace(context, cancel=self._deadline)
        self._share = 0.0  # of the search's progress, at the last trial

    def run(self) -> FallbackOutcome:
        outcome = self.outcome
        self._drop_slower()
        try:
            is_met = self._fits(0)
            self._rank()
            if not is_met:
                self._measure_the_worst()
                self._bisect()
                self._settle()
        except CancelledError:
            self._unlimited.cancel.check()
            outcome.timed_out, outcome.cut = True, self._best_known()
            if outcome.cut:
                self._drop_slower()
        return outcome

    def _drop_slower(self) -> None:
        outcome, context = self.outcome, self._unlimited
        scheme = self.scheme.without(outcome.in_fp16(outcome.cut))
        if scheme.layers and context.is_enabled(SLOWER.name):
            with suppress(InvalidGraphError):  # the sizes do not suit the model, which `specialize` will say
                if found := keep_slower_in_fp16(scheme, context):
                    outcome.slower |= found
                    outcome.trials.pop(outcome.cut, None)  # it was made with those layers

    def _settle(self) -> None:
        """A layer may stop paying once its neighbours have gone back. Without it, the error may even grow."""
        outcome = self.outcome
        while True:
            self._drop_slower()
            is_met = outcome.is_met if outcome.trial else self._fits(outcome.cut)
            if is_met or outcome.returned == len(outcome.ranking):
                return
            outcome.cut += 1

    def _best_known(self) -> int:
        """The fewest that were seen to be enough; else the guess; and all, if there is not even a ranking."""
        outcome, total = self.outcome, len(self.outcome.ranking)
        if met := [count for count, trial in outcome.trials.items() if trial.bound <= outcome.budget]:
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
        harms = [0 if id in outcome.slower else self._harm(id) for id in reversed(outcome.ranking)]
        left = np.cumsum(np.square(harms)) ** 0.5
        correction = outcome.trials[0].bound / left[-1] if left[-1] else 1
        return int((left * correction > outcome.budget).sum())

    def _bisect(self) -> None:
        """Starts at the guess, and takes growing strides from there until it has the answer between two."""
        total = len(self.outcome.ranking)
        stride = near_enough = max(total // RESOLUTION, 1)
        too_few, enough, count = 0, total + 1, max(self._guess(), 1)
        while enough - too_few > near_enough:
            if self._fits(count):
                enough, count = count, max(count - stride, (too_few + count) // 2)
            else:
                too_few, count = count, min(count + stride, (count + enough) // 2)
            stride *= 2
        self.outcome.cut = min(enough, total)

    def _fits(self, count: int) -> bool:
        """Makes a trial. Most that miss the budget end at their first example."""
        outcome, total = self.outcome, len(self.outcome.ranking)
        scheme = self.scheme.without(outcome.in_fp16(count))
        self._share = 1 - 0.7 * (1 - max(self._share, 0.5)) if count else 0
        self._report_progress(self._share, f"Trying {len(scheme.layers)} of {total} layers in int8")
        errors: dict[Example, float] = {}
        for example, error in self._errors(scheme):
            errors[example] = error
            is_hopeless = error > outcome.budget and count and scheme.layers
            if is_hopeless or 0 < max(errors.values()) < FAR_WITHIN * outcome.budget:
                break
        hardest = max(errors, key=errors.__getitem__)
        self.examples.sort(key=lambda each: each is not hardest)  # the next trial starts with it
        outcome.trials[count] = Trial(list(errors.values()), Counter(each.provenance for each in errors))
        return outcome.trials[count].bound <= outcome.budget

    def _errors(self, scheme: Scheme) -> Iterator[tuple[Example, float]]:
        context = self.context
        integer = with_integer_layers(scheme, context)
        lowered: dict[tuple[tuple[int, ...], ...], Graph] = {}
        for example in (each for each in self.examples if each.is_valid):
            shapes = _shapes(integer, example.inputs)
            if (key := tuple(shapes.values())) not in lowered:
                sized = replace(
                    context, options=replace(context.options, input_shape=shapes, input_values={})
                )
                lowered[key] = with_dtypes(integer, sized)
            interpreter = Interpreter(context.registry, context.options.seed, context.cancel)
            yield example, output_error(interpreter.run(lowered[key], example.inputs), example.expected)


def _shapes(graph: Graph, inputs: Sequence[Value]) -> dict[str, tuple[int, ...]]:
    pairs = zip(graph.input_nodes, inputs, strict=True)
    return {node.attrs["name"]: value.shape for node, value in pairs if not node.desc().container}
