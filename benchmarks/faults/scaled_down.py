"""Scales a tensor down and up again: right in float32, but too small for float16."""

from passlens.plugin import op, rule

MODEL, CULPRIT = "mobilenetv2", ("assign_precision", "lower_region", "underflow")
OPTIONS = {"precision": "fp16"}


@rule(op.GlobalAveragePool("x"))
def scaled_down(g, x):
    for step in ("Mul", "Mul", "Div", "Div"):
        x = g.add(step, x, g.constant(2.0**-13, x.dtype))
    return g.add("ReduceMean", g.add("Relu", x), g.constant([2, 3]))
