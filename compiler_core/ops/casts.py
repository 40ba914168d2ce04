"""Conversions between dtypes."""

from dataclasses import replace

import ml_dtypes
import numpy as np

from ..ir import Array, DType, TensorDesc
from ..metadef import Family, Op, Site, Trait, one_of
from ..support.errors import UnsupportedError
from .operands import FLAG, dtype_of

FLOAT8 = frozenset({DType.FLOAT8_E4M3FN, DType.FLOAT8_E4M3FNUZ, DType.FLOAT8_E5M2, DType.FLOAT8_E5M2FNUZ})


def cast(x: Array, dtype: DType, saturate: bool = True, round_mode: str = "up") -> Array:
    source = DType.from_numpy(x.dtype)
    if source is dtype:
        return x
    if DType.STRING in (source, dtype):
        raise UnsupportedError("casts to and from strings")
    if source.bits < 8 or (source.is_float and source.bits == 8):  # narrow types convert only to wide ones
        x = x.astype(np.float32 if source.is_float else np.int8)
    if dtype is DType.FLOAT8_E8M0:
        return _power_of_two(x, saturate, round_mode)
    if dtype in FLOAT8 and saturate:
        largest = float(ml_dtypes.finfo(dtype.numpy).max)
        x = np.clip(x, -largest, largest)
    if dtype.is_integer and dtype.bits < 8:
        x = x.astype(np.float32 if source.is_float else np.int64)
    return x.astype(dtype.numpy)


def _power_of_two(x: Array, saturate: bool, round_mode: str) -> Array:
    """float8e8m0 is an exponent alone: 0 to 254 stand for 2^-127 to 2^127, and 255 for NaN."""
    size = np.abs(x.astype(np.float64))
    fraction, exponent = np.frexp(np.clip(size, 2.0**-129, 2.0**128))  # the fraction is from 0.5 up to 1
    goes_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}[round_mode]
    code = exponent + 126 + goes_up
    code = np.clip(code, 0, 254) if saturate else np.where((code < 0) | (code > 254), 255, code)
    return np.where(np.isnan(size), 255, code).astype(np.uint8).view(DType.FLOAT8_E8M0.numpy)


class _Cast(Op):
    family = Family.CONVERSION
    ranges = {"saturate": FLAG, "round_mode": one_of("up", "down", "nearest")}

    def target(self, site: Site) -> DType:
        raise NotImplementedError

    def infer(self, site: Site, x: TensorDesc, like: TensorDesc | None = None) -> TensorDesc:
        return replace(x, dtype=self.target(site))

    def evaluate(self, site: Site, x: Array, like: Array | None = None) -> Array:
        return cast(x, self.target(site), site["saturate"], site["round_mode"])

    def propagate(self, site: Site, x: TensorDesc, like: TensorDesc | None = None) -> Array | None:
        if x.constant is not None:
            with np.errstate(all="ignore"):
                return self.evaluate(site, x.constant)
        return x.value if self.target(site) in (DType.INT32, DType.INT64) else None  # these hold any size


class Cast(_Cast):
    """Converts to another dtype."""

    traits = Trait.ELEMENTWISE

    def target(self, site: Site) -> DType:
        return dtype_of(site, "to")


class CastLike(_Cast):
    """Converts to the dtype of the second input."""

    def target(self, site: Site) -> DType:
        _, like = filter(None, site.inputs)
        return like.dtype
