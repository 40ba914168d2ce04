"""`validate`: rejects a broken graph, so that no later pass has to cope with one.

    x: f32 2×3 ─► MatMul(w: f32 4×5)    ──►    error: the inner size is 4 in B but must be 3

It changes nothing. The checks are in metadef/validation.py.
"""

from compiler_core.context import Context
from compiler_core.metadef.validation import validate_graph
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor


class Validate(Pass):
    """Checks every node: op known, input count, input descriptors, attributes, inference, edges."""

    name = "validate"
    required = True

    def run(self, editor: Editor, context: Context) -> None:
        for diagnostic in validate_graph(editor.freeze(), context.registry, context.cancel)[1]:
            editor.report(diagnostic)
