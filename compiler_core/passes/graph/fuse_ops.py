"""`fuse_ops`: merges neighbouring ops into one, so that the tensors between them are never stored.

    x ─► Pad ─► Conv ─► BatchNorm ─► Add ─► Relu    ──►    x ─► FusedConv
                               z ────┘                     z ───┘

Padding and BatchNorm vanish into the convolution's attributes and weights (fuse_padding.py and
fuse_weights.py). The rules here then attach the sum and the activation.
"""

from typing import Any

from compiler_core.ops.activations import default_bounds
from compiler_core.ops.fused import ACTIVATIONS
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Builder, Pattern, Reason, Tensor, any_of, op, optional, require, rule

from . import fuse_collectives, fuse_weights
from .fuse_padding import pad_conv, pad_pool
from .helpers import is_float, permutation, require_attribute, require_shape, reshape_target, reshaped, scalar
from .simplify_shapes import merge_reshapes

_CONV = any_of(["Conv", "FusedConv"], "x", "w", optional("bias"), optional("z")).named("conv")
_PRODUCTS = ("MatMul", "Gemm", "FusedMatMul")
_PRODUCT = any_of(_PRODUCTS, "a", "b", optional("c"), optional("z")).named("product").where(is_float)


def _activation(x: Pattern) -> Pattern:
    return any_of(list(ACTIVATIONS), x)


def _epilogue(activation: Tensor, layer: Tensor) -> dict[str, Any]:
    """The attributes by which a fused op applies this activation."""
    require(not layer["activation"], Reason.WRONG_ATTRIBUTE, f"{layer} already has an activation", layer)
    name = "GeluTanh" if activation["approximate"] == "tanh" else activation.op
    if name == "Clip":
        low, high = activation.input(1), activation.input(2)
        least, most = default_bounds(activation.dtype)
        params = [scalar(low) if low else float(least), scalar(high) if high else float(most)]
    else:
        params = [activation[parameter] for parameter in ACTIVATIONS[name]]
    return {"activation": name, "activation_params": params or None}


def _product_attrs(product: Tensor) -> dict[str, Any]:
    """The attributes of the FusedMatMul that computes the same."""
    if product.op != "Gemm":
        return dict(product.node.attrs)
    for name, plain in (("transA", 0), ("alpha", 1), ("beta", 1)):
        require_attribute(product, name, plain)
    return {"transB": 1 if product["transB"] else None}


@rule(op.Add(_CONV, "addend"))
def conv_add(
    g: Builder, conv: Tensor, x: Tensor, w: Tensor, bias: Tensor | None, z: Tensor | None, addend: Tensor
) -> Tensor:
    """A convolution adds the residual branch to each tile of its result before it stores it."""
    require(
        not z and not conv["activation"],
        Reason.WRONG_ATTRIBUTE,
        f"{conv} already has a residual or an activation",
        conv,
    )
    require_shape(addend, conv.shape)
    return g.add("FusedConv", x, w, bias, addend, **conv.node.attrs)


@rule(_activation(_CONV))
def conv_activation(g: Builder, root: Tensor, conv: Tensor) -> Tensor:
    """A convolution applies the activation to each tile of its result before it stores it."""
    return g.add("FusedConv", *conv.inputs, **conv.node.attrs, **_epilogue(root, conv))


_FLAT = op.Reshape("x").named("flat").shared().where(lambda each: len(each.desc.shape or ()) == 2)


@rule(op.Reshape(any_of(_PRODUCTS, _FLAT, "b").named("product")))
def matmul_without_reshapes(
    g: Builder, root: Tensor, product: Tensor, flat: Tensor, x: Tensor, b: Tensor
) -> Tensor:
    """Gemm wants a matrix, so exporters flatten the leading axes around it. MatMul takes them as they are."""
    bias = product.input(2)
    only_leading = x.shape[-1:] == flat.shape[-1:] and root.shape == (*x.shape[:-1], product.shape[-1])
    require(only_leading and b.rank == 2, Reason.WRONG_SHAPE, f"{root} does not undo {flat}", root)
    by_column = not product.input(3) and (bias is None or bias.rank <= 1)
    require(by_column, Reason.WRONG_SHAPE, f"what {product} adds differs from row to row", product)
    attrs = _product_attrs(product)
    return g.add("MatMul", x, b) if product.op == "MatMul" else g.add("FusedMatMul", x, b, bias, **attrs)


@rule(op.Add(_PRODUCT, "addend"))
def matmul_add(
    g: Builder,
    root: Tensor,
    product: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor | None,
    z: Tensor | None,
    addend: Tensor,
) -> Tensor:
    """A matrix product adds a bias, or the residual branch, to each tile of its result."""
    attrs = _product_attrs(product)
    require(
        root.shape == product.shape, Reason.WRONG_SHAPE, f"{addend} enlarges the result of {product}", addend
    )
    if addend.shape != product.shape and not c and not product["activation"]:
        return g.add("FusedMatMul", a, b, addend, z, **attrs)
    require(not z, Reason.WRONG_ATTRIBUTE, f"{product} already has a residual", product)
    return g.add("FusedMatMul", a, b, c, addend, **attrs)


@rule(_activation(_PRODUCT))
def matmul_activation(
    g: Builder, root: Tensor, product: Tensor, a: Tensor, b: Tensor, c: Tensor | None, z: Tensor | None
) -> Tensor:
    """A matrix product applies the activation to each tile of its result before it stores it."""
    require(
        not (c and z),
        Reason.WRONG_ATTRIBUTE,
        f"{product} can add only one tensor before an activation",
        product,
    )
    return g.add("FusedMatMul", a, b, c or z, **_product_attrs(product), **_epilogue(root, product))


@rule(op.LayerNormalization(op.Add("x", "skip").named("total")))
def add_layer_norm(g: Builder, root: Tensor, total: Tensor, x: Tensor, skip: Tensor) -> Tensor:
    """LayerNorm reads each row once anyway, and can add the residual branch as it does."""
    for each in (x, skip):
        require_shape(each, total.shape)
    return g.add("AddLayerNormalization", x, skip, *root.inputs[1:], **root.node.attrs)


@rule(op.Add(op.Mul("a", "b"), "c").where(is_float))
def mul_add(g: Builder, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
    """The vector unit multiplies and adds in one instruction."""
    return g.add("MulAdd", a, b, c)


def _moves_only_ones(transpose: Tensor) -> bool:
    source = transpose.operand(0).desc.shape
    if source is None or reshape_target(source, transpose.shape) is None:
        return False
    order = [axis for axis in permutation(transpose) if source[axis] != 1]
    return order == sorted(order)


@rule(op.Transpose("x").where(_moves_only_ones))
def transpose_as_reshape(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """A Transpose that moves only axes of size 1 moves no element. As a Reshape, it costs nothing."""
    return reshaped(g, x, like=root)


class FuseOps(Pass):
    """Folds BatchNorm, scales and padding into the layers beside them, and attaches sums and activations."""

    name = "fuse_ops"
    rules = (
        pad_conv,
        pad_pool,
        matmul_without_reshapes,
        *fuse_weights.RULES,
        add_layer_norm,
        conv_add,
        conv_activation,
        matmul_add,
        matmul_activation,
        mul_add,
        transpose_as_reshape,
        merge_reshapes,
        *fuse_collectives.RULES,
    )
