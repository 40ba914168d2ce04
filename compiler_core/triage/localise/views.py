"""The same graph with more of its tensors laid open, so that its regions are smaller."""

from dataclasses import replace

from compiler_core.ir import INPUT, OUTPUT, DType, Graph, Node, Ref, TensorDesc

# The port of the result's scale, which its zero point follows.
_RESULT_SCALES = {
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QLinearAdd", "QLinearMul"), 6),
    **dict.fromkeys(("QLinearSigmoid", "QLinearLeakyRelu", "QLinearSoftmax"), 3),
    **dict.fromkeys(("QLinearAveragePool", "QLinearGlobalAveragePool"), 3),
    **dict.fromkeys(("QGemm", "QLinearWhere"), 7),
    "QLinearConcat": 0,
}


def with_calls_inlined(graph: Graph) -> Graph:
    """So that a fault in a function is named within it. An Identity keeps the call's id and result."""
    nodes: dict[int, Node] = {}
    for node in graph:
        if node.op != "Call" or node.outputs is None or len(node.outputs) != 1:
            nodes[node.id] = node
            continue
        body = with_calls_inlined(node.attrs["body"])
        outer = dict(zip(map(Ref, body.inputs), node.inputs, strict=True))
        for inner in (each for each in body if each.op not in (INPUT, OUTPUT)):
            nodes[inner.id] = replace(
                inner, inputs=tuple(ref and outer.get(ref, ref) for ref in inner.inputs)
            )
        result = body.results[0]
        nodes[node.id] = replace(
            node, op="Identity", opset=None, inputs=(outer.get(result, result),), attrs={}
        )
    return graph if len(nodes) == len(graph.nodes) else replace(graph, nodes=nodes)


def with_floats_between(graph: Graph) -> Graph:
    """An integer op's result is dequantised and quantised again, which changes nothing.

    The source's float tensor then has a counterpart. The Quantize keeps the op's id; the others' are below 0.
    """
    nodes: dict[int, Node] = {}
    for node in graph:
        port = _RESULT_SCALES.get(node.op.rpartition(".")[2])
        grid = () if port is None else node.inputs[port : port + 2]
        if node.outputs is None or len(grid) < 2 or None in grid:
            nodes[node.id] = node
            continue
        own, wide, name = -2 * node.id - 1, -2 * node.id - 2, f"{node.tensor_names[0]}_float"
        floats = (TensorDesc(DType.FLOAT32, node.desc().shape),)
        nodes[own] = replace(node, id=own)
        nodes[wide] = Node(
            wide, name, "DequantizeLinear", (Ref(own), *grid), {}, (name,), floats, origins=node.origins
        )
        back = replace(
            nodes[wide], id=node.id, name=f"{name}_back", op="QuantizeLinear", outputs=node.outputs
        )
        nodes[node.id] = replace(back, inputs=(Ref(wide), *grid), tensor_names=node.tensor_names)
    return graph if len(nodes) == len(graph.nodes) else replace(graph, nodes=nodes)
