"""Applies rules until none fits, and keeps what it refused."""

from collections.abc import Iterator, Sequence

import numpy as np

from ..context import Context
from ..ir import Node, Ref
from ..support.copying import replace
from ..support.errors import CancelledError
from ..support.source_lines import describe_exception
from .editor import Editor
from .patterns import Match, Matcher, Miss, Pattern
from .records import Reason, Refusal
from .rules import Builder, Rule
from .safety import check_rewrite
from .tensor import RefusedError, Tensor

REWRITES_PER_NODE = 20  # beyond this, rules are undoing each other


class RuleFailedError(Exception):
    def __init__(self, rule: Rule, node: Node | None, what: str) -> None:
        super().__init__(f"rule {rule.name} {what}")
        self.rule, self.node = rule, node


def apply_rules(editor: Editor, rules: Sequence[Rule], context: Context) -> None:
    """A rule sweeps the whole graph only when those before it have nothing left to do."""
    for id, body in editor.bodies():
        with editor.inside(id, body) as inner:
            apply_rules(inner, rules, context)
    active = [rule for rule in rules if context.is_enabled(rule.name)]
    log = editor.log
    budget = len(log.rewrites) + REWRITES_PER_NODE * len(editor.nodes) + 100
    while True:
        nodes, before = list(editor.freeze()), len(log.rewrites)
        ops = {node.op for node in nodes}
        refusals = []
        for rule in active:
            refusals += _sweep(editor, rule, _roots(rule, nodes, ops), context)
            editor.catch_up(rule.name, rule.source)
            if len(log.rewrites) > before:
                break
        else:  # every rule has seen the final graph, so these refusals stand
            log.refusals += refusals
            return
        if len(log.rewrites) > budget:
            what = f"never settles: it used up the pass's budget of rewrites ({rule.source})"
            raise RuleFailedError(rule, editor.nodes.get(log.rewrites[-1].root or -1), what)


def _roots(rule: Rule, nodes: list[Node], ops: set[str]) -> list[int]:
    """The nodes that a match could end in. `ops` are those of all the nodes."""
    wanted = rule.pattern.root_ops if rule.pattern else frozenset()
    if wanted is None:
        return [node.id for node in nodes if node.is_operator]
    return [] if wanted.isdisjoint(ops) else [node.id for node in nodes if node.op in wanted]


def _sweep(editor: Editor, rule: Rule, roots: list[int], context: Context) -> list[Refusal]:
    if rule.pattern is None:
        return _sweep_by_itself(editor, rule)
    refusals = []
    for id in roots:
        root = editor.nodes.get(id)
        if root is None or root.outputs is None:
            continue
        try:
            refusal = _try(editor, rule, rule.pattern, root, context)
        except CancelledError:
            raise
        except Exception as error:
            raise RuleFailedError(rule, root, f"raised {describe_exception(error)}") from error
        if refusal:
            refusals.append(refusal)
    return refusals


def _sweep_by_itself(editor: Editor, rule: Rule) -> list[Refusal]:
    """A rule without a pattern walks the graph on its own, and logs its refusals."""
    known = len(editor.log.refusals)
    rule.function(editor)
    editor.commit(rule.name, rule.source)
    refusals = editor.log.refusals[known:]
    del editor.log.refusals[known:]  # only those of its last sweep are kept
    return refusals


def _try(editor: Editor, rule: Rule, pattern: Pattern, root: Node, context: Context) -> Refusal | None:
    """Applies the first match that is accepted. If none is, gives the refusal of the first."""
    matcher = Matcher(editor, rule.outdated)
    names = root.tensor_names
    first_output = 0 if all(names) else next((index for index, name in enumerate(names) if name), 0)
    refusal = None
    for match in _matches(matcher, pattern, Ref(root.id, first_output)):
        builder = Builder(editor, context, root)
        try:
            with np.errstate(all="ignore"):  # a rule checks its numbers by itself
                results = _build(rule, builder, match)
            consumed = check_rewrite(editor, rule, match, builder.staged, results)
        except RefusedError as refused:
            at = refused.at if refused.at >= 0 else root.id
            refusal = refusal or Refusal(rule.name, refused.reason, str(refused), root.id, at, match.nodes)
        else:
            _install(editor, rule, consumed, builder.staged, [each.ref if each else None for each in results])
            return None
    return refusal or _near_miss(rule, pattern, root, matcher.nearest)


def _matches(matcher: Matcher, pattern: Pattern, root: Ref) -> Iterator[Match]:
    for match in matcher.matches(pattern, root, Match({"root": root})):
        yield match if match.nodes else match._replace(nodes=(root.node,))


def _build(rule: Rule, builder: Builder, match: Match) -> list[Tensor | None]:
    refs = {name: match.bound.get(name) for name in rule.parameters}
    result = rule.function(
        builder, **{name: ref and Tensor.at(builder.editor, ref) for name, ref in refs.items()}
    )
    if result is None:
        raise TypeError(f"it must return its replacement, or decline with `require`: see {rule.source}")
    return [result] if isinstance(result, Tensor) else list(result)


def _near_miss(rule: Rule, pattern: Pattern, root: Node, miss: Miss | None) -> Refusal | None:
    if miss is None or len(miss.so_far.nodes) < max(3, pattern.size * 0.6):
        return None
    return Refusal(rule.name, Reason.NEAR_MISS, miss.message, root.id, miss.at, miss.so_far.nodes)


def _install(
    editor: Editor, rule: Rule, consumed: list[Node], staged: list[Node], results: list[Ref | None]
) -> None:
    root = consumed[0]
    heir = _heir(staged, results)
    namesakes = _namesakes(editor, staged, heir, consumed)
    ids: dict[int, int] = {}

    def real(ref: Ref | None) -> Ref | None:
        return ref and Ref(ids.get(ref.node, ref.node), ref.output)

    for node in staged:
        inputs, namesake = tuple(map(real, node.inputs)), namesakes.get(node.id)
        if node is heir:
            ids[node.id] = root.id
            editor.substitute(_as_successor(editor, replace(node, inputs=inputs), root, namesake))
        else:
            count = len(node.tensor_names)
            ids[node.id] = editor.add(
                node.op, inputs, node.attrs, near=root, count=count, name=node.name, device=node.device
            ).id
            if namesake:
                editor.update(ids[node.id], name=namesake.name, line=namesake.line)
    if heir is None:
        for index, result in enumerate(map(real, results)):
            if result:
                editor.bypass(Ref(root.id, index), result)
        if editor.is_removable(editor[root.id]):
            editor.remove(root.id)
    successor = next((ref.node for ref in map(real, results) if ref), None)
    editor.commit(rule.name, rule.source, successor, consumed)


def _heir(staged: list[Node], results: list[Ref | None]) -> Node | None:
    """The new node that can take over the root's id: the last one, if it gives every result in its place."""
    if not staged:
        return None
    last = staged[-1]
    in_place = all(ref is None or ref == Ref(last.id, index) for index, ref in enumerate(results))
    return last if in_place and any(results) else None


def _namesakes(
    editor: Editor, staged: list[Node], heir: Node | None, consumed: list[Node]
) -> dict[int, Node]:
    """By staged id, the consumed node whose name a new one takes, so that a name stays with its work.

    An op that is only moved or wrapped keeps its name. A fused convolution is named after the convolution.
    """
    if heir is None:  # the root may have to stay for a wide reader
        return {}
    free, found = {old.id: old for old in consumed}, {}
    for node in reversed(staged):
        if node.is_operator and (same := [id for id, old in free.items() if old.op == node.op]):
            found[node.id] = free.pop(same[0])
    if heir.id not in found and free:
        family = editor.registry.of(heir).op.family
        found[heir.id] = max(free.values(), key=lambda old: editor.registry.of(old).op.family is family)
    return found


def _as_successor(editor: Editor, node: Node, root: Node, namesake: Node | None) -> Node:
    """It takes the root's id, and its results take the names of the root's."""
    name = namesake.name if namesake else editor.log.new_name(f"{root.name}/{node.op.rpartition('.')[2]}")
    wishes = root.tensor_names + ("",) * len(node.tensor_names)
    names = tuple(wishes[i] or editor.log.new_name(f"{name}:{i}") for i in range(len(node.tensor_names)))
    line = (namesake or root).line
    return replace(
        node, id=root.id, name=name, tensor_names=names, outputs=None, line=line, side_stream=root.side_stream
    )
