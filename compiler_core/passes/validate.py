"""`validate`: the gate. No later pass has to cope with a broken graph."""

from ..context import Context
from ..metadef.validation import validate_graph
from ..rewrite import Editor
from .base import Pass


class Validate(Pass):
    """Checks every node: op known, input count, input descriptors, attributes, inference, edges."""

    name = "validate"
    required = True

    def run(self, editor: Editor, context: Context) -> None:
        for diagnostic in validate_graph(editor.freeze(), context.registry, context.cancel)[1]:
            editor.report(diagnostic)
