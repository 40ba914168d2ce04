"""Collectives that are fused with RMSNorm, and the MX formats that they can give their result in."""

from collections.abc import Sequence
from typing import Any

from compiler_core.builder.errors import BuildError
from compiler_core.builder.staging import stage, stage_node, tensor
from compiler_core.builder.types import DTypeLike, as_float
from compiler_core.builder.value import Value
from compiler_core.ir import DType
from compiler_core.ops.microscaling import ELEMENT_TYPES, MXFP6, MXFP8

from .collectives import exchange, listed
from .elementwise import cast

_FORMATS = {"mxfp8": MXFP8[0], "mxfp6": MXFP6[0], **ELEMENT_TYPES}


def allgather_rms_norm(
    inputs: Sequence[Value],
    gammas: Sequence[Value],
    epsilon: float = 1e-5,
    weight_offset: float = 0.0,
    *,
    quantize: str | None = None,
) -> tuple[list[Value], ...]:
    """`allgather` along the rows, then `rms_norm` by each device's gamma + `weight_offset`.

    Gives (normed, gathered). With `quantize`, "mxfp8" or "mxfp6", it gives (elements, scales, gathered).
    """
    return _fused("AllGatherRMSNorm", "allgather_rms_norm", inputs, gammas, epsilon, weight_offset, quantize)


def reduce_scatter_rms_norm(
    inputs: Sequence[Value],
    gammas: Sequence[Value],
    epsilon: float = 1e-5,
    weight_offset: float = 0.0,
    *,
    quantize: str | None = None,
) -> tuple[list[Value], ...]:
    """`reducescatter` along the rows, then `rms_norm` by each device's gamma + `weight_offset`.

    Gives (normed, summed). With `quantize`, "mxfp8" or "mxfp6", it gives (elements, scales, summed).
    """
    name = "reduce_scatter_rms_norm"
    return _fused("ReduceScatterRMSNorm", name, inputs, gammas, epsilon, weight_offset, quantize)


def quantize_mx(x: Value, format: str = "mxfp8") -> tuple[Value, Value]:
    """The elements in "mxfp8" or "mxfp6", and a scale for each block of 32 along the last axis."""
    elements, scales = stage_node("QuantizeMX", [tensor(x, "quantize_mx")], {"element": _element(format)}, 2)
    return elements, scales


def dequantize_mx(elements: Value, scales: Value, dtype: DTypeLike = DType.FLOAT32) -> Value:
    """The numbers that MX elements and their scales stand for."""
    return cast(
        stage("DequantizeMX", tensor(elements, "dequantize_mx"), tensor(scales, "dequantize_mx")), dtype
    )


def _fused(
    op: str, name: str, inputs: Any, gammas: Any, epsilon: float, weight_offset: float, quantize: str | None
) -> tuple[list[Value], ...]:
    epsilon = as_float(epsilon, "epsilon")
    if as_float(weight_offset, "weight_offset"):
        gammas = [each + weight_offset for each in listed(gammas, name)]
    if quantize is None:
        return tuple(exchange(op, name, [inputs, gammas], 2, epsilon=epsilon))
    attrs = {"epsilon": epsilon, "element": _element(quantize)}
    elements, residuals, scales = exchange(op, name, [inputs, gammas], 3, **attrs)
    return elements, scales, residuals


def _element(format: str) -> str:
    if str(format).lower() not in _FORMATS:
        raise BuildError(f"there is no MX format {format!r}; choose from {', '.join(_FORMATS)}")
    return str(_FORMATS[str(format).lower()])
