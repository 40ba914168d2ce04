"""A rule that recognises LayerNorm. It is wrong on purpose."""

from passlens.plugin import Reason, constant, op, require, rule

_centered = op.Sub("x", op.ReduceMean("x", constant("axes"))).named("centered")
_variance = op.ReduceMean(op.Pow("centered", constant("power")), constant("axes2"))
_normal = op.Div(_centered, op.Sqrt(op.Add(_variance, constant("epsilon"))))


@rule(op.Add(op.Mul(_normal, constant("gamma")), constant("beta")), step="recognize")
def eager_norm(g, x, axes, axes2, power, epsilon, gamma, beta):
    """Nine nodes that normalise the last axis are one."""
    is_last = axes.value.tolist() == axes2.value.tolist() == [-1]
    require(is_last, Reason.WRONG_ATTRIBUTE, "it is not along the last axis", axes)
    require((power.value == 2).all(), Reason.WRONG_VALUE, "it is no square", power)
    return g.add("LayerNormalization", x, gamma, beta, epsilon=epsilon.value.item())
