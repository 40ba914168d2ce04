"""`fold_shapes`: the earlier clean-up once more, now that every size is a number.

    x ─► Shape ─► Gather ─► Range ─► Add    ──►    [0, 1, … 127] ─► Add

It has no rules of its own.
"""

from compiler_core.passes.base import Pass

from .deduplicate import Deduplicate
from .fold_constants import FoldConstants
from .simplify import Simplify


class FoldShapes(Pass):
    """Folds the arithmetic on sizes that `specialize` has turned into constants, and tidies up after it."""

    name = "fold_shapes"
    rules = (*FoldConstants.rules, *Simplify.rules, *Deduplicate.rules)
