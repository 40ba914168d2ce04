"""Chooses each node's dtype by its score.

1. Measure each node in each half type (passes/precision/node_errors.py), which gives its table (table.py).
2. Pick the dtypes that lose the least score over the whole graph. A node counts by its time, so its speed
   term is in microseconds, and a Cast between two nodes can be charged in the same coin.
3. Run the result. Errors add up, and a node may magnify those of others. So while the outputs are outside
   the error budget, the most harmful nodes go back to float32.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from compiler_core.backend.solver.choices import Option, Problem, cheapest
from compiler_core.backend.variants import NodeVariant
from compiler_core.context import Context
from compiler_core.execute.distances import output_distance
from compiler_core.execute.interpreter import Interpreter
from compiler_core.execute.metrics import number_text
from compiler_core.ir import CONSTANT, DType, Graph, Node, Ref
from compiler_core.metadef import Code, Diagnostic, Severity, Value
from compiler_core.options import budget_of
from compiler_core.passes.precision.assign_precision import dtype_option, levels
from compiler_core.passes.precision.keep_search import search
from compiler_core.passes.precision.node_errors import ErrorMeter, Halves, harm_of
from compiler_core.support.errors import CancelledError, Deadline

from .casts import cast_us
from .table import FULL, Table, table_of
from .weights import ScoreWeights

SECONDS = 60.0
MOST_SETS = 16  # of inputs; the outputs for each are kept
TINY = 1e-3  # what breaks ties: the weight of a node that takes no time, and the least price of a Cast


@dataclass
class Scores:
    """The choice and its evidence, which the step keeps in `details["score"]`."""

    budget: float
    tables: dict[int, Table] = field(default_factory=dict)  # of the nodes that were measured
    chosen: dict[int, DType] = field(default_factory=dict)  # of all that had a choice
    returned: set[int] = field(default_factory=set)  # to float32, for the sake of the outputs
    error: float | None = None  # of the outputs; None if there was no time to find out
    sets: int = 0  # of inputs, that were measured in full
    warnings: list[Diagnostic] = field(default_factory=list)

    def why(self, id: int) -> str:
        """Why a node has the dtype that it has."""
        if id not in self.tables:
            return "no run reached it, so it goes by the lists of mixed"
        if id in self.returned:
            return f"the outputs need it in float32 to stay within {number_text(self.budget)}"
        rows, own = self.tables[id].values(), self.tables[id][self.chosen[id]]
        best = max((row for row in rows if not row.veto), key=lambda row: row.score)
        if best.score > own.score:
            return f"{best.dtype} scores {best.score - own.score:.2g} more, which would not pay for the Casts"
        vetoes = [row.veto for row in rows if row.veto]
        return (
            vetoes[0] if len(vetoes) == len(rows) - 1 else f"no other dtype scores above its {own.score:.2f}"
        )


@dataclass(frozen=True)
class ScoreProblem:
    graph: Graph
    halves: Halves
    usual: Mapping[int, DType]  # what `mixed` lowers
    doubts: Mapping[int, str]  # what `mixed` keeps and why, which counts where the inputs are only generated
    unfit: Mapping[int, str]  # what a constant shows not to fit, which counts whatever the inputs
    lowered: Callable[[Mapping[int, DType]], Graph]  # the graph with these dtypes
    weights: ScoreWeights


def choose_by_score(problem: ScoreProblem, context: Context) -> Scores:
    options = context.options
    scores = Scores(budget_of(options))
    if problem.halves:
        seconds = SECONDS if options.search_seconds is None else options.search_seconds
        _ScoreSearch(problem, scores, context, seconds).run()
    return scores


class _ScoreSearch:
    def __init__(self, problem: ScoreProblem, scores: Scores, context: Context, seconds: float) -> None:
        self._problem, self._scores, self._context, self._seconds = problem, scores, context, seconds
        self._deadline = Deadline(seconds, context.cancel)
        self._runs: list[tuple[list[Value], list[Value]]] = []  # inputs, and the outputs in float32
        self._graphs = levels(problem.graph)

    def run(self) -> None:
        scores = self._scores
        self._measure()
        scores.chosen = self._best(set())
        try:
            self._deadline.check()
            self._meet_budget()
        except CancelledError:
            self._context.cancel.check()
            if scores.error is None:
                scores.warnings.append(self._out_of_time())

    def _measure(self) -> None:
        problem, context, scores = self._problem, self._context, self._scores
        examples = context.examples(problem.graph)
        scores.warnings += examples.warnings()
        sets = examples.ordered(problem.graph)[: 1 if examples.why_generated else MOST_SETS]
        meter = ErrorMeter(problem.graph, problem.halves, context, self._deadline)

        def report(share: float) -> None:
            context.progress(0.7 * (len(self._runs) + share) / len(sets), "Measuring each node in each dtype")

        try:
            for inputs in sets:
                if self._runs and self._deadline.spent > 1 / 3:  # the rest is for checking the outputs
                    break
                self._runs.append((inputs, meter.run(inputs, report)))
        except CancelledError:
            context.cancel.check()
        scores.sets = len(self._runs)
        doubts = problem.doubts if examples.why_generated else problem.unfit
        for graph in self._graphs:
            for node in graph.operators:
                if readings := meter.readings.get(node.id):
                    variants = {FULL: NodeVariant(node, graph.input_descs(node)), **problem.halves[node.id]}
                    doubt = doubts.get(node.id, "")
                    scores.tables[node.id] = table_of(
                        variants, readings, doubt, scores.budget, problem.weights, context
                    )

    def _best(self, pinned: set[int]) -> dict[int, DType]:
        """The dtypes that lose the least, with these nodes in float32."""
        chosen: dict[int, DType] = {}
        for graph in self._graphs:
            chosen |= self._best_in(graph, pinned)
        return chosen

    def _best_in(self, graph: Graph, pinned: set[int]) -> dict[int, DType]:
        halves, speed = self._problem.halves, self._problem.weights.shares.speed
        losses = {node.id: self._losses(node, pinned) for node in graph if node.op != CONSTANT}

        def option(node: Node, dtype: DType) -> Option[DType]:
            variant = NodeVariant(node, graph.input_descs(node)) if dtype is FULL else halves[node.id][dtype]
            return dtype_option(losses[node.id][dtype], variant)

        @cache
        def cast(ref: Ref, have: DType, want: DType) -> float:
            return speed * cast_us(graph, ref, have, want, self._context) + TINY

        options = {id: [option(graph[id], dtype) for dtype in each] for id, each in losses.items()}
        picks = cheapest(Problem(options, cast), self._context.warn)
        return {id: list(each)[picks[id]] for id, each in losses.items() if id in halves}

    def _losses(self, node: Node, pinned: set[int]) -> dict[DType, float]:
        """The dtypes that are open to a node, and the score that each loses."""
        if node.id in pinned or node.id not in self._problem.halves:
            return {FULL: 0}
        if (table := self._scores.tables.get(node.id)) is None:
            return {self._problem.usual.get(node.id, FULL): 0}
        weight = max(TINY, *(row.time_us for row in table.values()))
        return {dtype: weight * (1 - row.score) for dtype, row in table.items() if not row.veto}

    def _meet_budget(self) -> None:
        """Whenever time runs out, `scores` holds the latest choice that is known to be within the budget."""
        scores, first = self._scores, self._scores.chosen
        self._context.progress(0.7, "Checking the outputs")
        scores.error = self._error(first)
        if scores.error <= scores.budget:
            return
        ranked = self._most_harmful_first()
        scores.chosen, scores.returned, scores.error = dict.fromkeys(first, FULL), set(ranked), 0
        kept = first.keys() - scores.returned

        def suffices(ids: Sequence[int]) -> bool:
            returned = set(ids)
            chosen = self._best(kept | returned)
            error = self._error(chosen)
            if error <= scores.budget:
                scores.chosen, scores.returned, scores.error = chosen, returned, error
            return error <= scores.budget

        def report(share: float, doing: str) -> None:
            self._context.progress(0.7 + 0.3 * share, doing)

        search(ranked, suffices, self._seconds - self._deadline.elapsed, report)

    def _error(self, chosen: Mapping[int, DType]) -> float:
        graph, context, worst = self._problem.lowered(chosen), self._context, 0.0
        for inputs, expected in self._runs:
            actual = Interpreter(context.registry, context.options.seed, self._deadline).run(graph, inputs)
            worst = max(worst, output_distance({"all": actual}, {"all": expected}))
        return worst

    def _most_harmful_first(self) -> list[int]:
        """The lowered nodes."""
        scores, graph = self._scores, self._problem.graph
        own = {
            id: min(row.reading.error for row in table.values() if row.dtype is not FULL)
            for id, table in scores.tables.items()
        }
        harm = harm_of(graph, own, self._context.registry)
        lowered = [node.id for node in graph.walk() if scores.chosen.get(node.id, FULL) is not FULL]
        return sorted(lowered, key=lambda id: -harm[id])

    def _out_of_time(self) -> Diagnostic:
        measured = f"{len(self._scores.tables):,} of {len(self._problem.halves):,} nodes"
        message = f"the score measured {measured} in {self._seconds:g} s, and did not check the outputs"
        hint = "The other nodes go by the lists of mixed. Allow more with --search-seconds."
        return Diagnostic(Code.TIME_LIMIT, message, hint=hint, severity=Severity.WARNING)
