"""The layers that can compute in int8, and their weights as integers."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from compiler_core.backend.precision.mixlist import is_kept
from compiler_core.context import Context
from compiler_core.ir import Array, DType, Node, Ref, TensorDesc, Weight
from compiler_core.passes.graph.helpers import require_attribute
from compiler_core.rewrite import Reason, Tensor, require

from .fuse_int8 import CONVOLUTIONS, MOST_TERMS, PRODUCTS, channel_axis, terms_of_a_sum, why_not_on_cube
from .ranges import LEAST_SCALE

LAYER_OPS = (*CONVOLUTIONS, *PRODUCTS)
DATA, WEIGHT, BIAS, RESIDUAL = range(4)  # a layer's inputs
LIMIT = 127  # weights leave −128 out, so that their range is symmetric and needs no zero point


@dataclass(frozen=True)
class IntegerWeight:
    """Each output channel has its own scale, which its largest element sets."""

    steps: Weight
    scales: Weight
    axis: int

    @staticmethod
    def of(weight: Weight, axis: int) -> "IntegerWeight":
        shape = weight.desc.sizes
        scales = Weight.derive(TensorDesc(DType.FLOAT32, (shape[axis],)), partial(_scales, axis), [weight])
        steps = Weight.derive(TensorDesc(DType.INT8, shape), partial(_steps, axis), [weight, scales])
        return IntegerWeight(steps, scales, axis)

    def restored(self) -> Array:
        steps = self.steps.load()
        return np.asarray(steps * along(self.scales.load(), self.axis, steps.ndim))


def along(values: Array, axis: int, rank: int) -> Array:
    return values.reshape(-1, *(1,) * (rank - 1 - axis))


def _scales(axis: int, weight: Array) -> Array:
    others = tuple(each for each in range(weight.ndim) if each != axis)
    largest = np.maximum(weight.max(others), -weight.min(others)).astype(np.float32)
    return np.where(largest > 0, np.maximum(largest / LIMIT, LEAST_SCALE), 1)


def _steps(axis: int, weight: Array, scales: Array) -> Array:
    return np.asarray(np.rint(weight / along(scales, axis, weight.ndim)))


@dataclass(frozen=True)
class Layer:
    node: Node
    data: Ref
    weight: IntegerWeight | None  # None: it came as integers
    bias: Weight | None = None  # in place of its own; see bias.py

    @property
    def residual(self) -> Ref | None:
        return self.node.inputs[RESIDUAL] if len(self.node.inputs) > RESIDUAL else None


def is_quantized(layer: Tensor) -> bool:
    return all(layer.operand(index).op == "DequantizeLinear" for index in (DATA, WEIGHT))


def as_layer(root: Tensor, context: Context, made: dict[tuple[Ref, int], IntegerWeight]) -> Layer:
    """Raises `RefusedError` for a node that cannot be one. Layers share what is `made` of a weight."""
    node = root.node
    require(not is_kept(node, context.options), Reason.WRONG_DTYPE, "keep_dtype names it", root)
    require(root.op in LAYER_OPS, Reason.NO_KERNEL, f"there is no int8 kernel for {root.op}", root)
    lacking = why_not_on_cube(DType.INT8, DType.INT8, context)
    require(not lacking, Reason.NO_KERNEL, lacking, root)
    is_float = root.dtype in (DType.FLOAT32, DType.FLOAT16)
    require(is_float, Reason.WRONG_DTYPE, f"it computes in {root.dtype}", root)
    require_attribute(root, "transA", None, 0)
    data, weight = root.operand(DATA), root.operand(WEIGHT)
    is_integer = weight.op == "DequantizeLinear" and weight.operand(0).is_constant
    require(is_integer or weight.is_constant, Reason.NOT_CONSTANT, f"{weight} is no weight", weight)
    require(not data.is_constant, Reason.NO_GAIN, f"{data} is a constant", data)
    require(weight.rank > 1 and weight.desc.elements, Reason.WRONG_SHAPE, f"{weight} is no matrix", weight)
    terms, axis = terms_of_a_sum(root) or 0, channel_axis(root)
    require(terms <= MOST_TERMS, Reason.TOO_LARGE, f"a sum of {terms:,} products may overflow int32", root)
    if is_integer:
        is_bytes = weight.operand(0).dtype in (DType.INT8, DType.UINT8) and not weight["block_size"]
        fits = weight.operand(1).shape in ((), (1,)) or weight["axis"] % weight.rank == axis
        message = f"{weight} is quantised already, but not to 8 bits with a scale for each output channel"
        require(is_bytes and fits, Reason.WRONG_DTYPE, message, weight)
        return Layer(node, data.ref, None)
    if (weight.ref, axis) not in made:
        is_finite = np.isfinite(weight.weight.load()).all()
        require(is_finite, Reason.WRONG_VALUE, f"{weight} holds an infinity or a NaN", weight)
        made[weight.ref, axis] = IntegerWeight.of(weight.weight, axis)
    return Layer(node, data.ref, made[weight.ref, axis])
