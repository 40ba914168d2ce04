"""The layers that `fuse_int8` makes: a product of 8-bit integers, with all that surrounds it in one kernel.

    sums = (X − x_zero) · (W − WZero)                  in int32, exactly
    real = sums × x_scale × WScale + B                 and then the residual Z and the activation
    Y    = round(real / y_scale) + y_zero              or `real` itself, if there is no y_scale

Z is a float or, with z_scale and z_zero, an 8-bit integer. `expand` decomposes a layer between
DequantizeLinear and QuantizeLinear, for its inferer and its export. `evaluate` does as the cube does.
"""

import math
from typing import Any, ClassVar

import numpy as np

from ..ir import Array, DType, Format, TensorDesc
from ..ir.dtypes import FLOATS
from ..metadef import Attribute, Family, InferenceError, Port, Site, one_of
from ..metadef.schema import AttributeRange
from .composite import ApplyOp, Composite, Operand, compute
from .convolution import per_channel
from .fused import EPILOGUE, WINDOW, activate
from .operands import IMAGE_FORMATS, MATRIX_FORMATS, dtype_of
from .quantization import integer_conv, integer_matmul, saturated

BYTES = frozenset({DType.INT8, DType.UINT8})
INT8_OPS = ("Int8Conv", "Int8MatMul")

_POSITIVE = AttributeRange("above 0", lambda value: 0 < value < math.inf)
_SCALING = {
    "x_scale": Attribute(float, required=True, range=_POSITIVE),
    "z_scale": Attribute(float, range=_POSITIVE),
    "y_scale": Attribute(float, range=_POSITIVE),
    **dict.fromkeys(("x_zero", "z_zero", "y_zero"), Attribute(int, 0)),
    "to": Attribute(int, DType.FLOAT32.code),
}


class _Int8Layer(Composite):
    inputs = (
        Port("X", "TX"),
        Port("W", "TW"),
        Port("B", "F", optional=True),
        Port("Z", "TZ", optional=True),
        Port("WScale", "F"),
        Port("WZero", "TW", optional=True),
    )
    outputs = (Port("Y", "TY"),)
    types = {"TX": BYTES, "TW": BYTES, "F": frozenset({DType.FLOAT32}), "TZ": BYTES | FLOATS}
    adds_first: ClassVar[bool]  # whether Z is added before the activation

    def channel_axis(self, site: Site) -> int:
        """The axis of W along which WScale runs."""
        raise NotImplementedError

    def product(self, site: Site, call: ApplyOp, x: Operand, w: Operand, b: Operand) -> Operand:
        raise NotImplementedError

    def scaled_sums(self, site: Site, x: Array, w: Array, zero: Any, factor: Array, b: Any) -> Any:
        raise NotImplementedError

    def infer(self, site: Site, *inputs: TensorDesc | None) -> TensorDesc:
        z = inputs[3]
        if (dtype_of(site, "to") in BYTES) != bool(site["y_scale"]):
            raise InferenceError("an 8-bit result, and no other, needs a y_scale", where="y_scale")
        if bool(z and z.dtype in BYTES) != bool(site["z_scale"]):
            raise InferenceError("an 8-bit residual, and no other, needs a z_scale", where="z_scale")
        return super().infer(site, *inputs)

    def expand(self, site: Site, call: ApplyOp, *inputs: Operand) -> Operand:
        x, w, b, z, w_scale, *w_zero = inputs

        def grid(name: str, desc: TensorDesc | None = None) -> tuple[Array, Array]:
            dtype = desc.dtype if desc else dtype_of(site, "to")
            return np.array(site[f"{name}_scale"], np.float32), np.array(site[f"{name}_zero"], dtype.numpy)

        x = call("DequantizeLinear", x, *grid("x", site.inputs[0]))
        w = call("DequantizeLinear", w, w_scale, *w_zero, axis=self.channel_axis(site))
        if site["z_scale"]:
            z = call("DequantizeLinear", z, *grid("z", site.inputs[3]))
        elif z is not None:
            z = call("Cast", z, to=DType.FLOAT32.code)
        y = self._finish(site, call, self.product(site, call, x, w, b), z)
        return call("QuantizeLinear", y, *grid("y")) if site["y_scale"] else call("Cast", y, to=site["to"])

    def evaluate(self, site: Site, *inputs: Any) -> Array:
        x, w, b, z, w_scale, *rest = inputs
        y = self.scaled_sums(site, x, w, rest[0] if rest else None, w_scale * site["x_scale"], b)
        if z is not None:
            z = z.astype(y.dtype, copy=False)
            z = (z - site["z_zero"]) * site["z_scale"] if site["z_scale"] else z
        result: Array = self._finish(site, compute, y, z)
        if not site["y_scale"]:
            return result
        return saturated(np.rint(result / site["y_scale"]) + site["y_zero"], dtype_of(site, "to"))

    def _finish(self, site: Site, call: ApplyOp, y: Operand, z: Operand) -> Operand:
        if z is None:
            return activate(site, call, y)
        if self.adds_first:
            return activate(site, call, call("Add", y, z))
        return call("Add", activate(site, call, y), z)


def _accumulated(sums: Array, like: Array) -> Array:
    """The sums as the cube's int32 accumulator holds them, in the dtype of what they are multiplied by."""
    return sums.astype(np.int64).astype(np.int32).astype(like.dtype)


class Int8Conv(_Int8Layer):
    """FusedConv on 8-bit integers: exact int32 sums, scaled for each channel, and quantised again."""

    family = Family.CONVOLUTION
    attributes = WINDOW | EPILOGUE | _SCALING
    formats = {"X": IMAGE_FORMATS, "W": (Format.FRACTAL_Z,), "Z": IMAGE_FORMATS}
    adds_first = True

    def channel_axis(self, site: Site) -> int:
        return 0

    def product(self, site: Site, call: ApplyOp, x: Operand, w: Operand, b: Operand) -> Operand:
        return call("Conv", x, w, b, **{name: site.node.attrs.get(name) for name in WINDOW})

    def scaled_sums(self, site: Site, x: Array, w: Array, zero: Any, factor: Array, b: Any) -> Any:
        sums = integer_conv(site, x, w, np.array(site["x_zero"]), zero)
        y = _accumulated(sums, factor) * per_channel(factor, x.ndim)
        return y if b is None else y + per_channel(b, x.ndim)


class Int8MatMul(_Int8Layer):
    """FusedMatMul on 8-bit integers: exact int32 sums, scaled for each column, and quantised again."""

    family = Family.MATRIX
    attributes = {"transB": Attribute(int, 0, range=one_of(0, 1))} | EPILOGUE | _SCALING
    formats = dict.fromkeys("XWZ", MATRIX_FORMATS)
    adds_first = False

    def channel_axis(self, site: Site) -> int:
        return 0 if site["transB"] else -1

    def product(self, site: Site, call: ApplyOp, x: Operand, w: Operand, b: Operand) -> Operand:
        y = call("MatMul", x, call("Transpose", w, perm=(1, 0)) if site["transB"] else w)
        return y if b is None else call("Add", y, b)

    def scaled_sums(self, site: Site, x: Array, w: Array, zero: Any, factor: Array, b: Any) -> Any:
        sums = integer_matmul(x, w.T if site["transB"] else w, np.array(site["x_zero"]), zero)
        y = _accumulated(sums, factor) * (factor.reshape(()) if factor.size == 1 else factor)
        return y if b is None else y + b
