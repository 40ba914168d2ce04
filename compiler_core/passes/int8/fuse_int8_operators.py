"""Decomposes quantised operators into QDQ form, so that `fuse_int8` has only one form to know.

    QLinearAdd(a, …, b, …)   ──►   Quantize(Add(Dequantize(a), Dequantize(b)))

Most of them are ONNX Runtime's own, and would fall back to the host as they are.
"""

from typing import Any

import numpy as np

from compiler_core.ir import DType
from compiler_core.passes.graph.helpers import require_attribute, scalar
from compiler_core.rewrite import Builder, Reason, Tensor, any_of, op, require, rule

_PREFIX = "com.microsoft.QLinear"
_BY_ELEMENT = ("Add", "Mul", "Sigmoid", "LeakyRelu")
_POOLS = ("AveragePool", "GlobalAveragePool")


def _restored(g: Builder, root: Tensor, first: int, **attrs: Any) -> Tensor:
    """The operand at `first`, whose scale and zero point follow it."""
    return g.add("DequantizeLinear", *root.inputs[first : first + 3], **attrs)


def _quantized(g: Builder, root: Tensor, y: Tensor, first: int) -> Tensor:
    """The result, by the scale at `first` and the zero point after it."""
    scale = root.operand(first)
    scalar(scale)
    return g.add("QuantizeLinear", y, scale, root.input(first + 1) or g.constant(0, root.dtype))


def _bias(g: Builder, root: Tensor, index: int, factor: float = 1) -> Tensor | None:
    """An int32 bias counts in the steps of the sums."""
    bias, step = root.input(index), scalar(root.operand(1)) * factor
    return bias and g.derive(
        lambda steps, scale: (steps.astype(np.float32) * (scale * step)).reshape(steps.shape),
        bias,
        root.operand(4),
        shape=bias.shape,
        dtype=DType.FLOAT32,
    )


@rule(op.QLinearConv())
def spell_qlinear_conv(g: Builder, root: Tensor) -> Tensor:
    """QLinearConv is a convolution between DequantizeLinear and QuantizeLinear."""
    operands = _restored(g, root, 0), _restored(g, root, 3, axis=0), _bias(g, root, 8)
    return _quantized(g, root, g.add("Conv", *operands, **root.node.attrs), 6)


@rule(op.QLinearMatMul())
def spell_qlinear_matmul(g: Builder, root: Tensor) -> Tensor:
    """QLinearMatMul is a matrix product between DequantizeLinear and QuantizeLinear."""
    scalar(root.operand(1))
    require(root.operand(4).rank <= 1, Reason.WRONG_SHAPE, f"each matrix of {root} has its own scales", root)
    return _quantized(g, root, g.add("MatMul", _restored(g, root, 0), _restored(g, root, 3, axis=-1)), 6)


@rule(any_of(["com.microsoft.QGemm"]))
def spell_qgemm(g: Builder, root: Tensor) -> Tensor:
    """QGemm is a Gemm after DequantizeLinear, whose result may be quantised."""
    alpha = root.node.attrs.get("alpha", 1.0)
    right = _restored(g, root, 3, axis=0 if root["transB"] else 1)
    y = g.add("Gemm", _restored(g, root, 0), right, _bias(g, root, 6, alpha), **root.node.attrs)
    return _quantized(g, root, y, 7) if root.input(7) else y


@rule(any_of([_PREFIX + name for name in (*_BY_ELEMENT, *_POOLS)]))
def spell_qlinear_op(g: Builder, root: Tensor) -> Tensor:
    """ONNX Runtime's quantised sums, products, activations and pools are float ops between conversions."""
    require_attribute(root, "channels_last", None, 0)
    name = root.op.removeprefix(_PREFIX)
    firsts = (0, 3) if name in ("Add", "Mul") else (0,)
    attrs = {key: value for key, value in root.node.attrs.items() if key != "channels_last"}
    y = g.add(name, *(_restored(g, root, first) for first in firsts), **attrs)
    return _quantized(g, root, y, 3 * len(firsts))


@rule(any_of([_PREFIX + "Concat"]))
def spell_qlinear_concat(g: Builder, root: Tensor) -> Tensor:
    """QLinearConcat joins tensors of different scales, so it restores each and quantises the whole."""
    parts = [_restored(g, root, first) for first in range(2, len(root.inputs), 3)]
    return _quantized(g, root, g.add("Concat", *parts, axis=root["axis"]), 0)


RULES = (spell_qlinear_conv, spell_qlinear_matmul, spell_qgemm, spell_qlinear_op, spell_qlinear_concat)
