"""Products with weights that are stored in 8 or 4 bits.

    blocks ─► RepackGGUF ─► DequantizeLinear ─► MatMul

Each format is repacked into ONNX's: integers, and a scale for each block of them. `fold_constants` does that
once, and leaves DequantizeLinear, so the weight stays small.
"""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import ValueLike, cast_to
from compiler_core.builder.staging import stage, stage_node, tensor
from compiler_core.builder.types import as_choice, as_int
from compiler_core.builder.value import Value
from compiler_core.ir import DType
from compiler_core.ir.dims import surely_differ
from compiler_core.ops.repacking import GGUF_BLOCK

from .constants import constant
from .reductions import argsort
from .shapes import flatten, transpose


class QuantizationEncoding(StrEnum):
    """How a weight is stored. Its name as a string does as well."""

    INT8 = "int8"
    GPTQ = "gptq"
    Q4_0 = "q4_0"
    Q8_0 = "q8_0"


@dataclass(frozen=True)
class QuantizationConfig:
    """What a GPTQ checkpoint says of itself."""

    quant_method: str = "gptq"  # which stores each zero point less 1; "gptq_v2" stores it as it is
    bits: int = 4
    group_size: int = 128  # -1: all the inputs are one group
    desc_act: bool = False  # whether the inputs were quantised out of order, which g_idx then records
    sym: bool = True  # whether every zero point is 8, so that qzeros may be left out


class _Repacked(NamedTuple):
    """As DequantizeLinear takes it, with the inputs along the last axis."""

    integers: Value
    scales: Value
    zeros: Value | None = None
    block: int = 0  # 0: a scale for each output, or one for all
    order: Value | None = None  # which input each column belongs to


def dequantize(
    encoding: str, quantized: ValueLike, *parameters: ValueLike, config: QuantizationConfig | None = None
) -> Value:
    """The float32 weight, outputs × inputs, that the operands of `qmatmul` stand for."""
    weight = _repacked(encoding, config, [quantized, *parameters], None)
    y = _restored(weight, transposed=False)
    return y if weight.order is None else stage("Gather", y, argsort(weight.order), axis=1)


def qmatmul(encoding: str, config: QuantizationConfig | None, lhs: Value, *rhs: ValueLike) -> Value:
    """lhs @ dequantize(rhs).T, for N outputs and K inputs. By the encoding, `rhs` is:

    int8: the integers (N×K), scales (N, or one) and, if any, zero points.
    gptq: qweight (int32, K/8×N), scales (groups×N) and, if any, qzeros (int32, groups×N/8) and g_idx (K).
    q4_0, q8_0: GGUF's blocks as uint8, one row for each output.
    """
    if not tensor(lhs, "qmatmul").dtype.is_float:
        raise BuildError(f"qmatmul multiplies floats by a quantised weight, but is given {lhs.desc}")
    weight = _repacked(encoding, config, list(rhs), lhs)
    if weight.integers.rank != 2:
        raise BuildError(f"the weight of qmatmul must be a matrix, not of rank {weight.integers.rank}")
    if lhs.rank and surely_differ(lhs.shape[-1], inputs := weight.integers.shape[1]):
        raise BuildError(
            f"the weight takes {inputs} inputs, but the last axis of {lhs.desc} has {lhs.shape[-1]}"
        )
    if weight.order is not None:  # cheaper than putting the weight back in order
        lhs = stage("Gather", lhs, weight.order, axis=-1)
    return stage("MatMul", lhs, cast_to(_restored(weight, transposed=True), lhs.dtype))


def repack_gguf_quantized_weights(weight: ValueLike, quantization_encoding: str) -> tuple[Value, Value]:
    """GGUF's blocks taken apart: the integers (int4 or int8), and a float32 scale for each 32 of them."""
    encoding = as_choice(quantization_encoding, "the encoding", ("q4_0", "q8_0"))
    integers, scales = stage_node("RepackGGUF", [_operand(weight, None)], {"encoding": encoding}, 2)
    return integers, scales


def _operand(operand: ValueLike, beside: Value | None) -> Value:
    """An array keeps its own dtype here, as the format prescribes it."""
    if isinstance(operand, np.ndarray | np.generic | float):
        return constant(operand, device=None if beside is None else beside.device)
    return tensor(operand, "a quantised weight")


def _repacked(
    encoding: str, config: QuantizationConfig | None, given: list[ValueLike], lhs: Value | None
) -> _Repacked:
    encoding = as_choice(encoding, "the encoding", tuple(QuantizationEncoding))
    least, most = {"int8": (2, 3), "gptq": (2, 4)}.get(encoding, (1, 1))
    if not least <= len(given) <= most:
        count = f"{least} to {most} tensors" if least < most else "one tensor"
        raise BuildError(f"a weight in {encoding} is {count}, not {len(given)}")
    beside = next((each for each in (lhs, *given) if isinstance(each, Value)), None)
    first, *rest = (
        None if each is None and i >= least else _operand(each, beside) for i, each in enumerate(given)
    )
    assert first is not None
    if encoding == "int8":
        return _from_int8(first, *rest)
    if encoding == "gptq":
        return _from_gptq(config, first, *rest)
    return _Repacked(*repack_gguf_quantized_weights(first, encoding), block=GGUF_BLOCK)


def _from_int8(integers: Value, scales: Any, zeros: Any = None) -> _Repacked:
    if integers.dtype not in (DType.INT8, DType.UINT8) or not scales.dtype.is_float:
        raise BuildError(f"int8 takes bytes and float scales, not {integers.dtype} and {scales.dtype}")
    if scales.rank == 2 and scales.shape[1] == 1:  # as `keepdims` leaves them
        scales, zeros = (None if each is None else flatten(each) for each in (scales, zeros))
    return _Repacked(integers, scales, zeros)


def _from_gptq(
    config: QuantizationConfig | None, qweight: Value, scales: Any, qzeros: Any = None, g_idx: Any = None
) -> _Repacked:
    if not isinstance(config, QuantizationConfig):
        raise BuildError(f"gptq needs a QuantizationConfig with its group size, not {config!r}")
    method = as_choice(config.quant_method, "quant_method", ("gptq", "gptq_v2"))
    if config.bits != 4:
        raise BuildError(f"only GPTQ's 4-bit weights are supported, not those of {config.bits} bits")
    if config.desc_act and g_idx is None:
        raise BuildError("with desc_act, the weight needs its g_idx, after qweight, scales and qzeros")
    if not config.sym and qzeros is None:
        raise BuildError("without sym, the weight needs its qzeros, after qweight and scales")
    whole = config.group_size == -1 and qweight.rank
    block = as_int(8 * qweight.shape[0] if whole else config.group_size, "group_size", least=1)
    attrs = {"group_size": block, "zero_offset": int(method == "gptq")}
    integers, scales, zeros, order = stage_node("RepackGPTQ", [qweight, scales, qzeros, g_idx], attrs, 4)
    return _Repacked(integers, scales, zeros, block, None if g_idx is None else order)


def _restored(weight: _Repacked, transposed: bool) -> Value:
    operands = [weight.integers, cast_to(weight.scales, DType.FLOAT32), weight.zeros]
    if transposed:
        operands = [transpose(x, 0, 1) if x is not None and x.rank == 2 else x for x in operands]
    inputs, outputs = (0, 1) if transposed else (-1, 0)
    return stage(
        "DequantizeLinear",
        *operands,
        axis=inputs if weight.block else outputs,
        block_size=weight.block or None,
    )
