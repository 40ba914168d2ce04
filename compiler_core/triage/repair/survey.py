"""Splits a step into regions from end to end. Triage stops at the first fault, but a survey goes on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from compiler_core.execute.distances import distance
from compiler_core.ir import Graph, Node, Ref
from compiler_core.metadef import Value
from compiler_core.trace import Step

from ..findings import Origin, TriageFindings
from ..localise.alignment import Alignment
from ..localise.causes import cause_of, looks_moved, to_align
from ..localise.counterparts import Lookalikes
from ..localise.outcomes import Pair, Region, Suspect
from ..localise.views import with_calls_inlined
from ..regions.entries import Entry, Recording
from ..regions.judge import Judge
from ..regions.terms import Term
from ..regions.values import TriageContext
from ..report import Kind

MOST_ROUNDS = 16  # each finds a fault that shows only at the outputs


def survey(
    before: Graph,
    after: Step,
    inputs: Sequence[Value],
    context: TriageContext,
    progress: Callable[[float], None] = lambda share: None,
) -> Survey:
    lookalikes, graph = Lookalikes(), with_calls_inlined(before)
    recording = Recording(context, graph, Origin(0), Entry(inputs), lookalikes)
    recording.compute_all()
    step, wrong = to_align(before, after, 1, recording, lookalikes), list[Pair]()
    for _ in range(MOST_ROUNDS):
        found = Survey(Judge(recording.context, TriageFindings(None)), recording.run, step, wrong)
        found.run(progress)
        if found.dead_end is None:
            break
        wrong.append(cause_of(found, found.dead_end).pair)
    return found


class Survey(Alignment):
    def _compare(self, doubt: Suspect | None, pair: Pair, at: int, new: Value, old: Value) -> Suspect | None:
        suspect = super()._compare(doubt, pair, at, new, old)
        if suspect is None or suspect.fault is None or suspect.is_hidden or suspect.pair != pair:
            return suspect
        # It may be made up for. But a rule that is known to be wrong once is likely to be so in each layer.
        is_like_the_first = self._repairs and self.hints.is_strong(*pair) and not looks_moved(suspect)
        if not (suspect.is_out_of_range or is_like_the_first):
            return suspect
        self.suspects.remove(suspect)
        self._accept(Region(suspect.fault.check, pair, distance(new, old), suspect.fault.kind))
        return None

    def _blame_hidden(self, suspect: Suspect, pair: Pair) -> None:
        self._tested.pop(pair, None)
        self._accept_as_wrong(pair)

    def _entered(self, term: Term, was: Node) -> bool:
        """A node with nested graphs is one region, so it is judged by value unless they are wrong."""
        judge, self.judge = self.judge, replace(self.judge, findings=self.judge.findings.apart())
        super()._entered(term, was)
        inner, self.judge = self.judge.findings, judge
        if (
            found := inner.culprit or (inner.hidden and inner.hidden.culprit)
        ) and found.kind is Kind.WRONG_REWRITE:
            self._repairs |= {ref: ref for ref in term.tensors}
        return False

    def _cannot_run(self, term: Term) -> None:
        super()._cannot_run(term)
        if self.broken and (was := self.hinted(term.node)):
            self.broken = None
            self._accept_as_wrong((Ref(term.node.id), was))
