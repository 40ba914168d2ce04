"""Decomposes one node into a graph of others, for an opset that does not have it as it is."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx.parser
import onnx.version_converter
from onnx import FunctionProto, ModelProto, NodeProto, TypeProto, helper

from ..ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref, TensorDesc, Weight
from ..metadef import MetaDef, Registry
from ..metadef.onnx_defs import CURRENT_OPSET, find_definition
from ..metadef.onnx_types import write_type
from ..metadef.validation import validate_graph
from ..ops.composite import Composite
from ..ops.host_model import HostDefinition, one_node_model
from ..support.errors import UnsupportedError
from .importer import import_model
from .opsets import OWN_DOMAIN
from .versions import MODERN_OPSET, Inputs

# The converter keeps these nodes as they are, though their meaning has changed.
_CONVERTED_WRONGLY = {"Resize": 11, "Upsample": CURRENT_OPSET, "Scan": 9}

# Ops for which ONNX gives no function. Expm1 and Log1p must keep their precision near zero.
_OWN_FUNCTIONS = {
    "Expm1": """
        one = Constant <value_float = 1.0> ()  unit = CastLike(one, x)
        power = Exp(x)  far = Sub(power, unit)
        two = Add(unit, unit)  half = Div(x, two)  t = Tanh(half)
        above = Add(t, t)  below = Sub(unit, t)  near = Div(above, below)
        size = Abs(x)  is_small = Less(size, unit)  y = Where(is_small, near, far)
    """,
    "ImageScaler": """
        scale = Constant <value_float: float = @scale> ()  factor = CastLike(scale, x)
        bias = Constant <value_floats: floats = @bias> ()  shift = CastLike(bias, x)
        axes = Constant <value_ints = [1, 2]> ()  by_channel = Unsqueeze(shift, axes)
        scaled = Mul(x, factor)  y = Add(scaled, by_channel)
    """,
    "Log1p": """
        one = Constant <value_float = 1.0> ()  unit = CastLike(one, x)
        sum = Add(unit, x)  far = Log(sum)
        kept = Sub(sum, unit)  lost = Sub(x, kept)  correction = Div(lost, sum)  near = Add(far, correction)
        size = Abs(x)  is_small = Less(size, unit)  y = Where(is_small, near, far)
    """,
}


def expand_composite(
    op: Composite, metadef: MetaDef, node: Node, inputs: Inputs, registry: Registry
) -> Graph:
    """One of our own ops in standard ones. The graph takes the inputs that are not left out."""
    nodes: dict[int, Node] = {}

    def add(op: str, operands: Sequence[Ref | None], attrs: dict[str, Any], name: str = "") -> Ref:
        id = len(nodes)
        name = name or f"{op}_{id}"
        nodes[id] = Node(id, name, op, tuple(operands), attrs, () if op == OUTPUT else (name,))
        return Ref(id)

    def call(op: str, /, *operands: Any, **attrs: Any) -> Ref:
        refs = [
            add(CONSTANT, (), {"value": Weight.of(x)}) if isinstance(x, np.ndarray) else x for x in operands
        ]
        while refs and refs[-1] is None:
            refs.pop()
        return add(op, refs, {name: value for name, value in attrs.items() if value is not None})

    operands = [desc and add(INPUT, (), {"name": "", "desc": desc}) for desc in inputs]
    result = op.expand(metadef.site(node, inputs), call, *operands)
    output = add(OUTPUT, [result], {"name": "Y"})
    graph = Graph(node.op, nodes, tuple(ref.node for ref in operands if ref), (output.node,))
    return validate_graph(graph, registry)[0]


def expand_function(node: Node, inputs: Inputs, registry: Registry) -> Graph | None:
    """The body by which ONNX defines a standard op, if it has one."""
    opset = node.opset or CURRENT_OPSET
    definition, metadef = find_definition(node.op, opset), registry.on_host(node)
    if metadef is None or node.bodies:
        return None
    defaults = {name: value for name, value in metadef.defaults.items() if value is not None}
    model = _alone(replace(node, attrs=defaults | dict(node.attrs)), inputs, metadef, opset)
    call = model.graph.node[0]
    body = _own_function(node.op) or (definition and _standard_function(definition, opset, call, inputs))
    if not body:
        return None
    model.functions.append(FunctionProto.FromString(body))
    model.functions[0].domain = call.domain = OWN_DOMAIN
    decomposed: Graph = _inferred(model, inputs, registry).operators[0].attrs["body"]
    return decomposed


def _own_function(op: str) -> bytes | None:
    if op not in _OWN_FUNCTIONS:
        return None
    header = f'<domain: "", opset_import: ["" : {MODERN_OPSET}]> {op} (x) => (y)'
    function = onnx.parser.parse_function(f"{header} {{ {_OWN_FUNCTIONS[op]} }}")
    return bytes(function.SerializeToString())


def _standard_function(definition: Any, opset: int, call: NodeProto, inputs: Inputs) -> bytes | None:
    """Some bodies depend on the node's attributes and dtypes."""
    if versions := [each for each in definition.context_dependent_function_opset_versions if each <= opset]:
        types = [(write_type(desc) if desc else TypeProto()).SerializeToString() for desc in inputs]
        build = definition.get_context_dependent_function_with_opset_version
        with suppress(ValueError):
            return bytes(build(min(versions), call.SerializeToString(), types))
    elif versions := [each for each in definition.function_opset_versions if each <= opset]:
        return bytes(definition.get_function_with_opset_version(min(versions)))
    return None


def convert(node: Node, inputs: Inputs, registry: Registry) -> Graph:
    """An old node as `MODERN_OPSET` has it."""
    metadef, opset = registry.on_host(node), node.opset or CURRENT_OPSET
    what = f"exporting {node.name}, a {node.op} of opset {opset}, beside newer ops"
    if metadef is None or node.outputs is None or node.bodies or opset < _CONVERTED_WRONGLY.get(node.op, 0):
        raise UnsupportedError(what)
    try:
        model = onnx.version_converter.convert_version(_alone(node, inputs, metadef, opset), MODERN_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        reason = str(error).rpartition(" failed: ")[2]  # without the C++ assertion that precedes it
        raise UnsupportedError(f"{what}: {reason}") from None
    return _inferred(model, inputs, registry)


def _alone(node: Node, inputs: Inputs, metadef: MetaDef, opset: int) -> ModelProto:
    model = one_node_model(HostDefinition(metadef.primitive, metadef.schema, opset, True), node, inputs, {})
    for output, desc in zip(model.graph.output, filter(None, node.outputs or ()), strict=False):
        output.CopyFrom(helper.make_value_info(output.name, write_type(replace(desc, shape=None))))
    return model


def _inferred(model: ModelProto, inputs: Inputs, registry: Registry) -> Graph:
    graph = import_model(model)
    given: list[TensorDesc] = [replace(desc, value=None) for desc in inputs if desc]
    bound = {id: graph[id].with_attrs(desc=desc) for id, desc in zip(graph.inputs, given, strict=True)}
    return validate_graph(replace(graph, nodes={**graph.nodes, **bound}), registry)[0]
