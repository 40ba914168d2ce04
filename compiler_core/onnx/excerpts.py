"""A part of a model, made of the model's own protos.

Our export writes a graph in our way, and so loses what some bugs of other tools depend on: value_info,
the names of tensors, an initializer in a branch, a Constant node in the place of an initializer.
"""

from collections.abc import Collection, Iterable, Mapping

from onnx import (
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from ..ir import CONSTANT, Graph, TensorDesc, Weight
from ..metadef.onnx_types import write_type
from ..support.errors import UnsupportedError
from .export import INLINE_BYTES
from .wiring import given_names, nested_graphs, read_names, walk


def excerpt_of(model: ModelProto, source: Graph, cut: Graph) -> ModelProto:
    """The nodes of `model` that `cut` keeps, between the inputs and outputs of `cut`.

    `source` was imported from `model`, and `cut` is an inferred part of it whose tensors have kept their
    names. Large weights come from those two, so `model` may be what `read_outline` gives.
    It raises `UnsupportedError` for a part that one file cannot hold.
    """
    excerpt = ModelProto(ir_version=model.ir_version, opset_import=model.opset_import)
    graph = excerpt.graph
    graph.name = cut.name or model.graph.name
    made = {name for node in cut.operators for name in node.tensor_names if name}
    inputs = {node.attrs["name"]: node for node in cut.input_nodes}
    read = [name for node in model.graph.node if made.intersection(node.output) for name in read_names(node)]
    read += [node.attrs["name"] for node in cut.output_nodes]
    stored = [name for name in read if name not in made and name not in inputs]
    stored += [name for name, node in inputs.items() if "default" in node.attrs]
    graph.node.extend(node for node in model.graph.node if _is_kept(node, made, stored))
    descs, own = (
        {name: x.attrs.get("desc") for name, x in inputs.items()},
        {x.name: x for x in model.graph.input},
    )
    for name, desc in descs.items():  # how the file writes an open size, such as −1, may be the trigger
        graph.input.append(
            own[name] if name in own and not (desc and desc.is_static) else _declared(name, desc)
        )
    _add_weights(graph, model.graph, stored, _weights(source) | _weights(cut))
    _add_types(graph, model.graph, cut)
    if model.ir_version < 4:  # where every initializer is listed as an input too
        graph.input.extend(_declared_weight(each) for each in graph.initializer if each.name not in inputs)
    excerpt.functions.extend(_called(graph.node, model.functions))
    _require_own_data([*graph.node, *(node for each in excerpt.functions for node in each.node)])
    return excerpt


def _is_kept(node: NodeProto, made: set[str], stored: Collection[str]) -> bool:
    return not made.isdisjoint(node.output) or (node.op_type == CONSTANT and node.output[0] in stored)


def _weights(graph: Graph) -> dict[str, Weight]:
    defaults = {
        node.attrs["name"]: node.attrs["default"] for node in graph.input_nodes if "default" in node.attrs
    }
    return defaults | {node.tensor_names[0]: node.weight for node in graph if node.op == CONSTANT}


def _add_weights(
    graph: GraphProto, original: GraphProto, names: Iterable[str], weights: Mapping[str, Weight]
) -> None:
    """The file's initializers in their order, and then the tensors that the cut has made constant."""
    missing = set(names).difference(name for node in graph.node for name in node.output)
    if sum(weights[name].desc.nbytes for name in missing) > INLINE_BYTES:
        raise UnsupportedError("an excerpt with 2 GB of weights")
    graph.sparse_initializer.extend(x for x in original.sparse_initializer if x.values.name in missing)
    missing.difference_update(each.values.name for each in graph.sparse_initializer)
    own = {each.name: each for each in original.initializer if each.name in missing}
    for name in (*own, *sorted(missing.difference(own))):
        if name in own and own[name].data_location != TensorProto.EXTERNAL:
            graph.initializer.append(own[name])
        else:
            graph.initializer.append(numpy_helper.from_array(weights[name].load(keep=False), name))


def _add_types(graph: GraphProto, original: GraphProto, cut: Graph) -> None:
    """An output has the type that the file gives its tensor, as tools trust that over their own inference."""
    infos = {each.name: each for each in (*original.value_info, *original.output)}
    for node in cut.output_nodes:
        name = node.attrs["name"]
        is_typed = name in infos and infos[name].HasField("type")
        graph.output.append(infos[name] if is_typed else _declared(name, cut.input_descs(node)[0]))
    inner = {*given_names(graph), *(name for node in graph.node for name in node.output)}
    inner.difference_update(each.name for each in (*graph.input, *graph.output))
    graph.value_info.extend(each for each in original.value_info if each.name in inner)


def _declared(name: str, desc: TensorDesc | None) -> ValueInfoProto:
    return ValueInfoProto(name=name, type=write_type(desc) if desc else None)


def _declared_weight(tensor: TensorProto) -> ValueInfoProto:
    return helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))


def _called(nodes: Iterable[NodeProto], functions: Iterable[FunctionProto]) -> list[FunctionProto]:
    """Also those that they call in turn."""
    waiting, called = {(each.domain, each.name, each.overload): each for each in functions}, []
    calls = list(walk(nodes))
    for node in calls:
        if function := waiting.pop((node.domain, node.op_type, node.overload), None):
            called.append(function)
            calls += walk(function.node)
    return called[::-1]


def _require_own_data(nodes: Iterable[NodeProto]) -> None:
    """The excerpt is saved elsewhere, where it would not find a file beside the model."""
    for node in walk(nodes):
        nested = (tensor for graph in nested_graphs(node) for tensor in graph.initializer)
        tensors = (*nested, *(attribute.t for attribute in node.attribute))
        if any(tensor.data_location == TensorProto.EXTERNAL for tensor in tensors):
            raise UnsupportedError(f"an excerpt with the external data of {node.name or node.op_type}")
