"""Follows a recording's FX graphs from change to change, as one graph of ours with stable ids.

FX keeps a node's name for as long as it lives, so no matching is needed. Only AOTAutograd makes a wholly
new graph, and there each node says which one it was traced from.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Dim, DType, Graph, Node, Ref, TensorDesc
from compiler_core.ir.dims import Sym
from compiler_core.ir.names import Names

from ..opaque_ops import AbsentWeight
from .recording import Change, NodeRecord, Recording
from .worker import NESTED

NO_TENSOR = TensorDesc(DType.INT64, None)  # a size, a nested graph or nothing at all
DTYPES = {str(dtype.numpy): dtype for dtype in DType}

Place = tuple[int, str]  # a graph's number, and its part


@dataclass
class FxGraph:
    """Both tables are by FX's names. Each output has one too."""

    records: dict[str, NodeRecord] = field(default_factory=dict)
    nodes: dict[str, Node] = field(default_factory=dict)


class GraphFollower:
    def __init__(self, recording: Recording) -> None:
        self.recording, self.ids = recording, itertools.count()
        self.names = Names(each.name for each in recording.nodes)
        self.graphs: dict[Place, FxGraph] = {}
        self._sources: dict[str, Node] = {}  # the operators of Dynamo's graphs, by our names
        self._modules: dict[str, Sequence[str]] = {}  # that each of those is in
        self._joint = FxGraph()  # what the forward graph has left of it

    def whole(self) -> Graph:
        """All the graphs, side by side."""
        nodes = {node.id: node for graph in self.graphs.values() for node in graph.nodes.values()}
        inputs, outputs = (tuple(id for id, x in nodes.items() if x.op == op) for op in (INPUT, OUTPUT))
        return Graph("torch.compile", nodes, inputs, outputs)

    def apply(self, change: Change) -> None:
        records = _with_outputs_apart(self.recording.nodes[index] for index in change.nodes)
        old = self._before(change, records)
        heirs = _traced_heirs(old, records) if change.phase == "decomposition" else _heirs(old, records)
        origins = self._origins(change, old, records, heirs)
        new = FxGraph(records)
        for name, record in records.items():
            was = old.nodes[heirs[name]] if name in heirs else None
            is_same = old.records.get(name) is record and change.phase != "partition"
            new.nodes[name] = was if was and is_same else self._node(record, was, origins[name], new, change)
        self.graphs[change.graph, change.part] = new
        if change.phase == "import":
            self._sources |= {node.name: node for node in new.nodes.values() if node.is_operator}

    def _before(self, change: Change, records: Mapping[str, NodeRecord]) -> FxGraph:
        if change.phase != "partition":
            return self.graphs.get((change.graph, change.part), FxGraph())
        if change.part == "backward":
            return self._joint
        joint = self.graphs.pop((change.graph, ""))
        # A node that both halves compute goes on in the forward one. The other is a copy of it.
        left = {
            name: replace(node, id=next(self.ids), name=self.names.take(node.name))
            if name in records
            else node
            for name, node in joint.nodes.items()
            if node.is_operator or (node.op == INPUT and name not in records)
        }
        self._joint = FxGraph({name: joint.records[name] for name in left}, left)
        return joint

    def _origins(
        self, change: Change, old: FxGraph, records: Mapping[str, NodeRecord], heirs: Mapping[str, str]
    ) -> dict[str, tuple[str, ...]]:
        """A pattern's new nodes stand for all that it removed; a pass's, for the one that they lead to."""
        if change.phase in ("import", "decomposition"):
            sources = {name: old.nodes.get(each.source or "") for name, each in records.items()}
            return {name: source.origins if source else () for name, source in sources.items()}
        rule = self.recording.rules.get(change.rule or "")
        gone = [x for name, x in old.nodes.items() if name not in records and x.is_operator]
        matched = _union(x.origins for x in gone) if rule and rule.kind == "pattern" else ()
        origins: dict[str, tuple[str, ...]] = defaultdict(tuple)
        for name, record in reversed(list(records.items())):
            inherited = old.nodes[heirs[name]].origins if name in heirs else origins[name]
            origins[name] = inherited if name in old.nodes else matched or inherited
            for each in (each for each in record.inputs if each not in old.nodes):
                origins[each] = origins[each] or origins[name]
        return origins

    def _node(
        self, record: NodeRecord, was: Node | None, origins: tuple[str, ...], new: FxGraph, change: Change
    ) -> Node:
        if was and was.op == CONSTANT:
            return was
        keeps_name = was and (not record.is_operator or was.tensor_names[:1] == (record.name,))
        name = was.name if was and keeps_name else self.names.take(record.label or record.name, owned=True)
        node = _plain_node(record, was.id if was else next(self.ids), name, new)
        where = (f"graph {change.graph + 1}",) * (len(self.recording.breaks) > 1)
        where += (change.part,) * bool(change.part) + tuple(record.name.split(NESTED)[:-1])
        if not record.is_operator:
            node = replace(node, origins=(name,), scope=where if node.op != CONSTANT else ())
            return was if was == node else node
        if change.phase == "import":
            self._modules[name] = record.scope
            return replace(node, origins=(name,), scope=(*where, *record.scope), line=record.line)
        source = self._sources[origins[-1]] if origins and origins[-1] in self._sources else None
        scope = self._modules[source.name] if source else ()
        origins = tuple(each for each in origins if each in self._sources)
        return replace(node, origins=origins, scope=(*where, *scope), line=source.line if source else "")


def _with_outputs_apart(records: Iterable[NodeRecord]) -> dict[str, NodeRecord]:
    """FX has one output node, and we have one for each tensor. No name in FX holds a colon."""
    found = {}
    for record in records:
        if record.kind != "output":
            found[record.name] = record
        for index, name in enumerate(record.inputs if record.kind == "output" else ()):
            found[f"output:{index}"] = replace(record, name=f"output:{index}", inputs=[name], label="output")
    return found


def _heirs(old: FxGraph, records: Mapping[str, NodeRecord]) -> dict[str, str]:
    """The old node whose id each new one has: itself, or the one whose readers it has taken over."""
    heirs = {
        name: name for name, x in records.items() if name in old.records and old.records[name].kind == x.kind
    }
    taken: set[str] = set()
    for name in list(heirs):
        before, after = old.records[name].inputs, records[name].inputs
        for was, now in zip(before, after, strict=True) if len(before) == len(after) else ():
            is_free = was not in records and was not in taken and now not in heirs and was in old.records
            if is_free and old.records[was].is_operator and records[now].is_operator:
                heirs[now] = was
                taken.add(was)
    return heirs


def _traced_heirs(old: FxGraph, records: Mapping[str, NodeRecord]) -> dict[str, str]:
    """An op's result is that of the last node of its shape that was traced from it."""
    heirs = {name: name for name, x in records.items() if x.kind == "output" and name in old.records}
    inputs = ([x for x in each.values() if x.kind == "placeholder"] for each in (old.records, records))
    for was, now in itertools.takewhile(lambda pair: _are_alike(*pair), zip(*inputs, strict=False)):
        heirs[now.name] = was.name
    last = {
        x.source: name
        for name, x in records.items()
        if x.is_operator and not x.is_gradient and x.source in old.records
        if old.records[x.source].is_operator and _are_alike(old.records[x.source], x)
    }
    return heirs | {name: source for source, name in last.items() if source}


def _are_alike(a: NodeRecord, b: NodeRecord) -> bool:
    return [x and x["shape"] for x in a.results] == [x and x["shape"] for x in b.results]


def _union(groups: Iterable[Sequence[str]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))


def _plain_node(record: NodeRecord, id: int, name: str, graph: FxGraph) -> Node:
    descs = tuple(map(_desc, record.results)) or (NO_TENSOR,)
    inputs = tuple(Ref(graph.nodes[each].id) for each in record.inputs)
    if record.kind == "output":
        return Node(id, name, OUTPUT, inputs, {"name": name}, outputs=())
    if (record.is_weight or record.kind == "get_attr") and descs[0].is_static:
        weight = AbsentWeight(descs[0], "its values stay in torch")
        return Node(id, name, CONSTANT, (), {"value": weight}, (name,), descs[:1])
    if record.kind == "placeholder":
        return Node(id, name, INPUT, (), {"name": name, "desc": descs[0]}, (name,), descs[:1])
    index = record.attrs.get("arg1") if record.op == "getitem" and inputs else None
    if isinstance(index, int) and 0 < index < len(graph.nodes[record.inputs[0]].tensor_names):
        inputs = (Ref(inputs[0].node, index),)
    tensors = (record.name, *(f"{record.name}[{i}]" for i in range(1, len(descs))))
    op = record.op if "." in record.op else f"torch.{record.op}"
    return Node(id, name, op, inputs, dict(record.attrs), tensors, descs)


def _desc(result: Mapping[str, Any] | None) -> TensorDesc:
    if result is None or result["dtype"] not in DTYPES:
        return NO_TENSOR
    shape, strides = (tuple(map(_size, result[each])) for each in ("shape", "strides"))
    return TensorDesc(DTYPES[result["dtype"]], shape, strides=strides, device=str(result["device"]))


def _size(size: int | str) -> Dim:
    return size if isinstance(size, int) else Sym.named(str(size))
