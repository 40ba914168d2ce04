"""Puts a nested graph in the place of the node that holds it.

    y = Call(x) { t = Mul(x, x); y = Relu(t) }      →      t = Mul(x, x); y = Relu(t)

Rules match within one graph, so this is what lets them see across a function's border.
"""

from collections.abc import Sequence
from dataclasses import replace

from compiler_core.ir import INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.metadef import Trait
from compiler_core.ops.control_flow import BRANCHES
from compiler_core.rewrite import Editor, Rule


@Rule.of
def inline_calls(editor: Editor) -> None:
    """Replaces each call of a local function by the function's body."""
    waiting = [node.id for node in editor.nodes.values() if node.op == "Call"]
    for id in waiting:  # it grows by the calls that inlining brings to light
        call = editor.nodes.get(id)
        if call and isinstance(body := call.attrs.get("body"), Graph) and _fits(call, body, call.inputs):
            scope = (*call.scope, call.name.rpartition("/")[2])
            _splice(editor, replace(call, scope=scope), body, call.inputs, inline_calls)
            waiting += [node.id for node in body if node.op == "Call"]


@Rule.of
def inline_taken_branch(editor: Editor) -> None:
    """Replaces an If whose condition is known by the branch that it takes."""
    waiting = [node.id for node in editor.nodes.values() if node.op == "If"]
    for id in waiting:
        node = editor.nodes.get(id)
        condition = editor.input_descs(node)[0] if node and node.outputs else None
        if node and condition and condition.constant is not None:
            body = node.attrs[BRANCHES[bool(condition.constant.item())]]
            _splice(editor, node, body, node.inputs[1:], inline_taken_branch)
            waiting += [inner.id for inner in body if inner.op == "If"]


def _fits(call: Node, body: Graph, arguments: Sequence[Ref | None]) -> bool:
    return len(body.inputs) == len(arguments) and len(body.outputs) == len(call.tensor_names)


def _splice(editor: Editor, holder: Node, body: Graph, arguments: Sequence[Ref | None], rule: Rule) -> None:
    """The body's nodes move out under their own ids and names, which are unique across nested graphs."""
    outer = {Ref(id): argument for id, argument in zip(body.inputs, arguments, strict=True)}
    renamed = {ref: name for ref, name in zip(body.results, holder.tensor_names, strict=True) if name}
    effects = [node.id for node in body if Trait.EFFECTS in editor.registry.traits(node)]
    for node in body:
        if node.op not in (INPUT, OUTPUT):
            inputs = tuple(ref and outer.get(ref, ref) for ref in node.inputs)
            names = tuple(renamed.get(Ref(node.id, i), name) for i, name in enumerate(node.tensor_names))
            after = node.after + (holder.after if node.id in effects else ())
            editor.add(node.op, inputs, near=node, count=0, id=node.id, after=after)
            stream = node.side_stream or holder.side_stream
            editor.put(replace(node, inputs=inputs, tensor_names=names, side_stream=stream, after=after))
    for index, result in enumerate(body.results):
        editor.redirect(Ref(holder.id, index), outer.get(result) or result)
    for user in editor.users(holder.id):  # only effect edges are left, which the body's effects inherit
        inherited = {*user.after, *holder.after, *effects} - {holder.id}
        editor.update(user.id, after=tuple(sorted(inherited)))
    editor.remove(holder.id)
    inside = [replace(holder, origins=node.origins) for node in body.operators if holder.op != "Call"]
    editor.commit(rule.name, rule.source, stands_for=[holder, *inside])
