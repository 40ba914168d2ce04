"""Finds the fewest of a compiler's rules without which a fault is gone, by switching them off.

It also explains a crash, which leaves no tensors to compare: its nodes are the fewest that still crash.
A large model is first cut down to the part around the fault, on which a trial takes milliseconds.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import takewhile

from ..ir import Graph
from ..pipeline import IMPORT
from ..support.errors import CancelledError, CancelToken, Deadline, PasslensError
from .failures import nodes_named_in
from .findings import source_names
from .reduce.cuts import Cutter, ReductionCase
from .reduce.search import regions, seeds_of, shrink
from .report import Culprit, Kind, Verdict, verdict_of

SECONDS = 60.0  # to find a part that fails, and as many again for its nodes and rules
SMALL = 40  # operators: such a graph is tried whole
WINDOW = 64  # operators, in the first parts that are tried for a crash with no suspects
MOST_ROUNDS = 8  # of switching off what fires in the place of what is off


@dataclass(frozen=True)
class Trial:
    culprit: Culprit | None
    fired: Sequence[str]  # up to the culprit's step, and the last to act first


# Compiles a part of the source, or else all of it, without these rules, and checks the result.
Attempt = Callable[[ReductionCase | None, Collection[str], CancelToken], Trial]


class RuleSearch:
    """On the whole model."""

    def __init__(
        self, culprit: Culprit, attempt: Attempt, cancel: CancelToken, seconds: float = SECONDS
    ) -> None:
        self.culprit, self._attempt, self._deadline = culprit, attempt, Deadline(seconds, cancel)

    def explained(self, fired: Sequence[str]) -> Culprit:
        """The culprit with as much as could be found in the time."""
        try:
            self._search(Trial(self.culprit, fired))
        except CancelledError:
            self._deadline.parent.check()
        return self.culprit

    def _search(self, whole: Trial) -> None:
        self._find_rules(None, whole)

    def _find_rules(self, case: ReductionCase | None, trial: Trial) -> None:
        off: list[str] = []
        for _ in range(MOST_ROUNDS):
            if not (more := [name for name in trial.fired if name not in off]):
                return
            off += more
            if not self._is_same((trial := self._try(case, off)).culprit):
                rules = shrink(off, lambda some: not self._is_same(self._try(case, some).culprit))
                # They are in the order of `off`: what has fired comes before what would stand in for it.
                self.culprit = blaming_rules(self.culprit, rules)
                return

    def _try(self, case: ReductionCase | None, off: Collection[str]) -> Trial:
        self._deadline.check()
        return self._attempt(case, off, self._deadline)

    def _is_same(self, found: Culprit | None) -> bool:
        """Another rule may make the same mistake in another way. A fault elsewhere is not this one."""
        if found is None:
            return False
        if found.nodes and self.culprit.nodes:
            return not set(found.nodes).isdisjoint(self.culprit.nodes)
        return (verdict_of(found) is Verdict.INVALID) == (verdict_of(self.culprit) is Verdict.INVALID)


class RuleSearchOnParts(RuleSearch):
    """For a model that we can cut."""

    def __init__(self, culprit: Culprit, cutter: Cutter, attempt: Attempt, cancel: CancelToken) -> None:
        super().__init__(culprit, attempt, cancel, SECONDS)
        self._cutter, self._graph = cutter, cutter.graph

    def _search(self, whole: Trial) -> None:
        kept, trial = self._failing_part(whole)
        self._deadline = Deadline(SECONDS, self._deadline.parent)
        if self.culprit.kind is Kind.CRASH and not self.culprit.nodes:
            self._cutter.prepare(kept)
            fewest = shrink(kept, lambda ids: self._try_part(ids) is not None)
            nodes = [self._graph[id] for id in fewest]
            self.culprit = replace(self.culprit, nodes=source_names(nodes), node=nodes[-1].name)
        is_whole = len(kept) == len(self._graph.operators)
        self._find_rules(None if is_whole else self._cutter.cut(kept), trial)

    def _failing_part(self, whole: Trial) -> tuple[Sequence[int], Trial]:
        operators = [node.id for node in self._graph.operators]
        for part in self._parts() if len(operators) > SMALL else ():
            if len(part) < len(operators) and (trial := self._try_part(part)):
                return part, trial
        return operators, whole

    def _parts(self) -> Iterator[list[int]]:
        """Around the suspects. A crash may name none, or all nodes of an op, so windows are tried too."""
        graph = self._graph
        if self.culprit.nodes:
            yield from regions(graph, seeds_of(graph, self.culprit.nodes))
            return
        named = [node.name for node in nodes_named_in(self.culprit.message, graph)]
        yield from takewhile(lambda ids: len(ids) <= WINDOW, regions(graph, seeds_of(graph, named)))
        size = WINDOW
        while size < len(graph.operators):
            yield from _windows(graph, size)
            size *= 4

    def _try_part(self, ids: Sequence[int]) -> Trial | None:
        """None unless it fails in the same way."""
        kept, recording = set(ids), self._cutter.recording
        recording.capture(ref for ref in recording.read_by(ids) if ref.node not in kept)
        with suppress(PasslensError):  # ONNX cannot say it
            trial = self._try(case, ()) if (case := self._cutter.cut(ids)) else Trial(None, ())
            if trial.culprit and self._is_same(trial.culprit):
                is_unoptimised = trial.culprit.step == IMPORT  # if only the part is so, the cut has broken it
                return trial if is_unoptimised == (self.culprit.step == IMPORT) else None
        return None


def _windows(graph: Graph, size: int) -> Iterator[list[int]]:
    """Runs of operators that overlap by a quarter, each with those that feed it directly."""
    operators = [node.id for node in graph.operators]
    for start in range(0, len(operators) - size // 4, size - size // 4):
        inside = {each for id in operators[start : start + size] for each in (id, *graph[id].predecessors)}
        yield [id for id in operators if id in inside]


def blaming_rules(culprit: Culprit, rules: Sequence[str]) -> Culprit:
    flags = " ".join(f"--disable {rule}" for rule in rules)
    together = " together" if len(rules) > 1 else ""
    advice = f"Switch off {', '.join(rules)}{together} ({flags}) to get past it. {culprit.advice}"
    return replace(culprit, rule=rules[0], others=tuple(rules[1:]), switches=tuple(rules), advice=advice)
