"""The ops that `recognize` and `fuse_ops` make where ONNX has none to offer."""

import math
from typing import Any

import numpy as np

from ..ir import DType, Format, TensorDesc
from ..ir.dtypes import FLOATS
from ..metadef import Attribute, Family, InferenceError, Port, Site, Trait, at_least, one_of
from .composite import ApplyOp, Composite, Operand
from .operands import IMAGE_FORMATS, MATRIX_FORMATS

# The activations that a convolution or a matrix product can end in, and their parameters in order.
ACTIVATIONS = {
    "Relu": (),
    "LeakyRelu": ("alpha",),
    "Clip": ("min", "max"),
    "Sigmoid": (),
    "Tanh": (),
    "HardSigmoid": ("alpha", "beta"),
    "HardSwish": (),
    "Swish": ("alpha",),
    "Gelu": (),
    "GeluTanh": (),
}
EPILOGUE = {
    "activation": Attribute(str, range=one_of(*ACTIVATIONS)),
    "activation_params": Attribute(float, (), is_list=True),
}
WINDOW = {
    "auto_pad": Attribute(str, "NOTSET"),
    "dilations": Attribute(int, is_list=True, range=at_least(1)),
    "group": Attribute(int, 1, range=at_least(1)),
    "kernel_shape": Attribute(int, is_list=True, range=at_least(1)),
    "pads": Attribute(int, is_list=True, range=at_least(0)),
    "strides": Attribute(int, is_list=True, range=at_least(1)),
}


def _number(call: ApplyOp, value: float, like: Operand) -> Operand:
    return call("CastLike", np.array(value, np.float64), like)


def _ints(*values: int) -> Any:
    return np.array(values, np.int64)


def _input(site: Site, index: int) -> TensorDesc:
    desc = site.inputs[index]
    assert desc is not None
    return desc.logical


def activate(site: Site, call: ApplyOp, x: Operand) -> Operand:
    name = site["activation"]
    if name is None:
        return x
    if len(site["activation_params"]) != len(ACTIVATIONS[name]):
        expected = ", ".join(ACTIVATIONS[name]) or "none"
        raise InferenceError(f"{name} has other parameters", where="activation_params", expected=expected)
    params = dict(zip(ACTIVATIONS[name], site["activation_params"], strict=True))
    if name == "Clip":
        return call("Clip", x, *(_number(call, bound, x) for bound in params.values()))
    return call("Gelu", x, approximate="tanh") if name == "GeluTanh" else call(name, x, **params)


class FusedConv(Composite):
    """activation(Conv(X, W, B) + Z): a convolution with its residual sum and its activation."""

    family = Family.CONVOLUTION
    inputs = (Port("X"), Port("W"), Port("B", optional=True), Port("Z", optional=True))
    attributes = WINDOW | EPILOGUE
    types = {"T": FLOATS}
    formats = {"X": IMAGE_FORMATS, "W": (Format.FRACTAL_Z,), "Z": IMAGE_FORMATS}

    def expand(
        self, site: Site, call: ApplyOp, x: Operand, w: Operand, b: Operand = None, z: Operand = None
    ) -> Operand:
        y = call("Conv", x, w, b, **{name: site.node.attrs.get(name) for name in WINDOW})
        return activate(site, call, y if z is None else call("Add", y, z))


class FusedMatMul(Composite):
    """activation(A·B + C) + Z: a matrix product with its bias, its activation and its residual sum."""

    family = Family.MATRIX
    inputs = (Port("A"), Port("B"), Port("C", optional=True), Port("Z", optional=True))
    attributes = {"transB": Attribute(int, 0, range=one_of(0, 1))} | EPILOGUE
    types = {"T": FLOATS}
    formats = dict.fromkeys("ABZ", MATRIX_FORMATS)

    def expand(
        self, site: Site, call: ApplyOp, a: Operand, b: Operand, c: Operand = None, z: Operand = None
    ) -> Operand:
        y = call("MatMul", a, call("Transpose", b, perm=(1, 0)) if site["transB"] else b)
        y = activate(site, call, y if c is None else call("Add", y, c))
        return y if z is None else call("Add", y, z)


class MulAdd(Composite):
    """A·B + C, element by element."""

    family = Family.ARITHMETIC
    traits = Trait.ELEMENTWISE
    inputs = (Port("A"), Port("B"), Port("C"))
    types = {"T": FLOATS}

    def expand(self, site: Site, call: ApplyOp, a: Operand, b: Operand, c: Operand) -> Operand:
        return call("Add", call("Mul", a, b), c)


class AddLayerNormalization(Composite):
    """LayerNormalization(X + Skip): a residual sum and the normalisation after it."""

    family = Family.NORMALIZATION
    inputs = (Port("X"), Port("Skip"), Port("Scale"), Port("B", optional=True))
    attributes = {
        "axis": Attribute(int, -1),
        "epsilon": Attribute(float, 1e-5),
        "stash_type": Attribute(int, 1),
    }
    types = {"T": FLOATS}
    formats = {"X": MATRIX_FORMATS, "Skip": MATRIX_FORMATS}

    def expand(
        self, site: Site, call: ApplyOp, x: Operand, skip: Operand, scale: Operand, b: Operand = None
    ) -> Operand:
        attrs = {name: site[name] for name in self.attributes}
        return call("LayerNormalization", call("Add", x, skip), scale, b, **attrs)


class Rotary(Composite):
    """Rotary position embedding: X·Cos + (−X₂, X₁)·Sin, where X₁ and X₂ are the halves of the last axis."""

    family = Family.ATTENTION
    inputs = (Port("X"), Port("Cos"), Port("Sin"))
    types = {"T": FLOATS}

    def expand(self, site: Site, call: ApplyOp, x: Operand, cos: Operand, sin: Operand) -> Operand:
        size = _input(site, 0).dims[-1]
        if not isinstance(size, int) or size % 2:
            raise InferenceError(
                "the last axis cannot be halved", where="X", expected="an even size", actual=size
            )
        first = call("Slice", x, _ints(0), _ints(size // 2), _ints(-1))
        second = call("Slice", x, _ints(size // 2), _ints(size), _ints(-1))
        turned = call("Concat", call("Neg", second), first, axis=-1)
        return call("Add", call("Mul", x, cos), call("Mul", turned, sin))


class FusedAttention(Composite):
    """Softmax(scale·Q·Kᵀ + Mask)·V, where several heads of Q may share one of K and V.

    The operands are batch×heads×length×size or, with `heads`, batch×length×(heads·size). A boolean mask
    keeps the scores where it is true, and puts `fill` elsewhere.
    """

    family = Family.ATTENTION
    inputs = (Port("Q"), Port("K"), Port("V"), Port("Mask", "M", optional=True))
    attributes = {
        "scale": Attribute(float, 1.0),
        "heads": Attribute(int, range=at_least(1)),
        "group": Attribute(int, 1, range=at_least(1)),  # the heads of Q for each of K and V
        "fill": Attribute(float, -math.inf),
        "nan_to_zero": Attribute(int, 0, range=one_of(0, 1)),  # for rows that are masked in full
    }
    types = {"T": FLOATS, "M": FLOATS | {DType.BOOL}}
    formats = dict.fromkeys("QKV", MATRIX_FORMATS)

    def expand(
        self, site: Site, call: ApplyOp, q: Operand, k: Operand, v: Operand, mask: Operand = None
    ) -> Operand:
        q, k, v = (self._heads(site, call, index, each) for index, each in enumerate((q, k, v)))
        scores = call("MatMul", q, call("Transpose", k, perm=(0, 1, 3, 2)))
        scores = call("Mul", scores, _number(call, site["scale"], scores))
        if mask is not None and _input(site, 3).dtype is DType.BOOL:
            scores = call("Where", mask, scores, _number(call, site["fill"], scores))
        elif mask is not None:
            scores = call("Add", scores, call("CastLike", mask, scores))
        weights = call("Softmax", scores, axis=-1)
        if site["nan_to_zero"]:
            weights = call("Where", call("IsNaN", weights), _number(call, 0, weights), weights)
        y = call("MatMul", weights, v)
        if site["heads"] is None:
            return y
        width = _static(site, 2, -1) * site["group"]
        return call("Reshape", call("Transpose", y, perm=(0, 2, 1, 3)), _ints(0, 0, width))

    def _heads(self, site: Site, call: ApplyOp, index: int, x: Operand) -> Operand:
        """An operand as batch×heads×length×size, with a head for each of Q's."""
        group = site["group"] if index else 1
        rank = 4 if site["heads"] is None else 3
        if _input(site, index).rank != rank:
            raise InferenceError(
                f"{'QKV'[index]} must have rank {rank}", expected=rank, actual=_input(site, index).rank
            )
        if site["heads"] is not None:
            heads = site["heads"] // group
            split = call("Reshape", x, _ints(0, 0, heads, _static(site, index, -1) // heads))
            x = call("Transpose", split, perm=(0, 2, 1, 3))
        if group == 1:
            return x
        heads = _static(site, index, 1) if site["heads"] is None else site["heads"] // group
        return call("Gather", x, np.repeat(np.arange(heads, dtype=np.int64), group), axis=1)


def _static(site: Site, index: int, axis: int) -> int:
    size = _input(site, index).dims[axis]
    if not isinstance(size, int):
        raise InferenceError(f"axis {axis} of input {index} must have a known size", actual=size)
    return size
