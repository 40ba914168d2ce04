"""`--precision auto`: checks the choice of `mixed` on data, and finds the nodes that need float32.

    x ─ MatMul ─ Sigmoid ─ Sub ─ Log ─ y     →     x ─ MatMul ─ Sigmoid ─ Sub ─ Log ─ y
        └───── float16 ─────┘                          └float16┘

1. Run the lowered graph. If each output is within the budget of the source's, there is nothing to do.
2. Rank the lowered nodes: first those that rounding harms on their own, then the others in order.
3. Return ever more of them to float32 until the outputs are right, and lower again each one that
   turns out not to matter (`keep_search.py`).

Every choice that the search keeps has been run, so running out of time costs speed and never accuracy.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence

from compiler_core.backend.variants import NodeVariant
from compiler_core.context import Context
from compiler_core.execute.distances import epsilon, float_info
from compiler_core.execute.metrics import number_text
from compiler_core.execute.reference import Deviation, Reference
from compiler_core.ir import DType, Graph
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.options import budget_of
from compiler_core.support.errors import Deadline, PasslensError

from .keep_search import search
from .node_errors import ErrorMeter, Reading, harm_of

HALF = DType.FLOAT16
SECONDS = 15.0
ORDINARY_ERROR = 2 * epsilon(HALF)  # any node's rounding may cause as much


class PrecisionCheck:
    """`restored` has the nodes that go back to float32, each with its reason."""

    def __init__(
        self,
        graph: Graph,
        lowered: Mapping[int, NodeVariant],
        without: Callable[[Collection[int]], Graph],
        context: Context,
    ) -> None:
        """`without` gives the lowered graph, but with these nodes in float32."""
        self.restored: dict[int, str] = {}
        self._graph, self._lowered, self._without, self._context = graph, lowered, without, context
        options = context.options
        self._budget = budget_of(options)
        self._deadline = Deadline(SECONDS if options.search_seconds is None else options.search_seconds)
        self._goals: list[tuple[Reference, float]] = []  # what every later choice must meet too

    def run(self, references: list[Reference]) -> None:
        """It empties the list as it goes, so that the source's outputs do not pile up."""
        count, current = len(references), self._without(())
        for done in range(count):
            if done and self._deadline.spent >= 1:
                message = f"the precision was checked on {done:,} of {count:,} sets of inputs"
                self._warn(Code.TIME_LIMIT, message, "Allow more time with --search-seconds.")
                return
            self._context.progress(done / count, "Checking the outputs against the source's")
            reference = references.pop(0)
            if not self._can_run(reference):
                continue
            if (miss := self._deviation(current, reference)).distance > self._budget:
                self._restore(current, reference, miss)
                current = self._without(self.restored)
            elif not done:
                self._goals.append((reference, self._budget))

    def _can_run(self, reference: Reference) -> bool:
        try:
            reference.expected(self._context.cancel)
        except PasslensError as error:
            self._warn(Code.RUNTIME_RISK, f"the precision was not checked, as the source fails: {error}")
            return False
        return True

    def _deviation(self, graph: Graph, reference: Reference) -> Deviation:
        cancel = self._context.cancel
        try:
            return reference.deviation(reference.run(graph, cancel), cancel)
        except PasslensError:  # rounding may have made an index that is out of range
            return Deviation(math.inf, "the result")

    def _restore(self, current: Graph, reference: Reference, miss: Deviation) -> None:
        floor = self._deviation(self._graph, reference)
        if floor.distance > self._budget:  # then lowering must at least add no error of its own
            self._warn(Code.BUDGET_MISSED, f"{floor} before any node is lowered", "Triage finds the cause.")
            reference, floor = reference.rebased(self._graph), Deviation()
            if not self._can_run(reference):
                return
            if (miss := self._deviation(current, reference)).distance <= self._budget:
                return
        # Half the room is left unused, so that the choice holds for like inputs too.
        self._goals.append((reference, (floor.distance + self._budget) / 2))
        readings = self._readings(reference)
        seconds = max(self._deadline.seconds - self._deadline.elapsed, 0)
        found = search(self._ranked(readings), self._suffices, seconds, self._context.progress)
        for id in found.kept:
            self.restored[id] = f"{_cause(readings.get(id), found.is_minimal)}; under mixed, {miss}"

    def _suffices(self, more: Sequence[int]) -> bool:
        graph = self._without({*self.restored, *more})
        return all(self._deviation(graph, each).distance <= goal for each, goal in reversed(self._goals))

    def _readings(self, reference: Reference) -> dict[int, Reading]:
        halves = {id: {HALF: variant} for id, variant in self._lowered.items() if id not in self.restored}
        meter = ErrorMeter(self._graph, halves, self._context, self._context.cancel)
        meter.run(
            reference.ordered(self._graph),
            lambda share: self._context.progress(share, "Measuring each node in float16"),
            reference.buffers,
        )
        return {id: each[HALF] for id, each in meter.readings.items()}

    def _ranked(self, readings: Mapping[int, Reading]) -> list[int]:
        """Ordinary errors tell nothing, and the graph's order keeps neighbours together for the search."""
        own = {id: each.error for id, each in readings.items() if each.error > ORDINARY_ERROR}
        harm = harm_of(self._graph, own, self._context.registry)
        ids = [node.id for node in self._graph.walk() if node.id in self._lowered]
        return sorted((id for id in ids if id not in self.restored), key=lambda id: -harm[id])

    def _warn(self, code: Code, message: str, hint: str = "") -> None:
        self._context.warn(Diagnostic(code, message, hint=hint, severity=Severity.WARNING))


def _cause(reading: Reading | None, is_needed: bool) -> str:
    limits = float_info(HALF)
    if reading and reading.peak > float(limits.max):
        return f"its values reach {number_text(reading.peak)}, and float16 ends at {float(limits.max):.0f}"
    if reading and reading.faintest < float(limits.smallest_normal):
        return f"it has a tensor with no value above {number_text(reading.faintest)}, too small for float16"
    if reading and ORDINARY_ERROR < reading.error < math.inf:
        return f"rounding to float16 moves its own result by {number_text(reading.error)}"
    if is_needed:
        return "the outputs are sensitive to its rounding"
    return "it is among the nodes to whose rounding the outputs are sensitive"
