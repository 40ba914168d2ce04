"""Builds a graph from a dump's records. Nothing is inferred: each descriptor is the one in the file."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Placement, Ref
from compiler_core.ir.graph import CycleError, in_order
from compiler_core.ir.names import Names

from .conversions import explain_conversions
from .edges import disagreement
from .kernels import fuse_kernels
from .names import INSERTED
from .ops import DOMAIN, INSERTED_NOTE
from .records import OFFSETS, SIZES, WORKSPACES, GraphRecord, OpRecord
from .tensors import UNKNOWN_RANK, DumpedWeight, desc_text, describe

ORIGINS = "_datadump_original_op_names"
INPUTS = ("Data", "RefData", "AippData", "PlaceHolder")  # the last is an input of a partition
OUTPUTS = ("NetOutput", "End")
WEIGHTS = ("Const", "Constant")
BACK_EDGES = ("NextIteration", "RefNextIteration")  # TensorFlow's loops really are cycles
SYNCHRONISERS = ("Send", "Recv", "StreamActive", "AtomicAddrClean", "MemSet")  # no source has these
# A graph with one of these gets its memory at run time, so its offsets mean nothing.
DYNAMIC = ("_dynamic_shape_partitioned", "_memory_discontiguous_allocation", "_graph_unknown_flag")
DEEPEST = 50
UNDESCRIBED = describe("DT_UNDEFINED", [UNKNOWN_RANK], "ND")  # at one dump level, GE writes only the edges


def build_graph(records: list[GraphRecord], types: Mapping[str, str] = {}) -> Graph:
    """`types` are the ops of the nodes that earlier stages or the source have had, by name."""
    return _Builder(records, types).main()


class _Builder:
    def __init__(self, records: list[GraphRecord], types: Mapping[str, str]) -> None:
        self.records, self.types = records, types
        self.unclaimed = {index: record for index, record in enumerate(records) if index}
        self.by_name = {record.name: index for index, record in self.unclaimed.items()}
        ops = [op for record in records for op in record.ops]
        self.ids = itertools.count()
        self.names = Names(op.name for op in ops)
        for op in ops:
            op.unique_name = self.names.take(op.name, owned=True)
        # Stream 0 is also what a file says before GE has assigned any.
        self.has_streams = any(op.stream > 0 or OFFSETS in op.attrs for op in ops)

    def main(self) -> Graph:
        """`ge_onnx` does not say which op owns a subgraph, so there each subgraph stands by itself."""
        graph = self._graph(self.records[0], 0)
        nodes = dict(graph.nodes)
        while self.unclaimed:
            record = self.unclaimed.pop(next(iter(self.unclaimed)))
            name, body = self.names.take(record.name or "subgraph"), self._graph(record, 1)
            id = next(self.ids)
            nodes[id] = Node(
                id, name, f"{DOMAIN}subgraph", attrs={"graph": body}, outputs=(), origins=(name,)
            )
        return replace(graph, nodes=nodes)

    def _graph(self, record: GraphRecord, depth: int) -> Graph:
        if depth > DEEPEST:
            raise record.source.error(f"subgraphs are nested more than {DEEPEST} deep")
        ops = _by_name(record)
        _forget_unplanned_offsets(record)
        ids = {name: next(self.ids) for name in ops}
        counts = _output_counts(record, ops)
        controlled = {name for op in record.ops if op.after for name in (op.name, *op.after)}
        nodes: dict[int, Node] = {}
        for op in record.ops:
            node = self._node(op, ops, ids, counts[op.name], depth)
            nodes |= {each.id: each for each in self._boundary(node, op, op.name in controlled)}
        if not any(node.op == OUTPUT for node in nodes.values()):
            for name, index in record.outputs:
                if index < counts.get(name, 0):
                    output = self._output(f"{name}:{index}", Ref(ids[name], index))
                    nodes[output.id] = output
        try:
            nodes = in_order(nodes)
        except CycleError as error:
            names = [name for name, id in ids.items() if id in set(error.cycle[:8])]
            raise ops[names[0]].source.error(f"the ops {', '.join(names)} are part of a cycle") from None
        inputs = sorted((node for node in nodes.values() if node.op == INPUT), key=_input_position)
        outputs = sorted(id for id, node in nodes.items() if node.op == OUTPUT)
        graph = Graph(record.name, nodes, tuple(node.id for node in inputs), tuple(outputs))
        return explain_conversions(fuse_kernels(graph, self.ids, self.names, self.types))

    def _node(
        self, op: OpRecord, ops: dict[str, OpRecord], ids: dict[str, int], count: int, depth: int
    ) -> Node:
        attrs: dict[str, Any] = {key: value for key, value in op.attrs.items() if key != ORIGINS}
        inputs: list[Ref | None] = []
        for port, tensor in enumerate(op.inputs):
            if tensor and ops[tensor[0]].type in BACK_EDGES:
                attrs[f"back edge to input {port}"], tensor = tensor[0], None
            inputs.append(tensor and Ref(ids[tensor[0]], tensor[1]))
            given = ops[tensor[0]].output_descs.get(tensor[1]) if tensor else None
            if given and port in op.input_descs and disagreement(given, op.input_descs[port]):
                attrs[f"input_desc:{port}"] = desc_text(op.input_descs[port])
        for subgraph in op.subgraphs:
            if record := self.unclaimed.pop(self.by_name.get(subgraph, 0), None):
                attrs[subgraph] = self._graph(record, depth + 1)
        name = op.unique_name
        origins = _origins(op)
        return Node(
            ids[op.name],
            name,
            DOMAIN + op.type,
            tuple(inputs),
            attrs,
            tuple(f"{name}:{index}" for index in range(count)),
            tuple(op.output_descs.get(index, UNDESCRIBED) for index in range(count)),
            after=tuple(dict.fromkeys(ids[each] for each in op.after if ops[each].type not in BACK_EDGES)),
            origins=origins,
            scope=tuple(filter(None, name.split("/")[:-1])),
            placement=Placement("device", stream=op.stream) if self.has_streams and op.stream >= 0 else None,
            note="" if origins else INSERTED_NOTE,
        )

    def _boundary(self, node: Node, op: OpRecord, has_control: bool) -> Iterator[Node]:
        """Data, Const and NetOutput become our Input, Constant and Outputs; any other op stays as it is.

        So does a Const with a control edge, which would vanish with it, as Constants are not drawn.
        """
        is_source = not any(node.inputs) and len(node.tensor_names) == 1
        desc = op.output_descs.get(0) or op.weight[0]
        stands_for = op.attrs.get("parentOpType") if op.type == "PlaceHolder" else op.type
        is_weight = stands_for in WEIGHTS and is_source and not has_control
        if op.type in (*INPUTS, *WEIGHTS, *OUTPUTS):
            node = replace(node, origins=node.origins or (node.name,), note="")
        if is_weight and desc and desc.is_static:
            weight = DumpedWeight(desc, op.weight[1])
            yield replace(
                node, op=CONSTANT, inputs=(), attrs={"value": weight}, outputs=(weight.desc,), placement=None
            )
        elif op.type in INPUTS and is_source:
            attrs = {**node.attrs, "name": node.name, "desc": node.desc()}
            yield replace(node, op=INPUT, inputs=(), attrs=attrs, placement=None)
        elif op.type in OUTPUTS and any(node.inputs) and not node.tensor_names:
            (_, first), *others = [(port, ref) for port, ref in enumerate(node.inputs) if ref]
            attrs = {"name": node.name}
            yield replace(node, op=OUTPUT, inputs=(first,), attrs=attrs, placement=None)
            yield from (self._output(f"{node.name}:{port}", ref) for port, ref in others)
        else:
            yield node

    def _output(self, name: str, ref: Ref) -> Node:
        name = self.names.take(name)
        return Node(next(self.ids), name, OUTPUT, (ref,), {"name": name}, outputs=(), origins=(name,))


def _origins(op: OpRecord) -> tuple[str, ...]:
    """An op of the source has no list of origins, and one that GE inserted has an empty one."""
    listed = op.attrs.get(ORIGINS, ())
    names = tuple(dict.fromkeys(str(x) for x in (listed if isinstance(listed, tuple) else (listed,)) if x))
    is_inserted = ORIGINS in op.attrs or op.type in SYNCHRONISERS or INSERTED.match(op.name)
    return names or (() if is_inserted else (op.unique_name,))


def _forget_unplanned_offsets(record: GraphRecord) -> None:
    is_dynamic = any(record.attrs.get(name) for name in DYNAMIC)
    if is_dynamic or any(op.attrs.get("OwnerGraphIsUnknown") for op in record.ops):
        for op in record.ops:
            op.attrs = {name: x for name, x in op.attrs.items() if name not in (SIZES, WORKSPACES)}


def _by_name(record: GraphRecord) -> dict[str, OpRecord]:
    ops: dict[str, OpRecord] = {}
    for op in record.ops:
        if ops.setdefault(op.name, op) is not op:
            raise op.source.error(f"this is the second op named {op.name} in its graph")
    for op in record.ops:
        for name in [*(tensor[0] for tensor in op.inputs if tensor), *op.after]:
            if name not in ops:
                raise op.source.error(f"{op.name} reads {name}, which is not an op of its graph")
    return ops


def _output_counts(record: GraphRecord, ops: dict[str, OpRecord]) -> dict[str, int]:
    """A dump without descriptors tells of an output only by reading it. NetOutput's repeat its inputs."""
    counts = {
        name: 0 if op.type in OUTPUTS else max(op.output_descs, default=-1) + 1 for name, op in ops.items()
    }
    for op in record.ops:
        for name, index in filter(None, op.inputs):
            if index >= counts[name] and counts[name] and ops[name].output_descs:
                raise op.source.error(
                    f"{op.name} reads output {index} of {name}, which has only {counts[name]}"
                )
            counts[name] = max(counts[name], index + 1)
    for name, index in record.outputs:
        if name in ops and ops[name].type not in OUTPUTS and not ops[name].output_descs:
            counts[name] = max(counts[name], index + 1)
    return counts


def _input_position(node: Node) -> tuple[int, int]:
    index = node.attrs.get("index")
    return (index if isinstance(index, int) else 0, node.id)
