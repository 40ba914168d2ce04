"""HLO's ops and types as the page needs to know them. Only XLA runs them."""

import re
from functools import cache

from compiler_core.ir import UNKNOWN, DType, TensorDesc
from compiler_core.metadef import Family, Registry

from ..opaque_ops import opaque_registry
from .worker.hlo_text import ArrayShape

DOMAIN = "hlo."
FUSION = f"{DOMAIN}fusion"
NO_TENSOR = TensorDesc(DType.UINT8, (0,))  # a token, or a type that we lack

_FAMILIES = {
    Family.CONVOLUTION: r"convolution",
    Family.MATRIX: r".*dot|cholesky|triangular-solve|fft",
    Family.NORMALIZATION: r"batch-norm-.*",
    Family.POOLING: r"reduce-window|select-and-scatter",
    Family.REDUCTION: r"reduce|sort|topk",
    Family.CONTROL: r"while|conditional|call|map|async-.*|after-all|opt-barrier",
    Family.COMMUNICATION: r".*all-.*|reduce-scatter|collective-.*|(send|recv)(-done)?|(in|out)feed",
    Family.CONVERSION: r"copy.*|.*convert|reduce-precision",
    Family.ACTIVATION: r"tanh|logistic|clamp",
    Family.INDEXING: r"gather|scatter|.*slice|select",
    Family.SHAPE: r".*reshape|bitcast|broadcast|transpose|concatenate|pad|reverse|iota|.*tuple.*|.*-size",
    Family.OTHER: r"custom-call|rng.*",
}
_TYPES = {dtype.short: dtype for dtype in DType if not dtype.short.startswith(("f8", "i", "str"))}
_TYPES |= {f"s{dtype.bits}": dtype for dtype in DType if dtype.is_integer and not dtype.is_unsigned}
_TYPES |= {
    str(dtype.numpy).replace("float", "f").replace("_", ""): dtype for dtype in DType if dtype.is_float
}
_TYPES["pred"] = DType.BOOL


def _family(op: str) -> Family | None:
    fitting = (
        family for family, pattern in _FAMILIES.items() if re.fullmatch(pattern, op.removeprefix(DOMAIN))
    )
    return next(fitting, Family.ARITHMETIC) if op.startswith(DOMAIN) else None


@cache
def hlo_registry() -> Registry:
    return opaque_registry(_family, kernels=[FUSION])


def is_known(shape: ArrayShape) -> bool:
    return shape.type in _TYPES


def descriptor(shape: ArrayShape) -> TensorDesc:
    """A type of 8 bits or fewer that ONNX lacks is shown as its bytes."""
    if shape.type in ("token", "opaque"):
        return NO_TENSOR
    sizes = tuple(UNKNOWN if size is None else size for size in shape.dims)
    return TensorDesc(_TYPES.get(shape.type, DType.UINT8), sizes, layout=shape.layout)
