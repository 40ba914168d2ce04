"""Element types."""

from __future__ import annotations

from enum import Enum
from typing import Any

import ml_dtypes  # noqa: F401  (teaches NumPy the names of the narrow types)
import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]


class DType(Enum):
    """An element type: its number in ONNX, NumPy's name for it, a short label and its width in bits."""

    FLOAT32 = 1, "float32", "f32", 32
    UINT8 = 2, "uint8", "u8", 8
    INT8 = 3, "int8", "i8", 8
    UINT16 = 4, "uint16", "u16", 16
    INT16 = 5, "int16", "i16", 16
    INT32 = 6, "int32", "i32", 32
    INT64 = 7, "int64", "i64", 64
    STRING = 8, "object", "str", 64
    BOOL = 9, "bool", "bool", 8
    FLOAT16 = 10, "float16", "f16", 16
    FLOAT64 = 11, "float64", "f64", 64
    UINT32 = 12, "uint32", "u32", 32
    UINT64 = 13, "uint64", "u64", 64
    COMPLEX64 = 14, "complex64", "c64", 64
    COMPLEX128 = 15, "complex128", "c128", 128
    BFLOAT16 = 16, "bfloat16", "bf16", 16
    FLOAT8_E4M3FN = 17, "float8_e4m3fn", "f8e4m3", 8
    FLOAT8_E4M3FNUZ = 18, "float8_e4m3fnuz", "f8e4m3uz", 8
    FLOAT8_E5M2 = 19, "float8_e5m2", "f8e5m2", 8
    FLOAT8_E5M2FNUZ = 20, "float8_e5m2fnuz", "f8e5m2uz", 8
    UINT4 = 21, "uint4", "u4", 4
    INT4 = 22, "int4", "i4", 4
    FLOAT4_E2M1 = 23, "float4_e2m1fn", "f4e2m1", 4
    FLOAT8_E8M0 = 24, "float8_e8m0fnu", "f8e8m0", 8
    UINT2 = 25, "uint2", "u2", 2
    INT2 = 26, "int2", "i2", 2
    FLOAT6_E2M3 = 27, "float6_e2m3fn", "f6e2m3", 6
    FLOAT6_E3M2 = 28, "float6_e3m2fn", "f6e3m2", 6

    def __init__(self, code: int, numpy_name: str, short: str, bits: int) -> None:
        self.code = code
        self.numpy = np.dtype(numpy_name)
        self.short = short
        self.bits = bits
        self.is_float = "float" in numpy_name
        self.is_integer = "int" in numpy_name
        self.is_unsigned = numpy_name.startswith("uint")

    def __str__(self) -> str:
        return self.name.lower()

    @staticmethod
    def from_code(code: int) -> DType:
        """The type that ONNX numbers `code`, as in Cast's `to`."""
        if code not in _BY_CODE:
            raise ValueError(f"{code} is not an ONNX element type")
        return _BY_CODE[code]

    @staticmethod
    def from_numpy(dtype: DTypeLike) -> DType:
        dtype = np.dtype(dtype)
        if dtype.kind in "US":
            return DType.STRING
        if dtype not in _BY_NUMPY:
            raise ValueError(f"ONNX has no element type {dtype}")
        return _BY_NUMPY[dtype]


_BY_CODE = {dtype.code: dtype for dtype in DType}
_BY_NUMPY = {dtype.numpy: dtype for dtype in DType}

HALVES = frozenset({DType.FLOAT16, DType.BFLOAT16})
FLOATS = HALVES | {DType.FLOAT32, DType.FLOAT64}
