"""Takes one pooling for another."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "resnet50", ("simplify", "max_pool_as_average", "wrong-rewrite")


@rule(op.MaxPool("x"), step="simplify")
def max_pool_as_average(g, root, x):
    return g.add("AveragePool", x, **{name: root[name] for name in ("kernel_shape", "pads", "strides")})
