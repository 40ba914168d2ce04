"""Scales one weight by 1.001."""

from passlens.plugin import Pass

MODEL, CULPRIT = "resnet50", ("weight_changed_in_place", "weight_changed_in_place", "wrong-rewrite")


class WeightChangedInPlace(Pass):
    name, after = "weight_changed_in_place", "fuse_ops"

    def run(self, editor, context):
        layer = [node for node in editor.nodes.values() if node.op == "FusedConv"][30]
        holder = editor[layer.inputs[1].node]
        weight = holder.weight
        editor.update(holder.id, attrs={"value": weight.derive(weight.desc, lambda w: w * 1.001, [weight])})
