"""How nested graphs were entered, and what buffers held, in one run of a graph.

Triage runs nodes alone, again and out of turn. A load would then see other contents each time, and a
subgraph's body would have no call. So one run in the true order is recorded first.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from compiler_core.execute.buffers import Buffers
from compiler_core.execute.step_interpreters import Descs, StepInterpreter
from compiler_core.ir import Graph, Node
from compiler_core.ir.calls import current_prefix, under_prefix
from compiler_core.ir.handles import CALL_SUBGRAPH, SUBGRAPH, is_handle
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError

from ..findings import Origin, TriageFindings
from ..report import Kind
from .terms import Term
from .values import Run, TriageContext, Values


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

    def visits(
        self, holder: Term, arguments: list[Value], name: str, findings: TriageFindings
    ) -> Iterator[tuple[Entry, TriageFindings]]:
        """Runs of a nested graph to check, each with where its findings go.

        One that these inputs never enter is entered anyway. It may not be made for such values, so
        nothing counts there but a wrong rewrite.
        """
        node, origin = holder.node, holder.origin
        entries = self._reaching(node, holder.descs, arguments, node.attrs[name])
        forced = None if entries else _forced(node, arguments)
        inner = findings if entries else findings.apart()
        for entry in entries or filter(None, [forced]):
            with under_prefix(entry.prefix):
                yield entry, inner
        if entries:
            return
        if inner.culprit and inner.culprit.kind is Kind.WRONG_REWRITE:
            findings.adopt(inner, f"the {name} does not run on these inputs, and was checked on its own")
        elif inner.culprit or inner.unchecked or not forced:
            findings.skip(origin, f"the {name} was changed, but does not run on these inputs", [node])
        findings.hidden = findings.hidden or inner.hidden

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

    def _reaching(self, holder: Node, descs: Descs, arguments: list[Value], body: Graph) -> list[Entry]:
        """A body's 1st, 2nd, 4th, 8th… run, and its last. A subgraph's first and last for each prefix."""
        if holder.op == SUBGRAPH:
            return [entry for entries in self._calls.get(holder.name, {}).values() for entry in entries]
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

        context = self.context
        buffers = dict(context.buffers_before.get(holder.id, {}))
        Recorder(context.registry, context.seed, context.cancel, buffers=buffers).run_node(
            holder, descs, arguments
        )
        return list(samples.values())


def _forced(holder: Node, arguments: list[Value]) -> Entry | None:
    """A branch takes what is captured. A loop's first trip takes what is carried too."""
    if holder.op == "If":
        return Entry(arguments[1:], current_prefix())
    first_trip = [np.array(0, np.int64), np.array(True), *arguments[2:]]
    return Entry(first_trip, current_prefix()) if holder.op == "Loop" else None
