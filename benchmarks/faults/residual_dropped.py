"""Wires the readers of the last residual sum to one of its operands."""

from passlens.plugin import Pass, Ref

MODEL, CULPRIT = "mobilenetv2", ("residual_dropped", "residual_dropped", "wrong-rewrite")


class ResidualDropped(Pass):
    name, after = "residual_dropped", "simplify"

    def run(self, editor, context):
        total = [node for node in editor.nodes.values() if node.op == "Add"][-1]
        editor.redirect(Ref(total.id), total.inputs[1])
