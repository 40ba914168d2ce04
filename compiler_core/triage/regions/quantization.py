"""How far a region may differ because it rounds to integers."""

import re
from collections.abc import Iterable

import ml_dtypes
import numpy as np

from compiler_core.execute.distances import distance, epsilon
from compiler_core.ir import CONSTANT, Node
from compiler_core.ir.dtypes import HALVES
from compiler_core.metadef import Value
from compiler_core.passes.int8.fuse_int8 import FuseInt8

from .terms import Check, TermOutput
from .values import Read, TriageContext, run_region

FEW, FEW_IN_HALF = 0.01, 0.2  # of the elements; a wrong way to round would flip about half
REQUANTIZED = 0.3  # of the noise of whole steps, if the old region has rounded in the same places
_QUANTIZING = re.compile(r"[Qq]uantize|QLinear|NBits|Integer|Bnb4|\.Q[A-Z]")


def quantizes(nodes: Iterable[Node]) -> bool:
    return any(_QUANTIZING.search(node.op) or _is_integer_weight(node) for node in nodes)


def _is_integer_weight(node: Node) -> bool:
    desc = node.weight.desc if node.op == CONSTANT else None
    return desc is not None and desc.dtype.is_integer and desc.dtype.bits <= 8 and desc.rank > 1


def only_flips(check: Check, old: Value, new: Value) -> bool:
    """Integer sums are exact where float ones round, so a value between two steps may land on the other."""
    if check.origin.step != FuseInt8.name or not isinstance(old, np.ndarray):
        return False
    if old.dtype not in (np.int8, np.uint8):
        return False
    moves = np.abs(new.astype(np.int16) - old)
    in_half = any(desc and desc.dtype in HALVES for term in check.old for desc in term.descs)
    return bool(moves.max(initial=0) <= 1 and moves.sum() <= 2 + (FEW_IN_HALF if in_half else FEW) * old.size)


def is_quantized(check: Check, old: bool = False) -> bool:
    return quantizes(term.node for term in (*check.side(old)[0], *(x.term for x in check.leaves(old))))


def is_quantization_noise(context: TriageContext, check: Check, read: Read, old: Value, new: Value) -> bool:
    """Whether the new region is no further off than it moves if each of its integers moves by one step."""
    if not is_quantized(check) or (error := distance(new, old)) >= 1:
        return False
    was_quantized, clipped = is_quantized(check, old=True), []

    def moved(value: Value, tensor: TermOutput) -> Value:
        if tensor.term.node.op == "QuantizeLinear" and not tensor.term.is_fixed:
            clipped.append(_is_saturated(value))
        return moved_by_a_step(value, tensor)

    noise = distance(run_region(context.interpreter(), *check.side(old=False), read, moved)[0], new)
    return error <= noise * REQUANTIZED if was_quantized else error <= noise or any(clipped)


def _is_saturated(value: Value) -> bool:
    """Whether a range that calibration chose too narrow has cut off values."""
    if value.dtype.kind not in "iu":
        return False
    info = ml_dtypes.iinfo(value.dtype)
    return bool(np.count_nonzero(value == info.max) + np.count_nonzero(value == info.min) > 0)


def moved_by_a_step(value: Value, tensor: TermOutput) -> Value:
    desc = tensor.desc
    if desc is None or desc.container or value.size < 2 or desc.dtype.bits > 16 or desc.dtype in HALVES:
        return value
    signs = np.random.default_rng(0).integers(0, 2, value.shape, np.int8) * 2 - 1
    if desc.dtype.is_float:
        return (value.astype(np.float32) * (1 + epsilon(desc.dtype) * signs)).astype(value.dtype)
    if not desc.dtype.is_integer:
        return value
    info = ml_dtypes.iinfo(value.dtype)
    return np.clip(value.astype(np.int32) + signs, info.min, info.max).astype(value.dtype)
