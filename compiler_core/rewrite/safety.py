"""What the driver refuses by itself, so that no rule has to remember it."""

from collections.abc import Sequence

from ..ir import OUTPUT, Node, Ref, Sym, TensorDesc
from ..metadef import Trait
from .editor import Editor
from .patterns import Match
from .records import Reason
from .rules import Rule
from .tensor import RefusedError, Tensor, require


def check_rewrite(
    editor: Editor, rule: Rule, match: Match, staged: Sequence[Node], results: Sequence[Tensor | None]
) -> list[Node]:
    """Refuses an unsafe rewrite. Of a safe one, gives the nodes that it consumes, the root first."""
    root = editor[match.nodes[0]]
    read = {id for node in staged for id in node.predecessors if id >= 0}
    read |= {each.ref.node for each in results if each and each.ref.node >= 0}
    require(
        not editor.depends_on(read, root.id),
        Reason.CYCLE,
        f"the replacement would depend on {root.name}",
        root,
    )
    _check_computed_once(editor, rule, match, read)
    consumed = _consumed(editor, match, read)
    for node in consumed if any(results) else ():  # to drop a dead node is always safe
        _check_effects(editor, node, {each.op for each in staged})
    for node in consumed[1:]:
        _check_unshared(editor, node, consumed)
        _check_same_place(node, root, rule.across_devices)
    if len(consumed) > 1 and any(desc and desc.shape is None for desc in root.outputs or ()):
        # A constant of the pattern might have raised the rank, and comparing descriptors would not tell.
        raise RefusedError(Reason.WRONG_SHAPE, f"the rank of {root.name} is unknown", root)
    _check_results(editor, root, results)
    return consumed


def _check_computed_once(editor: Editor, rule: Rule, match: Match, read: set[int]) -> None:
    """In `t + t`, a matched node is also an operand. It would stay, and the replacement repeat it."""
    staying = read.intersection(match.nodes).difference(match.shared)
    for name, ref in match.bound.items():
        if ref.node in staying and rule.pattern and name not in rule.pattern.node_names:
            node = editor[ref.node]
            message = f"{node.name}'s output is also an operand, so it would be computed twice"
            raise RefusedError(Reason.SHARED, message, node)


def _consumed(editor: Editor, match: Match, still_read: set[int]) -> list[Node]:
    """The matched nodes, less those that stay alive for the replacement or, if allowed, for others."""
    matched = set(match.nodes)
    used_outside = [id for id in match.shared if any(user.id not in matched for user in editor.users(id))]
    staying = [*(still_read & matched), *used_outside]
    while staying:
        id = staying.pop()
        if id in matched and id != match.nodes[0]:
            matched.remove(id)
            staying += editor[id].predecessors
    return [editor[id] for id in match.nodes if id in matched]


def _check_effects(editor: Editor, node: Node, new_ops: set[str]) -> None:
    traits = editor.traits(node)
    ordered = node.after or any(node.id in user.after for user in editor.users(node.id))
    require(
        not ordered and Trait.EFFECTS not in traits,
        Reason.EFFECT,
        f"{node.name} is ordered by an effect",
        node,
    )
    require(
        Trait.RANDOM not in traits or node.op in new_ops,
        Reason.EFFECT,
        f"{node.name} draws random numbers",
        node,
    )


def _check_same_place(node: Node, root: Node, across_devices: bool) -> None:
    if not node.is_operator:
        return
    if node.device != root.device and not across_devices:
        message = f"{node.name} is on device {node.device}, and {root.name} on device {root.device}"
        raise RefusedError(Reason.ELSEWHERE, message, node)
    message = f"{node.name} and {root.name} are meant for different streams"
    require(node.side_stream == root.side_stream, Reason.ELSEWHERE, message, node)


def _check_unshared(editor: Editor, node: Node, consumed: list[Node]) -> None:
    inside = {each.id for each in consumed}
    for user in editor.users(node.id):
        if user.id not in inside:
            raise _still_needed(f"{node.name}'s output", node, user)


def _still_needed(tensor: str, node: Node, user: Node) -> RefusedError:
    if user.op == OUTPUT:
        return RefusedError(Reason.GRAPH_OUTPUT, f"{tensor} is an output of the graph", node)
    return RefusedError(Reason.SHARED, f"{tensor} is also used by {user.name}", node)


def _check_results(editor: Editor, root: Node, results: Sequence[Tensor | None]) -> None:
    for index, name in enumerate(root.tensor_names):
        result = results[index] if index < len(results) else None
        if result is None:
            for reader in editor.readers(Ref(root.id, index)):
                raise _still_needed(f"{root.name}'s output {name}", root, reader)
        elif name and not _stands_in_for(result.desc, root.desc(index)):
            message = f"{name} would change from {root.desc(index)} to {result.desc}"
            raise RefusedError(Reason.CHANGES_DESCRIPTOR, message, root)


def _stands_in_for(new: TensorDesc, old: TensorDesc) -> bool:
    """Learning a size that was unknown, or naming it differently, is no change. Forgetting one is."""
    same_format = new.format is old.format or (new.format.is_plain and old.format.is_plain)
    if new.dtype is not old.dtype or new.container != old.container or not same_format:
        return False
    if old.shape is None or new.shape is None:
        return old.shape is None
    return len(new.shape) == len(old.shape) and all(
        now == before or (isinstance(before, Sym) and before.is_anonymous)
        for now, before in zip(new.shape, old.shape, strict=True)
    )
