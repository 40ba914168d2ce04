"""Takes two layers with the same input and shapes for duplicates."""

from passlens.plugin import Pass, Ref

MODEL, CULPRIT = "minilm", ("merged_by_shape", "merged_by_shape", "wrong-rewrite")


class MergedByShape(Pass):
    name, after = "merged_by_shape", "deduplicate"

    def run(self, editor, context):
        first, second, *_ = [node for node in editor.nodes.values() if node.op == "MatMul"]
        editor.redirect(Ref(second.id), Ref(first.id))
