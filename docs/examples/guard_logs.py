"""A new pass."""

from passlens.plugin import Pass, Ref


class GuardLogs(Pass):
    """Puts an Abs before each Log, to see whether a negative number is what makes the NaN."""

    name = "guard_logs"
    after = "simplify"

    def run(self, editor, context):
        for log in [node for node in editor.nodes.values() if node.op == "Log"]:
            guard = editor.add("Abs", log.inputs, near=log)
            editor.update(log.id, inputs=(Ref(guard.id),))
            editor.commit("guard_log")
