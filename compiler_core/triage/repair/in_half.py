"""A graph in half precision for any runtime. `assign_precision` lowers one for a device and for set sizes."""

from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from compiler_core.backend.precision.fp16_eligibility import must_be_exact
from compiler_core.backend.precision.mixlist import data_ports, is_kept
from compiler_core.context import Context
from compiler_core.execute.distances import float_info
from compiler_core.ir import CONSTANT, Array, DType, Graph, Node, Ref, Weight
from compiler_core.ir.graph import input_descs, topological_order
from compiler_core.metadef import Family
from compiler_core.metadef.validation import validate_node


def in_half(graph: Graph, half: DType, context: Context) -> Graph:
    """Every node that can be is lowered. Inputs, outputs and nested graphs keep their types."""
    nodes: dict[int, Node] = {}
    ids, exact = count(1 + max(node.id for node in graph.walk())), must_be_exact(graph, context)
    converted: dict[tuple[Ref, DType], Ref] = {}

    def add(node: Node) -> Node:
        return validate_node(replace(node, outputs=None), input_descs(node, nodes), context.registry)[0]

    def as_type(ref: Ref, dtype: DType) -> Ref:
        if nodes[ref.node].desc(ref.output).dtype is not dtype and (ref, dtype) not in converted:
            id = next(ids)
            nodes[id] = add(_conversion(id, nodes[ref.node], ref, dtype))
            converted[ref, dtype] = Ref(id)
        return converted.get((ref, dtype), ref)

    def reading(node: Node, ports: set[int]) -> Node:
        slots = enumerate(zip(node.inputs, graph.input_descs(node), strict=True))
        inputs = tuple(
            as_type(ref, half if port in ports else desc.dtype) if ref and desc else ref
            for port, (ref, desc) in slots
        )
        return add(replace(node, inputs=inputs, declared=() if ports else node.declared))

    for node in graph:
        lowered = reading(node, set() if node.id in exact else _ports_to_lower(node, graph, context))
        nodes[node.id] = lowered if lowered.outputs is not None else reading(node, set())
    needed = set(topological_order([*graph.inputs, *graph.outputs], lambda id: nodes[id].predecessors))
    return replace(graph, nodes={id: node for id, node in nodes.items() if id in needed})


def _ports_to_lower(node: Node, graph: Graph, context: Context) -> set[int]:
    if not node.is_operator or node.bodies or is_kept(node, context.options):
        return set()
    descs = graph.input_descs(node)
    is_quantizer = context.registry.of(node).op.family is Family.CONVERSION and node.op != "Cast"
    if is_quantizer or any(desc and desc.container for desc in (*descs, *(node.outputs or ()))):
        return set()
    ports = data_ports(node, descs, context.registry)
    return {i for i in ports if (desc := descs[i]) and desc.dtype is DType.FLOAT32}


def _conversion(id: int, source: Node, ref: Ref, dtype: DType) -> Node:
    name = f"{source.tensor_names[ref.output]}_{dtype}"
    if source.op != CONSTANT:
        return Node(id, name, "Cast", (ref,), {"to": dtype.code}, (name,))
    weight = Weight.derive(
        replace(source.weight.desc, dtype=dtype, value=None), partial(_within, dtype), [source.weight]
    )
    return Node(id, name, CONSTANT, (), {"value": weight}, (name,))


def _within(dtype: DType, weight: Array) -> Array:
    """A mask stays finite, as 0 times an infinity would be NaN."""
    largest = float(float_info(dtype).max)
    return np.where(np.isfinite(weight), np.clip(weight, -largest, largest), weight)
