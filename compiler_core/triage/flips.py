"""Integer sums are exact where float ones round, so a value between two steps may land on the other one."""

import numpy as np

from ..ir.dtypes import HALVES
from ..metadef import Value
from ..passes.int8.fuse_int8 import FuseInt8
from .check_plan import Check

FEW, FEW_IN_HALF = 0.01, 0.2  # of the elements; a wrong way to round would flip about half


def only_flips(check: Check, old: Value, new: Value) -> bool:
    """Whether a rewrite to integer arithmetic has moved a few 8-bit elements by one step, and no more."""
    if check.origin.step != FuseInt8.name or not isinstance(old, np.ndarray):
        return False
    if old.dtype not in (np.int8, np.uint8):
        return False
    moves = np.abs(new.astype(np.int16) - old)
    in_half = any(desc and desc.dtype in HALVES for term in check.old for desc in term.descs)
    return bool(moves.max(initial=0) <= 1 and moves.sum() <= 2 + (FEW_IN_HALF if in_half else FEW) * old.size)
