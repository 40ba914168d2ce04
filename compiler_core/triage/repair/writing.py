"""A hybrid as a graph of its own: only what its outputs need, with a Cast wherever two types meet."""

from collections.abc import Collection
from dataclasses import replace
from itertools import count

from compiler_core.ir import CONSTANT, INPUT, Graph, Node, Ref, TensorDesc, Weight
from compiler_core.ir.names import Names
from compiler_core.metadef.validation import validate_graph

from ..localise.counterparts import CONVERSIONS
from ..localise.outcomes import Region
from ..regions.terms import Term, TermOutput, upstream
from .hybrids import Hybrids


def graph_of(hybrids: Hybrids, regions: Collection[Region]) -> Graph:
    """Its inputs and outputs are those of the later graph's own file, and any that this has lost."""
    return _Writer(hybrids).write(hybrids.results(regions, tidy=True))


class _Writer:
    def __init__(self, hybrids: Hybrids) -> None:
        self._hybrids, self._graph, self._own = hybrids, hybrids.graph, hybrids.survey.step.names or {}
        ids = (x.id for graph in (self._graph, hybrids.survey.before.graph) for x in graph.walk())
        self._ids, self._names = count(1 + max(ids)), Names()
        self._places = {ref.node: place for place, ref in enumerate(self._own)}  # in the file
        opsets = (node.opset for node in self._graph.operators if "." not in node.op)
        self._opset = max(filter(None, opsets), default=None)
        self._nodes: list[Node] = []
        self._refs: dict[TermOutput | Weight, Ref] = {}
        self._casts: dict[tuple[Ref, object], Ref] = {}

    def write(self, results: list[TermOutput]) -> Graph:
        for term in sorted(self._hybrids.inputs, key=lambda each: self._place(each.node)):
            if name := self._own.get(Ref(term.node.id)):
                self._add(replace(term.node.with_attrs(name=name), tensor_names=(name,)), term)
        for term in upstream(results):
            reads = tuple(x and self._read(x, desc) for x, desc in zip(term.inputs, term.descs, strict=True))
            self._add(replace(term.node, inputs=reads, declared=()), term)
        ends = sorted(zip(self._hybrids.output_nodes, results, strict=True), key=lambda x: self._place(x[0]))
        outputs = tuple(self._output(*each) for each in ends)
        inputs = tuple(node.id for node in self._nodes if node.op == INPUT)
        nodes = {node.id: node for node in self._nodes}
        graph = Graph(self._graph.name, nodes, inputs, outputs, self._graph.metadata)
        return validate_graph(graph, self._hybrids.context.registry)[0]

    def _place(self, node: Node) -> int:
        return self._places.get(node.id, len(self._places))

    def _output(self, node: Node, result: TermOutput) -> int:
        desc = self._hybrids.promised(node)
        named = node.with_attrs(name=self._own.get(Ref(node.id), node.attrs["name"]))
        declared = tuple(x and desc and replace(x, dtype=desc.dtype) for x in node.declared)
        return self._add(replace(named, inputs=(self._read(result, desc),), declared=declared))

    def _read(self, tensor: TermOutput, wanted: TensorDesc | None) -> Ref:
        key = tensor.term.node.weight if tensor.is_constant else tensor
        if key not in self._refs:
            self._refs[key] = Ref(self._add(_renamed(_without_default(tensor.term.node))))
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
        if (
            node.opset is None and node.op in CONVERSIONS
        ):  # one of ours, which must not raise the file's opset
            node = replace(node, opset=self._opset)
        self._nodes.append(replace(node, id=id, name=self._names.take(node.name), outputs=None, after=()))
        self._refs |= {x: Ref(id, x.output) for x in term.tensors.values()} if term else {}
        return id


def _without_default(node: Node) -> Node:
    """A converter may have made a weight of an input with a default. Its callers do not give that."""
    is_optional = node.op == INPUT and "default" in node.attrs
    return replace(node, op=CONSTANT, attrs={"value": node.attrs["default"]}) if is_optional else node


def _renamed(node: Node) -> Node:
    """ONNX Runtime's MatMulAddFusion made these names. It cannot load a model in which it makes one again."""
    is_taken = node.op == CONSTANT and node.tensor_names[0].startswith("gemm_")
    return replace(node, tensor_names=(f"kept_{node.tensor_names[0]}",)) if is_taken else node
