"""How nested graphs were entered, and what buffers held, in one run of a graph.

Triage runs nodes alone, again and out of turn. A load would then see other contents each time, and a
subgraph's body would have no call. So one run in the true order is recorded first.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..execute.buffers import Buffers
from ..execute.step_interpreters import Descs, StepInterpreter
from ..ir import Graph, Node
from ..ir.calls import current_prefix
from ..ir.handles import CALL_SUBGRAPH, SUBGRAPH, is_handle
from ..metadef import Value
from ..support.errors import PasslensError
from .comparator import TriageContext


@dataclass(frozen=True)
class Entry:
    """One run of a graph."""

    inputs: Sequence[Value]
    prefix: str | None
    buffers: Buffers


class Recording:
    """`context` makes interpreters that give each node the buffers it had in this run."""

    def __init__(self, context: TriageContext, graph: Graph, entry: Entry) -> None:
        self.context = context
        self._calls: dict[str, dict[str | None, list[Entry]]] = {}  # by subgraph and prefix: first and last
        if any(is_handle(desc) for node in graph.walk() for desc in node.outputs or ()):
            self.context = replace(context, buffers_before=self._record(graph, entry))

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

    def reaching(self, holder: Node, descs: Descs, arguments: list[Value], body: Graph) -> list[Entry]:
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
