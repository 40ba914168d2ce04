"""`fuse_int8`: a float layer between quantised tensors becomes integer arithmetic.

    x₈ ─ Dequantize ─┐
    w₈ ─ Dequantize ─ Conv ─ Quantize ─ y₈    ──►    x₈ ─ Int8Conv ─ y₈
    z₈ ─ Dequantize ─┘                               z₈ ───┘

This "QDQ" form is what `quantize` leaves, and what models quantised elsewhere arrive in. `integer_conv` and
`integer_matmul` make the layers. The others take in the conversions around them.
"""

import math
from typing import Any

import numpy as np

from compiler_core.context import Context
from compiler_core.ir import DType, Node, Ref, TensorDesc
from compiler_core.metadef import Trait
from compiler_core.metadef.validation import validate_node
from compiler_core.ops.int8 import BYTES, INT8_OPS
from compiler_core.passes.base import Pass
from compiler_core.passes.graph.fuse_padding import pad_integer_conv
from compiler_core.passes.graph.helpers import is_float, require_attribute, scalar
from compiler_core.rewrite import (
    Builder,
    Editor,
    Reason,
    Tensor,
    any_of,
    either,
    op,
    optional,
    require,
    rule,
    var,
)
from compiler_core.rewrite.patterns import having
from compiler_core.target import CUBE, KernelChoice

from . import fuse_int8_operators

CONVOLUTIONS, PRODUCTS = ("Conv", "FusedConv"), ("MatMul", "Gemm", "FusedMatMul")
FULL = DType.FLOAT32
MOST_TERMS = (2**31 - 1) // 255**2  # a sum of more products might not fit int32

_X, _W = (op.DequantizeLinear().named(name).shared() for name in "xw")
_LAYER = any_of(INT8_OPS).named("layer")


def why_not_on_cube(x: DType, w: DType, context: Context) -> str:
    """Empty if the device's cube multiplies these dtypes. Sizes may still be open, so it asks of a sample."""
    for dtype in (x, w):
        inputs = [TensorDesc(dtype, (256, 256))] * 2
        node = Node(-1, "sample", "MatMulInteger", (Ref(-2), Ref(-3)), {}, ("y",))
        kernel = context.target.kernel_for(validate_node(node, inputs, context.registry)[0], inputs)
        if not isinstance(kernel, KernelChoice) or kernel.unit != CUBE:
            return f"the cube of {context.target.name} does not take {dtype}"
    return ""


def terms_of_a_sum(layer: Tensor) -> int | None:
    shape = layer.operand(1).shape
    sizes = shape[1:] if layer.op in CONVOLUTIONS else shape[-1:] if layer["transB"] else shape[-2:][:1]
    count = math.prod(sizes)
    return count if isinstance(count, int) else None


def channel_axis(layer: Tensor) -> int:
    """The axis of the weight that becomes the result's channels."""
    return 0 if layer.op in CONVOLUTIONS or layer["transB"] else layer.operand(1).rank - 1


def _integers(conversion: Tensor) -> Tensor:
    """The quantised side of a QuantizeLinear or a DequantizeLinear."""
    tensor = conversion if conversion.op == "QuantizeLinear" else conversion.operand(0)
    message = f"{conversion} is for {tensor.dtype}, and not for 8-bit integers"
    require(tensor.dtype in BYTES, Reason.WRONG_DTYPE, message, conversion)
    return tensor


def _grid(conversion: Tensor, name: str) -> dict[str, Any]:
    """The attributes for a conversion that has one scale and one zero point."""
    _integers(conversion)
    scale, zero = scalar(conversion.operand(1)), conversion.input(2)
    require(0 < scale < math.inf, Reason.WRONG_VALUE, f"{conversion} has the scale {scale}", conversion)
    return {f"{name}_scale": scale, f"{name}_zero": int(scalar(zero)) if zero else 0}


def _in_full(g: Builder, tensor: Tensor, factor: float = 1) -> Tensor:
    """A scale or a bias in float32, times a factor."""
    if factor == 1 and tensor.dtype is FULL:
        return tensor
    return g.derive(lambda x: x.astype(np.float32) * factor, tensor, shape=tensor.shape, dtype=FULL)


def _integer_layer(g: Builder, op: str, root: Tensor, x: Tensor, w: Tensor, **attrs: Any) -> Tensor:
    left, right, scale, bias = _integers(x), _integers(w), w.operand(1), root.input(2)
    lacking = why_not_on_cube(left.dtype, right.dtype, g.context)
    require(not lacking, Reason.NO_KERNEL, lacking, root)
    terms = terms_of_a_sum(root) or 0
    require(terms <= MOST_TERMS, Reason.TOO_LARGE, f"a sum of {terms:,} products may overflow int32", root)
    by_channel = w.rank > 1 and not w["block_size"] and w["axis"] % w.rank == channel_axis(root)
    message = (
        f"the scales of {w} are not one for each output channel, so they cannot wait until after the sum"
    )
    require(scale.shape in ((), (1,)) or by_channel, Reason.WRONG_ATTRIBUTE, message, w)
    beta = 1 if root["beta"] is None else root["beta"]
    alpha = 1 if root["alpha"] is None else root["alpha"]
    operands = bias and _in_full(g, bias, beta), root.input(3), _in_full(g, scale, alpha), w.input(2)
    return g.add(op, left, right, *operands, **attrs, **_grid(x, "x"), to=root.dtype.code)


def _is_constant_vector(tensor: Tensor) -> bool:
    is_vector = tensor.desc.shape is not None and tensor.rank <= 1 and not tensor["block_size"]
    return is_vector and all(each.is_constant for each in tensor.inputs if each)


@rule(op.DequantizeLinear().where(_is_constant_vector))
def restore_vector(g: Builder, root: Tensor) -> Tensor:
    """A quantised bias or gain is too small to be worth a kernel, so it is restored at compile time."""
    return g.derive(
        lambda q, scale, zero=0: ((q.astype(np.float64) - zero).astype(np.float32) * scale).reshape(q.shape),
        *filter(None, root.inputs),
        shape=root.shape,
        dtype=root.dtype,
    )


@rule(any_of(CONVOLUTIONS, _X, _W))
def integer_conv(g: Builder, root: Tensor, x: Tensor, w: Tensor) -> Tensor:
    """A convolution of two dequantised tensors multiplies the integers, and scales only their sums."""
    return _integer_layer(g, "Int8Conv", root, x, w, **root.node.attrs)


@rule(any_of(PRODUCTS, _X, _W))
def integer_matmul(g: Builder, root: Tensor, x: Tensor, w: Tensor) -> Tensor:
    """A matrix product of two dequantised tensors multiplies the integers, and scales only their sums."""
    require_attribute(root, "transA", None, 0)
    attrs = {name: root[name] or None for name in ("transB", "activation", "activation_params")}
    return _integer_layer(g, "Int8MatMul", root, x, w, **attrs)


@rule(any_of(INT8_OPS, var(), var(), optional(""), op.DequantizeLinear().named("z").shared()))
def integer_residual(g: Builder, root: Tensor, z: Tensor) -> Tensor:
    """An integer layer loads its residual branch as integers, and restores each tile on the chip."""
    inputs = root.inputs
    inputs[3] = _integers(z)
    return g.add(root.op, *inputs, **root.node.attrs, **_grid(z, "z"))


@rule(op.QuantizeLinear(op.DequantizeLinear("x").named("restored").shared()))
def drop_round_trip(g: Builder, root: Tensor, restored: Tensor, x: Tensor) -> Tensor:
    """Quantising a tensor as it was just dequantised gives the same integers."""
    same = root.dtype is x.dtype and _grid(root, "x") == _grid(restored, "x")
    require(same, Reason.WRONG_VALUE, f"{root} has another scale or zero point than {restored}", root)
    return x


_SELECTION = either(op.MaxPool("x"), op.Transpose("x"), having(Trait.VIEW, "x")).named("selection")


@rule(op.QuantizeLinear(_SELECTION.where(is_float)))
def quantize_earlier(g: Builder, root: Tensor, selection: Tensor, x: Tensor) -> Tensor:
    """Rounding keeps the order of values, so an op that only picks or moves them can work on the integers.
    That brings the conversion next to the layer that can take it in."""
    _grid(root, "y")
    is_plain = len(selection.node.tensor_names) == 1 and selection.op not in ("Dropout", "Cast")
    require(is_plain, Reason.WRONG_DTYPE, f"{selection} cannot work on integers", selection)
    integers = g.add("QuantizeLinear", x, *root.inputs[1:], **root.node.attrs)
    return g.add(selection.op, integers, *selection.inputs[1:], **selection.node.attrs)


@rule(op.QuantizeLinear(_LAYER))
def requantize(g: Builder, root: Tensor, layer: Tensor) -> Tensor:
    """An integer layer quantises each tile of its result before it stores it, which halves what it writes."""
    require_attribute(root, "precision", None, 0, FULL.code)
    require(root.operand(1).dtype is FULL, Reason.WRONG_DTYPE, f"{root} divides in half precision", root)
    attrs = {**layer.node.attrs, **_grid(root, "y"), "to": root.dtype.code}
    return g.add(layer.op, *layer.inputs, **attrs)


class FuseInt8(Pass):
    """Turns layers between quantised tensors into integer arithmetic, with their conversions inside."""

    name = "fuse_int8"
    rules = (
        *fuse_int8_operators.RULES,
        restore_vector,
        integer_conv,
        integer_matmul,
        integer_residual,
        pad_integer_conv,
        drop_round_trip,
        quantize_earlier,
        requantize,
    )

    def run(self, editor: Editor, context: Context) -> None:
        if context.options.precision != "origin":  # there a float layer stays one
            super().run(editor, context)
