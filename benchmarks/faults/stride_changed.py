"""Leaves a graph that is not valid."""

from passlens.plugin import Pass

MODEL, CULPRIT = "resnet50", ("stride_changed", "stride_changed", "invalid-graph")


class StrideChanged(Pass):
    name, after = "stride_changed", "simplify"

    def run(self, editor, context):
        layer = [node for node in editor.nodes.values() if node.op == "Conv"][6]
        editor.update(layer.id, attrs=layer.attrs | {"strides": (2, 2)})
