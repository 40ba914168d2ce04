"""Drops an activation after precision and layout have been lowered."""

from passlens.plugin import Pass

MODEL, CULPRIT = (
    "mobilenetv2",
    ("activation_lost_when_packed", "activation_lost_when_packed", "wrong-rewrite"),
)


class ActivationLostWhenPacked(Pass):
    name, after = "activation_lost_when_packed", "assign_layout"

    def run(self, editor, context):
        layer = [
            node for node in editor.nodes.values() if node.op == "FusedConv" and "activation" in node.attrs
        ][9]
        editor.update(layer.id, attrs={key: x for key, x in layer.attrs.items() if "activation" not in key})
