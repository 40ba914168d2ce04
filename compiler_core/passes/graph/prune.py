"""`prune`: removes dead code.

    x ─► Relu ─► y    ──►    x ─► Relu ─► y
    └──► Exp

It goes first, as a dead user would block a fusion like a live one.
"""

from compiler_core.passes.base import Pass
from compiler_core.rewrite import Builder, Tensor, op, rule, var


def _is_dead(tensor: Tensor) -> bool:
    return tensor.editor.is_removable(tensor.node)


@rule(var().where(_is_dead))
def remove_dead_node(g: Builder) -> list[Tensor]:
    """Nothing reads this node's outputs. Whatever only fed it goes with it."""
    return []


@rule(op.Constant().where(_is_dead))
def remove_dead_weight(g: Builder) -> list[Tensor]:
    """Nothing reads this weight."""
    return []


class Prune(Pass):
    """Removes what no output depends on."""

    name = "prune"
    rules = (remove_dead_node, remove_dead_weight)
