"""`normalize`: differences between opsets end here."""

from ..context import Context
from ..rewrite import Editor
from .base import Pass


class Normalize(Pass):
    """Brings each native op to its current version, so that later passes know only one."""

    name = "normalize"
    required = True

    def run(self, editor: Editor, context: Context) -> None:
        for node in list(editor.nodes.values()):
            if node.outputs is not None and editor.registry.is_outdated(node):
                editor.update(node.id, opset=None)
        editor.commit("use_current_opset")
