"""Splits the change between two graphs into local rewrites, which replay like those of our own passes.

The new graph's nodes are put in place one at a time, from the inputs on. A node that differs brings along
the new nodes that it reads and takes over its readers; whatever nothing reads any longer goes with that
rewrite. As a node only ever reads finished nodes, each graph on the way is whole and has no cycle.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from compiler_core.ir import CONSTANT, Graph, Node, Ref
from compiler_core.ir.diff import is_inserted
from compiler_core.metadef.changed_defaults import have_other_defaults
from compiler_core.rewrite import Rewrite, Rule

from .renumbering import has_own_origins

DERIVED = "derived from the two graphs"  # in place of a rule's file and line

Slot = tuple[int, int]  # a node's id, and the position of one of its inputs


def derived_rule(name: str) -> Rule:
    summary = "Named for what it does, as the graphs do not say which rule it was."
    return Rule(name, summary, DERIVED, derive_rewrites)


def derive_rewrites(old: Graph, new: Graph, is_traced: bool = False) -> tuple[Graph, tuple[Rewrite, ...]]:
    """The rewrites from `old` to `new`, whose ids must be those of `old`; and `new` with its provenance.

    With `is_traced`, the nodes of `new` have their origins already.
    """
    if new is old:
        return old, ()
    deriver = _Deriver(old, new, is_traced)
    for node in new:
        if node.op != CONSTANT:
            deriver.place(node)
    deriver.finish()
    graph = replace(new, nodes={id: deriver.nodes[id] for id in new.nodes})
    return graph, tuple(draft.freeze() for draft in deriver.drafts)


@dataclass
class _Draft:
    root: int | None = None
    rule: str = "refine_descriptors"
    removed: list[Node] = field(default_factory=list)
    added: dict[int, Node] = field(default_factory=dict)
    updated: dict[int, Node] = field(default_factory=dict)

    def freeze(self) -> Rewrite:
        added, updated = tuple(self.added.values()), tuple(self.updated.values())
        return Rewrite(self.rule, DERIVED, tuple(self.removed), added, updated, self.root)


class _Deriver:
    def __init__(self, old: Graph, new: Graph, is_traced: bool) -> None:
        self.old, self.new, self.is_traced = old, new, is_traced
        self.nodes = dict(old.nodes)  # the graph as the rewrites so far leave it
        self.drafts: list[_Draft] = []
        self._readers = Counter(id for node in old for id in node.predecessors)
        self._rank = {id: rank for rank, id in enumerate(old.nodes)}
        self._orphans: list[int] = []
        self._slots: dict[int, list[Slot]] = defaultdict(list)  # where each node is read in the end
        for node in new:
            for position, ref in enumerate(node.inputs):
                if ref:
                    self._slots[ref.node].append((node.id, position))

    def place(self, node: Node) -> None:
        present = self.nodes.get(node.id)
        takeovers = self._takeovers(node)
        if (present and _differs(present, node)) or (not present and takeovers):
            draft = _Draft(node.id)
            self._put_with_ancestors(node, draft)
            self._redirect((slot for slots in takeovers.values() for slot in slots), draft)
            self._commit(draft, list(takeovers), present)
            return
        if present and present is not node:  # only its descriptors follow from an earlier rewrite
            self.drafts = self.drafts or [_Draft(node.id)]
            self._put(node, self.drafts[-1])
        for ref, slots in takeovers.items():
            draft = _Draft(node.id)
            self._redirect(slots, draft)
            self._commit(draft, [ref], None)

    def finish(self) -> None:
        """What no rewrite has reached: nodes that lead nowhere, and new outputs."""
        draft = _Draft()
        for node in self.new:
            if node.id not in self.nodes:
                self._put(node, draft)
        self._orphans += self.nodes.keys() - self.new.nodes.keys()
        if draft.added or self._orphans:
            self._commit(draft, [], None)

    def _takeovers(self, node: Node) -> dict[Ref, list[Slot]]:
        """The readers that are to read this node, by what they read now."""
        found = defaultdict(list)
        for id, position in self._slots[node.id]:
            user, final = self.nodes.get(id), self.new[id]
            if user and _reads_alike(user, final, position):
                ref = user.inputs[position]
                if ref and ref != final.inputs[position]:
                    found[ref].append((id, position))
        return found

    def _redirect(self, slots: Iterable[Slot], draft: _Draft) -> None:
        for id, position in slots:
            inputs = list(self.nodes[id].inputs)
            inputs[position] = self.new[id].inputs[position]
            user = replace(self.nodes[id], inputs=tuple(inputs))
            self._put(
                replace(user, tensor_names=self.new[id].tensor_names)
                if _same_ports(user, self.new[id])
                else user,
                draft,
            )

    def _put_with_ancestors(self, node: Node, draft: _Draft) -> None:
        waiting = [node]
        while waiting:
            node = waiting.pop()
            if node.id not in draft.added:
                self._put(node, draft)
                waiting += [self.new[id] for id in node.predecessors if id not in self.nodes]

    def _put(self, node: Node, draft: _Draft) -> None:
        present = self.nodes.get(node.id)
        self.nodes[node.id] = node
        self._readers.update(node.predecessors)
        if present:
            self._release(present)
        if present and present.op != node.op:
            draft.removed.append(present)
        is_new = not present or present.op != node.op or node.id in draft.added
        (draft.added if is_new else draft.updated)[node.id] = node

    def _release(self, node: Node) -> None:
        self._readers.subtract(node.predecessors)
        self._orphans += [id for id in node.predecessors if id not in self.new.nodes]

    def _commit(self, draft: _Draft, replaced: list[Ref], was: Node | None) -> None:
        """`was` is the root as it stood before, if this rewrite has changed it."""
        taken_over = [self.nodes[ref.node] for ref in replaced]
        while self._orphans:
            id = self._orphans.pop()
            if id in self.nodes and not self._readers[id]:
                draft.removed.append(self.nodes.pop(id))
                self._release(draft.removed[-1])
        if was and was.is_operator and was.id in draft.updated and self._absorbs(draft, taken_over):
            draft.removed.append(was)
            draft.added[was.id] = draft.updated.pop(was.id)
        draft.removed.sort(key=lambda node: self._rank[node.id])
        gone = [node for node in draft.removed if node.is_operator]
        self._inherit(draft, gone or [*taken_over, *filter(None, [was])], is_insertion=not gone)
        made = [node for node in draft.added.values() if node.is_operator]
        if gone and draft.added and not made:
            draft.root = next(iter(draft.added))  # the constant that they were folded into
        draft.rule = _rule_name(draft, gone, made, was)
        self.drafts.append(draft)

    def _absorbs(self, draft: _Draft, taken_over: list[Node]) -> bool:
        """Whether the root now does the work of nodes that have gone, as a Conv does a BatchNorm's."""
        if any(node.is_operator and node.id not in self.nodes for node in taken_over):
            return True
        root = self.new[draft.root] if draft.root is not None else None
        has_new_attributes = root is not None and root.attrs != self.old[root.id].attrs
        is_alone = not any(node.is_operator for node in draft.added.values())
        return has_new_attributes and is_alone and any(node.is_operator for node in draft.removed)

    def _inherit(self, draft: _Draft, sources: list[Node], is_insertion: bool) -> None:
        own = [node for node in sources if not is_inserted(node)]  # a conversion borrows its neighbour's
        origins = tuple(dict.fromkeys(name for node in own or sources for name in node.origins))
        for id, node in draft.added.items():
            was = self.old.nodes.get(id)
            is_told = has_own_origins(node) and not (was and was.origins == node.origins)
            if origins and not (is_told or self.is_traced):
                note = "the other compiler inserted it" if is_insertion and node.is_operator else node.note
                scope = sources[-1].scope
                draft.added[id] = self.nodes[id] = replace(node, origins=origins, scope=scope, note=note)


def _reads_alike(user: Node, final: Node, position: int) -> bool:
    """Whether this input means the same to both. A runtime's own Conv still reads its data first."""
    if user.op == final.op:
        return len(user.inputs) == len(final.inputs)
    was, now = (each.op.rpartition(".")[2].removeprefix("Fused") for each in (user, final))
    return was == now and position == 0 < len(user.inputs)


def _same_ports(a: Node, b: Node) -> bool:
    return list(map(bool, a.tensor_names)) == list(map(bool, b.tensor_names))


def _layouts(node: Node) -> list[str]:
    return [desc.layout for desc in node.outputs or () if desc and desc.layout]


def _differs(a: Node, b: Node) -> bool:
    if a.opset != b.opset and have_other_defaults(a, b):  # the same text has come to mean something else
        return True
    if _layouts(a) != _layouts(b):  # a choice of its own, unlike a shape
        return True
    return (a.op, a.inputs, a.attrs, a.after, a.origins) != (b.op, b.inputs, b.attrs, b.after, b.origins)


def _rule_name(draft: _Draft, gone: list[Node], made: list[Node], was: Node | None) -> str:
    """The files do not name their rules, so a rewrite is named for what it does."""

    def op(node: Node) -> str:
        return node.op.rpartition(".")[2]

    if made and gone:
        return f"fuse_into_{op(made[0])}" if len(gone) > len(made) == 1 else f"replace_{op(gone[-1])}"
    if made:
        return f"insert_{op(made[0])}"
    if draft.root is None:
        return "tidy_up"
    if gone:
        return "fold_constants" if draft.added or was else f"remove_{op(gone[-1])}"
    if was and was.id in draft.updated and _layouts(was) != _layouts(draft.updated[was.id]):
        return "assign_layout"
    return f"change_{op(was)}" if was else "rewire"
