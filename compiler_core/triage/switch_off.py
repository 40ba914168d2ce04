"""Finds the fewest of a compiler's rules without which a fault is gone, by switching them off.

It also explains a crash, which leaves no tensors to compare: its nodes are the fewest that still crash.
A large model is first cut down to the part around the fault, on which a trial takes milliseconds.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..support.errors import CancelledError, CancelToken, Deadline, PasslensError
from .failures import nodes_named_in
from .findings import source_names
from .reduce.cuts import Cutter, ReductionCase
from .reduce.search import regions, seeds_of, shrink
from .report import Culprit, Kind, Verdict, verdict_of

SECONDS = 60.0
SMALL = 40  # operators: such a graph is tried whole
MOST_ROUNDS = 8  # of switching off what fires in the place of what is off


@dataclass(frozen=True)
class Trial:
    culprit: Culprit | None
    fired: Sequence[str]  # up to the culprit's step, and the last to act first


# Compiles a part of the source, or else all of it, without these rules, and checks the result.
Attempt = Callable[[ReductionCase | None, Collection[str], CancelToken], Trial]


class RuleSearch:
    def __init__(self, culprit: Culprit, cutter: Cutter, attempt: Attempt, cancel: CancelToken) -> None:
        self.culprit, self._cutter, self._attempt = culprit, cutter, attempt
        self._graph, self._deadline = cutter.graph, Deadline(SECONDS, cancel)

    def explained(self, fired: Sequence[str]) -> Culprit:
        """The culprit with as much as could be found in the time."""
        try:
            self._search(Trial(self.culprit, fired))
        except CancelledError:
            self._deadline.parent.check()
        return self.culprit

    def _search(self, whole: Trial) -> None:
        kept, trial = self._failing_part(whole)
        if self.culprit.kind is Kind.CRASH and not self.culprit.nodes:
            fewest = shrink(kept, lambda ids: self._try_part(ids) is not None)
            nodes = [self._graph[id] for id in fewest]
            self.culprit = replace(self.culprit, nodes=source_names(nodes), node=nodes[-1].name)
        is_whole = len(kept) == len(self._graph.operators)
        self._find_rules(None if is_whole else self._cutter.cut(kept), trial)

    def _failing_part(self, whole: Trial) -> tuple[Sequence[int], Trial]:
        operators = [node.id for node in self._graph.operators]
        named = [node.name for node in nodes_named_in(self.culprit.message, self._graph)]
        seeds = seeds_of(self._graph, self.culprit.nodes or named)
        for region in regions(self._graph, seeds) if len(operators) > SMALL else ():
            if len(region) < len(operators) and (trial := self._try_part(region)):
                return region, trial
        return operators, whole

    def _try_part(self, ids: Sequence[int]) -> Trial | None:
        """None unless it fails in the same way."""
        self._cutter.prepare(ids)
        with suppress(PasslensError):  # ONNX cannot say it
            if (case := self._cutter.cut(ids)) and self._is_same((trial := self._try(case, ())).culprit):
                return trial
        return None

    def _find_rules(self, case: ReductionCase | None, trial: Trial) -> None:
        off: list[str] = []
        for _ in range(MOST_ROUNDS):
            if not (more := [name for name in trial.fired if name not in off]):
                return
            off += more
            if not self._is_same((trial := self._try(case, off)).culprit):
                rules = shrink(off, lambda some: not self._is_same(self._try(case, some).culprit))
                # They are in the order of `off`: what has fired comes before what would stand in for it.
                self.culprit = _with_rules(self.culprit, rules)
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


def _with_rules(culprit: Culprit, rules: Sequence[str]) -> Culprit:
    flags = " ".join(f"--disable {rule}" for rule in rules)
    together = " together" if len(rules) > 1 else ""
    advice = f"Switch off {', '.join(rules)}{together} ({flags}) to get past it. {culprit.advice}"
    return replace(culprit, rule=rules[0], others=tuple(rules[1:]), switches=tuple(rules), advice=advice)
