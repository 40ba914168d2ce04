"""How nested graphs were entered, and what buffers held, in one run of a graph.

Triage runs nodes alone, again and out of turn. A load would then see other contents each time, and a
subgraph's body would have no call. So one run in the true order is recorded first.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from compiler_core.execute.buffers import Buffers
from compiler_core.execute.step_interpreters import Descs, StepInterpreter, restored
from compiler_core.ir import INPUT, Graph, Node
from compiler_core.ir.calls import current_prefix, under_prefix
from compiler_core.ir.handles import CALL_SUBGRAPH, SUBGRAPH, is_handle
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError

from ..findings import Origin
from ..report import Kind
from .judge import Judge
from .terms import Term, TermOutput, upstream
from .values import Run, TriageContext, Values

SMALL_BODY = 64  # nodes; a larger one is not checked on every probe


@dataclass(frozen=True)
class Entry:
    """One run of a graph."""

    inputs: Sequence[Value]
    prefix: str | None = None
    buffers: Buffers = field(default_factory=dict)


class Recording:
    """`context` makes interpreters that give each node the buffers it had in this run."""

    def __init__(
        self,
        context: TriageContext,
        graph: Graph,
        origin: Origin,
        entry: Entry,
        observer: Callable[[Term, list[Value]], None] | None = None,
    ) -> None:
        self.context = context
        self._calls: dict[str, dict[str | None, list[Entry]]] = {}  # by subgraph and prefix: first and last
        if any(is_handle(desc) for node in graph.walk() for desc in node.outputs or ()):
            self.context = replace(context, buffers_before=self._record(graph, entry))
        self.run = Run.of(graph, origin, entry.inputs, Values(self.context.interpreter, observer))

    def compute_all(self) -> None:
        for tensor in self.run.tensors.values():
            self.run.values.has(tensor)

    def visits(self, holder: Term, name: str, judge: Judge) -> Iterator[tuple[Entry, Judge]]:
        """Runs of a nested graph to check, each with its judge: the real ones, and those of probes.

        One that none of them enters is entered anyway. In a made-up run, only a wrong rewrite counts.
        """
        node, body, values = holder.node, holder.node.attrs[name], self.run.values
        arguments, findings, made_up = values.arguments(holder), judge.findings, judge.findings.apart()
        real = self._reaching(holder, arguments, body, self.context)
        probed = self._probed(holder, body, judge) if len(body.nodes) <= SMALL_BODY or not real else []
        forced = [] if real or probed else _forced(node, arguments)
        for entry in (*real, *probed, *forced):
            is_real = any(entry is each for each in real)
            with under_prefix(entry.prefix):
                yield entry, judge.nested(findings if is_real else made_up, not is_real)
        found = made_up if made_up.culprit else made_up.hidden
        is_wrong = found and found.culprit and found.culprit.kind is Kind.WRONG_REWRITE
        if found and is_wrong and (probed or _is_unguarded(holder)):
            findings.adopt(found, f"these inputs do not show this in the {name}, which was given others too")
        elif not real and (found or made_up.unchecked or not (probed or forced)):
            findings.skip(holder.origin, f"the {name} was changed, but does not run on these inputs", [node])

    def _probed(self, holder: Term, body: Graph, judge: Judge) -> list[Entry]:
        entries: list[Entry] = []
        for probe in judge.probes_of(holder, self.run.values.read) if holder.node.op != SUBGRAPH else ():
            with suppress(PasslensError):
                given = zip(holder.inputs, holder.descs, strict=True)
                arguments = [x and restored(probe.read(x), x.desc, desc) for x, desc in given]
                entries += self._reaching(holder, arguments, body, probe.context)[-1:]
            if entries and len(body.nodes) > SMALL_BODY:
                break
        return entries

    def _record(self, graph: Graph, entry: Entry) -> dict[int, Buffers]:
        before: dict[int, Buffers] = {}
        calls = self._calls

        class Recorder(StepInterpreter):
            def run_node(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
                if node.bodies or any(map(is_handle, descs)):
                    before.setdefault(node.id, dict(self.buffers))
                if node.op == CALL_SUBGRAPH:
                    subgraph, *arguments = inputs
                    prefix = (current_prefix() or "") + node.attrs.get("prefix", "")
                    entries = calls.setdefault(subgraph.name, {}).setdefault(prefix, [])
                    entries[1:] = [Entry([*arguments, *subgraph.captures], prefix, dict(self.buffers))]
                return super().run_node(node, descs, inputs)

        context = self.context
        with suppress(PasslensError):  # the sweep meets the same failure, and reports it
            Recorder(context.registry, context.seed, context.cancel, buffers=dict(entry.buffers)).run(
                graph, entry.inputs
            )
        return before

    def _reaching(
        self, holder: Term, arguments: list[Value], body: Graph, context: TriageContext
    ) -> list[Entry]:
        """A body's 1st, 2nd, 4th, 8th… run, and its last. A subgraph's first and last for each prefix."""
        node = holder.node
        if node.op == SUBGRAPH:
            return [entry for entries in self._calls.get(node.name, {}).values() for entry in entries]
        samples: dict[int, Entry] = {}

        class Recorder(StepInterpreter):
            runs = 0

            def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
                if graph is body:
                    if self.runs.bit_count() > 1:
                        del samples[self.runs]
                    self.runs += 1
                    samples[self.runs] = Entry(list(inputs), current_prefix(), dict(self.buffers))
                return super().run(graph, inputs)

        buffers = dict(context.buffers_before.get(node.id, {}))
        Recorder(context.registry, context.seed, context.cancel, buffers=buffers).run_node(
            node, holder.descs, arguments
        )
        return list(samples.values())


def _forced(holder: Node, arguments: list[Value]) -> list[Entry]:
    """A branch takes what is captured. A loop's first trip takes what is carried too."""
    inputs = {"If": arguments[1:], "Loop": [np.array(0, np.int64), np.array(True), *arguments[2:]]}
    return [Entry(inputs[holder.op], current_prefix())] if holder.op in inputs else []


def _is_unguarded(holder: Term) -> bool:
    """Whether its condition says nothing about what the body reads, so that the body must take anything."""
    own = holder.inputs[: 1 if holder.node.op == "If" else 2]

    def sources(tensors: Iterable[TermOutput | None]) -> set[TermOutput]:
        given = list(filter(None, tensors))
        return {
            x
            for x in (*given, *(x for term in upstream(given) for x in term.reads))
            if x.term.node.op == INPUT
        }

    return sources(own).isdisjoint(sources(holder.inputs[len(own) :]))
