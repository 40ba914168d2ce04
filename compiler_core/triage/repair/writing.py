"""A hybrid as a graph of its own: only what its outputs need, with a Cast wherever two types meet."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

from compiler_core.ir import Graph, Node, Ref, TensorDesc, Weight
from compiler_core.ir.names import Names
from compiler_core.metadef.validation import validate_graph

from ..localise.alignment import Region
from ..regions.terms import Term, TermOutput, upstream
from .hybrids import Hybrids


def graph_of(hybrids: Hybrids, regions: Collection[Region]) -> Graph:
    """Its inputs and outputs are those of the later graph's own file."""
    return _Writer(hybrids).write(hybrids.results(regions, tidy=True))


class _Writer:
    def __init__(self, hybrids: Hybrids) -> None:
        self._hybrids, self._graph, self._own = hybrids, hybrids.graph, hybrids.survey.step.names or {}
        ids = (x.id for graph in (self._graph, hybrids.survey.before.graph) for x in graph.walk())
        self._ids, self._names = count(1 + max(ids)), Names()
        self._nodes: list[Node] = []
        self._refs: dict[TermOutput | Weight, Ref] = {}
        self._casts: dict[tuple[Ref, object], Ref] = {}

    def write(self, results: list[TermOutput]) -> Graph:
        inputs = {term.node.id: term for term in self._hybrids.inputs}
        for term in (inputs[id] for id in self._in_file_order(inputs)):
            name = self._own[Ref(term.node.id)]
            self._add(replace(term.node.with_attrs(name=name), tensor_names=(name,)), term)
        ends = [node.id for node in self._nodes]
        for term in upstream(results):
            reads = tuple(x and self._read(x, desc) for x, desc in zip(term.inputs, term.descs, strict=True))
            self._add(replace(term.node, inputs=reads, declared=()), term)
        by_id, outputs = dict(zip(self._graph.outputs, results, strict=True)), []
        for node in map(self._graph.__getitem__, self._in_file_order(by_id)):
            desc = self._graph.input_descs(node)[0]
            named = node.with_attrs(name=self._own[Ref(node.id)])
            declared = tuple(x and desc and replace(x, dtype=desc.dtype) for x in node.declared)
            outputs.append(
                self._add(replace(named, inputs=(self._read(by_id[node.id], desc),), declared=declared))
            )
        graph = Graph(self._graph.name, {node.id: node for node in self._nodes}, tuple(ends), tuple(outputs))
        return validate_graph(graph, self._hybrids.context.registry)[0]

    def _in_file_order(self, ids: Collection[int]) -> list[int]:
        return [ref.node for ref in self._own if ref.node in ids]

    def _read(self, tensor: TermOutput, wanted: TensorDesc | None) -> Ref:
        key = tensor.term.node.weight if tensor.is_constant else tensor
        if key not in self._refs:
            self._refs[key] = Ref(self._add(tensor.term.node))
        ref, have = self._refs[key], tensor.desc
        if not have or not wanted or have.dtype is wanted.dtype:
            return ref
        if (ref, wanted.dtype) not in self._casts:
            name = f"{tensor.name}_{wanted.dtype}"
            cast = Node(0, name, "Cast", (ref,), {"to": wanted.dtype.code}, (name,))
            self._casts[ref, wanted.dtype] = Ref(self._add(cast))
        return self._casts[ref, wanted.dtype]

    def _add(self, node: Node, term: Term | None = None) -> int:
        id = next(self._ids)
        self._nodes.append(replace(node, id=id, name=self._names.take(node.name), outputs=None, after=()))
        self._refs |= {x: Ref(id, x.output) for x in term.tensors.values()} if term else {}
        return id
