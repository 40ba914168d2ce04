"""A model that is ONNX but no graph: a tensor has two definitions or none, or the nodes form a cycle.

It cannot be imported, and so cannot be matched with the step before it. Its names still tell which of that
step's nodes were being rewritten: the one that made a tensor that is now missing, or those that are wired
anew around the fault.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from onnx import ModelProto

from ..ir import Graph, Node, Ref
from ..metadef import Code, Diagnostic
from ..onnx.wiring import read_names, walk
from ..support.errors import MalformedModelError

HINT = "The step shows the graph as it was before."
MOST_NAMED = 12


class Wiring(NamedTuple):
    """Of one node, whose attributes may be too large to keep."""

    name: str
    op: str
    inputs: frozenset[str]
    outputs: frozenset[str]  # with those of its nested graphs' nodes


@dataclass(frozen=True)
class MalformedModel:
    message: str
    names: frozenset[str]  # of the tensors or nodes at fault
    nodes: tuple[Wiring, ...]

    @staticmethod
    def of(model: ModelProto, error: MalformedModelError, lead: str) -> MalformedModel:
        nodes = tuple(
            Wiring(
                node.name,
                node.op_type,
                frozenset(read_names(node)),
                frozenset(name for each in walk([node]) for name in each.output if name),
            )
            for node in model.graph.node
        )
        return MalformedModel(f"{lead}: {error}", frozenset(filter(None, error.names)), nodes)

    def diagnostics(self, before: Graph, names: Mapping[Ref, str]) -> list[Diagnostic]:
        """One at each suspect in the step before, whose file has these `names` for its tensors."""
        suspects: list[str | None] = [node.name for node in self._suspects(before, names)[:MOST_NAMED]]
        return [
            Diagnostic(Code.MALFORMED_MODEL, self.message, name, hint=HINT) for name in suspects or [None]
        ]

    def _suspects(self, before: Graph, names: Mapping[Ref, str]) -> list[Node]:
        makers = {name: before[ref.node] for ref, name in names.items() if before[ref.node].is_operator}
        lost = self.names.difference(name for node in self.nodes for name in node.outputs)
        if removed := [makers[name] for name in sorted(lost) if name in makers]:
            return removed
        by_name = {node.name: node for node in before.operators}
        still_there = {node.name for node in self.nodes}
        absorbed = {name: node for name, node in makers.items() if node.name not in still_there}
        for ring in self._rings():
            pairs = [(old, new) for new in ring for old in _counterparts(new, by_name, absorbed)]
            rewired = [old for old, new in pairs if _is_rewired(old, new, names)]
            if found := {node.id for node in rewired or [old for old, _ in pairs]}:
                return [node for node in before if node.id in found]
        return []

    def _rings(self) -> Iterator[list[Wiring]]:
        """The nodes at the fault, then with their neighbours too, and so on: the nearest may all be new."""
        reached: frozenset[str] = frozenset()
        wider = self.names
        while wider != reached:
            reached = wider
            ring = [x for x in self.nodes if x.name in self.names or reached & (x.inputs | x.outputs)]
            yield ring
            wider = reached.union(*(node.inputs | node.outputs for node in ring))


def _counterparts(new: Wiring, by_name: Mapping[str, Node], absorbed: Mapping[str, Node]) -> list[Node]:
    """A fused node often has the name of one node, and the result of another that is gone."""
    return list(filter(None, [by_name.get(new.name), *map(absorbed.get, new.outputs)]))


def _is_rewired(old: Node, new: Wiring, names: Mapping[Ref, str]) -> bool:
    """Constants are not among the `names`, so of those only their number is compared."""
    inputs = set(filter(None, old.inputs))
    outputs = (Ref(old.id, index) for index in range(len(old.tensor_names)))
    return not (
        old.op.rpartition(".")[2] == new.op
        and (bool(old.bodies) or len(inputs) == len(new.inputs))
        and new.inputs.issuperset(names[ref] for ref in inputs if ref in names)
        and new.outputs.issuperset(names[ref] for ref in outputs if ref in names)
    )
