"""`deduplicate`: common subexpression elimination.

    x ─► Exp ─► a    ──►    x ─► Exp ─► a, b
    └──► Exp ─► b

Nodes are visited in order, so the users of two merged nodes are merged too in the same sweep.
"""

from collections.abc import Hashable
from typing import Any

from compiler_core.ir import CONSTANT, Node, Ref, TensorDesc, Weight
from compiler_core.metadef import Trait
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, Rule

MAX_ORIGINS = 256  # each rewrite records the list anew, so an endless one would cost quadratic memory


@Rule.of
def merge_duplicates(editor: Editor) -> None:
    """Two nodes with the same op, inputs and attributes give the same result, so the first serves both."""
    first: dict[Hashable, int] = {}
    for id in [node.id for node in editor.freeze().operators if not node.bodies]:
        if id not in editor.nodes:
            continue
        key = _key(editor, editor[id])
        if first.get(key) not in editor.nodes:
            first[key] = id
        elif editor.traits(editor[id]) & (Trait.RANDOM | Trait.EFFECTS) or editor[id].after:
            message = f"{editor[id].name} looks like {editor[first[key]].name}, but may give another result"
            editor.log.refusals.append(Refusal(merge_duplicates.name, Reason.EFFECT, message, id, id, (id,)))
        else:
            _merge(editor, editor[first[key]], editor[id])


def _merge(editor: Editor, kept: Node, duplicate: Node) -> None:
    for output in range(len(duplicate.tensor_names)):
        editor.bypass(Ref(duplicate.id, output), Ref(kept.id, output))
    editor.update(
        kept.id, origins=kept.origins + duplicate.origins[: max(0, MAX_ORIGINS - len(kept.origins))]
    )
    editor.commit(merge_duplicates.name, merge_duplicates.source, root=kept.id)


def _key(editor: Editor, node: Node) -> Hashable:
    metadef = editor.registry.of(node)
    inputs = [_input_key(editor, ref) for ref in node.inputs]
    attrs = frozenset((name, _value_key(value)) for name, value in {**metadef.defaults, **node.attrs}.items())
    unordered = Trait.COMMUTATIVE in metadef.op.traits and len(inputs) == 2
    operands = frozenset(inputs) if unordered else tuple(inputs)
    place = node.device, node.side_stream
    return node.op, node.opset, place, operands, len(inputs), attrs, tuple(map(bool, node.tensor_names))


def _input_key(editor: Editor, ref: Ref | None) -> Hashable:
    if ref is None:
        return None
    producer = editor[ref.node]
    return _value_key(producer.weight) if producer.op == CONSTANT else ref


def _value_key(value: Any) -> Hashable:
    """Small constants are compared by their bytes and large ones by identity, so no weight is read."""
    if isinstance(value, Weight):
        return value if value.desc.value is None else (value.desc, value.desc.value.tobytes())
    if isinstance(value, tuple):
        return tuple(map(_value_key, value))
    return value if isinstance(value, TensorDesc) else repr(value)  # 0.0 and -0.0 differ, as do 1 and 1.0


class Deduplicate(Pass):
    """Computes once what the model computes twice."""

    name = "deduplicate"
    rules = (merge_duplicates,)
