"""Asks onnx or ONNX Runtime for the descriptors of a fallback op's outputs."""

from collections.abc import Sequence
from functools import lru_cache

import onnx.checker
import onnx.shape_inference
from onnx import ModelProto, TypeProto, ValueInfoProto, helper

from ..ir import UNKNOWN, DType, Node, Sym, TensorDesc
from ..metadef import InferenceError
from ..metadef.onnx_types import read_type
from ..support.errors import UnsupportedError
from ._joins import seen_from_outside
from .host_engines import EngineError, open_session
from .host_model import HostDefinition, one_node_model
from .runtime_internals import is_inference_failure, tidy

_DTYPES = {f"tensor({onnx.TensorProto.DataType.Name(dtype.code).lower()})": dtype for dtype in DType}


def infer_on_host(
    definition: HostDefinition, node: Node, inputs: Sequence[TensorDesc | None]
) -> list[TensorDesc | None]:
    """Each symbolic size goes in under a plain name, and comes back if the host passes that name on."""
    names: dict[Sym, str] = {}
    inputs = [desc and (seen_from_outside(desc) if desc.container else desc.logical) for desc in inputs]
    constants = {i: x.constant for i, x in enumerate(inputs) if x and x.constant is not None}

    def name_size(size: Sym) -> str | None:
        return None if size == UNKNOWN else names.setdefault(size, f"size{len(names)}")

    model = one_node_model(definition, node, inputs, constants, name_size).SerializeToString()
    types = iter(_ask_onnx(model) if definition.is_standard else _ask_runtime(model))
    sizes = {name: size for size, name in names.items()}
    descs = [
        read_type(next(types), lambda name, _: sizes.get(name, UNKNOWN)) if name else None
        for name in node.tensor_names
    ]
    return [
        _completed(descs[index], definition, node, inputs, index) if name else None
        for index, name in enumerate(node.tensor_names)
    ]


@lru_cache(512)
def _ask_onnx(model: bytes) -> list[TypeProto]:
    try:
        inferred = onnx.shape_inference.infer_shapes(model, check_type=False, strict_mode=True)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise InferenceError(tidy(error)) from None
    inner = {each.name: each.type for each in inferred.graph.value_info}
    return [inner.get(each.name, each.type) for each in inferred.graph.output]


@lru_cache(512)
def _ask_runtime(serialized: bytes) -> list[TypeProto]:
    """ONNX Runtime reports an unknown rank as it does a scalar. The shape of the shape tells them apart."""
    model = ModelProto.FromString(serialized)
    results = [each.name for each in model.graph.output]
    for name in results:
        model.graph.node.append(helper.make_node("Shape", [name], [f"{name}_shape"]))
        model.graph.output.append(ValueInfoProto(name=f"{name}_shape"))
    try:
        outputs = open_session(model.SerializeToString()).get_outputs()
    except EngineError as refusal:
        if is_inference_failure(refusal.__cause__):
            raise InferenceError(tidy(refusal.__cause__)) from None
        return [TypeProto() for _ in results]  # it has no kernel, which matters only if the node is run
    return [
        helper.make_tensor_type_proto(
            _DTYPES[each.type].code, each.shape if shape.shape == [len(each.shape)] else None
        )
        for each, shape in zip(outputs, outputs[len(results) :], strict=False)
    ]


def _completed(
    desc: TensorDesc | None,
    definition: HostDefinition,
    node: Node,
    inputs: Sequence[TensorDesc | None],
    index: int,
) -> TensorDesc:
    """Where the host cannot tell, the schema may give the dtype, and the model's own declaration the rank."""
    declared = node.declared[index] if index < len(node.declared) else None
    desc = desc or _from_schema(definition, inputs, index) or (declared and declared.with_shape(None))
    if desc is None:
        raise UnsupportedError(
            f"neither onnx nor ONNX Runtime can tell the type of output {index} of {node.op}"
        )
    if desc.shape is None and not definition.is_standard and declared and declared.shape:
        return desc.with_shape((UNKNOWN,) * declared.rank)
    return desc


def _from_schema(
    definition: HostDefinition, inputs: Sequence[TensorDesc | None], index: int
) -> TensorDesc | None:
    output = definition.primitive.output_port(index)
    if output is None:
        return None
    for position, desc in enumerate(inputs):
        port = definition.primitive.input_port(position)
        if desc and port and port.type == output.type and not port.mixed:
            return TensorDesc(desc.dtype, None, container=desc.container)
    allowed = definition.schema.types.get(output.type, frozenset())
    return next(
        (TensorDesc(dtype, None, container=held) for held, dtype in allowed if len(allowed) == 1), None
    )
