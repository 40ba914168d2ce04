"""The one way to change a graph.

A pass adds, updates and redirects, and then commits. The commit removes what lost its last user, fills
in provenance, validates what changed and all that this affects, and records a `Rewrite`. So no pass can
forget any of these.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from ..ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Placement, Ref, TensorDesc, Weight
from ..ir.diff import is_inserted
from ..ir.graph import in_order, input_descs
from ..metadef import Diagnostic, Registry, Trait
from ..metadef.validation import same_outputs, validate_node
from ..support.copying import replace
from ..support.errors import CancelToken
from .log import StepLog
from .records import Path, Rewrite

WIDE = 256  # inputs; changing them one by one would copy, check and record the node each time
_FROM_NEAR = ("origins", "scope", "line", "device", "side_stream")


class Editor:
    def __init__(
        self,
        graph: Graph,
        registry: Registry,
        cancel: CancelToken | None = None,
        log: StepLog | None = None,
        path: Path = (),
    ) -> None:
        self.registry = registry
        self.cancel = cancel or CancelToken()
        self.log = log or StepLog(graph)
        self.path = path
        self.nodes = dict(graph.nodes)
        self._graph = graph
        self._first_rewrite = len(self.log.rewrites)
        self._disordered = False
        self._before: dict[int, Node | None] = {}  # the nodes touched since the last commit, as they were
        self._new: set[int] = set()
        self._unchecked: set[int] = set()  # those of them that the commit is to validate
        self._orphans: list[int] = []
        self._postponed: dict[int, dict[Ref, Ref]] = {}  # by wide node, what it is yet to read instead

    # These two are made at their first use, as many passes find nothing to change.

    @cached_property
    def _users(self) -> dict[int, dict[int, None]]:
        return {id: dict.fromkeys(users) for id, users in self._graph.users.items()}

    @cached_property
    def _rank(self) -> dict[int, int]:
        """Roughly each node's place in order: never before that of a predecessor, unless `_disordered`."""
        return {id: rank for rank, id in enumerate(self._graph.nodes)}

    # Reading

    def __getitem__(self, id: int) -> Node:
        return self.nodes[id]

    def desc(self, ref: Ref) -> TensorDesc:
        return self.nodes[ref.node].desc(ref.output)

    def input_descs(self, node: Node) -> list[TensorDesc | None]:
        return input_descs(node, self.nodes)

    def traits(self, node: Node) -> Trait:
        return self.registry.traits(node, self.input_descs(node))

    def users(self, id: int) -> list[Node]:
        return [self.nodes[user] for user in self._users[id]]

    def readers(self, ref: Ref) -> list[Node]:
        return [user for user in self.users(ref.node) if ref in user.inputs]

    def is_removable(self, node: Node) -> bool:
        """Whether nothing would miss it."""
        unused = not self._users[node.id] and node.op not in (INPUT, OUTPUT)
        return unused and (node.op == CONSTANT or Trait.EFFECTS not in self.registry.traits(node))

    def depends_on(self, ids: Iterable[int], ancestor: int) -> bool:
        """Whether any of these nodes is `ancestor`, or comes after it."""
        self._restore_order()
        waiting, seen = list(ids), set()
        while waiting:
            id = waiting.pop()
            if id == ancestor:
                return True
            if id not in seen and self._rank[id] >= self._rank[ancestor]:
                seen.add(id)
                waiting += self.nodes[id].predecessors
        return False

    def freeze(self) -> Graph:
        """The graph as it is now; the very graph that the editor was given if nothing has changed."""
        if len(self.log.rewrites) == self._first_rewrite and not self._before:
            return self._graph
        order = sorted(self.nodes, key=self._rank.__getitem__)
        return replace(self._graph, nodes=in_order(self.nodes, order))

    # Changing

    def add(
        self,
        op: str,
        inputs: Sequence[Ref | None],
        attrs: Mapping[str, Any] | None = None,
        *,
        near: Node,
        count: int = 1,
        name: str = "",
        **fields: Any,
    ) -> Node:
        """Adds a node with `count` outputs, named and scoped after `near`. `fields` are those of `Node`.

        Its descriptors come at the commit. To give one an origin dtype, pass it in `outputs`.
        """
        name = self.log.new_name(name or f"{near.name}/{op.rpartition('.')[2]}")
        names = tuple(self.log.new_name(f"{name}:{index}") for index in range(count))
        node = Node(self.log.new_id(), name, op, tuple(inputs), attrs or {}, names)
        node = replace(node, **{field: getattr(near, field) for field in _FROM_NEAR} | fields)
        self._rank[node.id] = max((self._rank[id] for id in node.predecessors), default=-1)
        self._users[node.id] = {}
        self._new.add(node.id)
        self._orphans.append(node.id)
        self.put(node)
        return node

    def add_constant(self, weight: Weight, *, near: Node, name: str = "") -> Node:
        return self.add(CONSTANT, (), {"value": weight}, near=near, name=name)

    def put(self, node: Node) -> None:
        """Stores another version of a node, under its id."""
        old = self.nodes.get(node.id)
        self._before.setdefault(node.id, old)
        self._unchecked.add(node.id)
        self.nodes[node.id] = node
        if old is None or old.inputs != node.inputs or old.after != node.after:
            if old:
                self._unlink(old)
            for id in node.predecessors:
                self._users[id][node.id] = None
                self._disordered |= self._rank[id] > self._rank[node.id]

    def update(self, id: int, **fields: Any) -> Node:
        self.put(replace(self.nodes[id], **fields))
        return self.nodes[id]

    def place(self, id: int, placement: Placement | None, note: str | None = None) -> None:
        """Says where a node runs. That changes nothing that it computes, so it is not validated again."""
        node = self.nodes[id]
        self._before.setdefault(id, node)
        self.nodes[id] = replace(node, placement=placement, note=node.note if note is None else note)

    def substitute(self, node: Node) -> None:
        """Puts a different node in the place, and under the id, of an old one."""
        self._new.add(node.id)
        self.put(node)

    def redirect(self, old: Ref, new: Ref, users: Iterable[Node] | None = None) -> None:
        """Makes the readers of one tensor, or some of them, read another."""
        for user in self.readers(old) if users is None else users:
            self.update(user.id, inputs=tuple(new if ref == old else ref for ref in self[user.id].inputs))

    def bypass(self, old: Ref, new: Ref) -> None:
        """Like `redirect`, for two tensors of equal value.

        A wide reader goes on reading the old one, which therefore stays, until `catch_up`.
        """
        can_wait = new.node not in self._new  # a new node that nothing reads would not outlive the commit
        for user in self.users(old.node):
            if can_wait and len(user.inputs) > WIDE:
                self._postponed.setdefault(user.id, {})[old] = new
            elif old in user.inputs:
                self.redirect(old, new, [user])
        self._orphans.append(old.node)

    def catch_up(self, rule: str, source: str) -> None:
        """Changes all that each wide node is waiting for in one rewrite."""
        while self._postponed:
            id, changes = self._postponed.popitem()
            changes = {old: new for old, new in changes.items() if new.node in self.nodes}
            if id in self.nodes:
                self.update(id, inputs=tuple(ref and changes.get(ref, ref) for ref in self[id].inputs))
                self.commit(rule, source, id)

    def remove(self, id: int) -> None:
        """Removes a node that has no users."""
        if self._users[id]:
            raise ValueError(f"{self[id].name} is still used by {self.users(id)[0].name}")
        node = self.nodes.pop(id)
        self._before.setdefault(id, node)
        self._unlink(node)
        self.log.diagnostics.pop(id, None)

    def report(self, diagnostic: Diagnostic) -> None:
        """Adds a finding of the pass's own to the step."""
        self.log.diagnostics.setdefault(None, []).append(diagnostic)

    def commit(
        self,
        rule: str,
        source: str = "",
        root: int | None = None,
        stands_for: Sequence[Node] = (),
        reason: str = "",
    ) -> None:
        """Ends one rewrite. What it added stands for the given nodes, or else for those that it removed."""
        self.cancel.check()
        self._remove_orphans()
        self._revalidate()
        gone = [
            node for id, node in self._before.items() if node and (id not in self.nodes or id in self._new)
        ]
        self._inherit(stands_for or [node for node in gone if node.is_operator])
        present = [self.nodes[id] for id in self._before if id in self.nodes]
        added = tuple(node for node in present if node.id in self._new)
        updated = tuple(node for node in present if node.id not in self._new and self._has_changed(node))
        if gone or added or updated:
            rewrite = Rewrite(rule, source, tuple(gone), added, updated, root, self.path, reason)
            self.log.rewrites.append(rewrite)
        self._before, self._new, self._unchecked = {}, set(), set()

    @contextmanager
    def inside(self, id: int, body: str) -> Iterator[Editor]:
        """An editor for a nested graph, which takes the old one's place afterwards."""
        graph = self[id].attrs[body]
        inner = Editor(graph, self.registry, self.cancel, self.log, (*self.path, (id, body)))
        yield inner
        if (edited := inner.freeze()) is not graph:
            self.nodes[id] = self[id].with_attrs(**{body: edited})  # a replay does this by itself
            self.put(self[id])
            self.commit("refine_descriptors", root=id)

    def bodies(self) -> list[tuple[int, str]]:
        """The arguments for `inside` of each nested graph that passes may change."""
        nodes = [
            node for node in self.nodes.values() if node.bodies and Trait.SEALED not in self.traits(node)
        ]
        return [(node.id, name) for node in nodes for name in node.bodies]

    # The parts of a commit

    def _unlink(self, node: Node) -> None:
        for id in node.predecessors:
            self._users[id].pop(node.id, None)
            self._orphans.append(id)

    def _remove_orphans(self) -> None:
        while self._orphans:
            node = self.nodes.get(self._orphans.pop())
            if node and self.is_removable(node):
                self.remove(node.id)

    def _restore_order(self) -> None:
        if self._disordered:
            order = in_order(self.nodes, sorted(self.nodes, key=self._rank.__getitem__))
            self._rank = {id: rank for rank, id in enumerate(order)}
            self._disordered = False

    def _revalidate(self) -> None:
        """Validates the touched nodes, and goes on downstream for as long as descriptors change."""
        self._restore_order()
        queued = {id for id in self._unchecked if id in self.nodes}
        queue = sorted((self._rank[id], 0, id) for id in queued)
        while queue:
            rank, delays, id = heapq.heappop(queue)
            node = self.nodes[id]
            if not queued.isdisjoint(node.predecessors):  # an added node shares its predecessor's rank
                heapq.heappush(queue, (rank, delays + 1, id))
                continue
            queued.remove(node.id)
            checked, self.log.diagnostics[node.id] = validate_node(
                node, self.input_descs(node), self.registry
            )
            known = self._before.get(node.id) or node
            if checked is not node:
                self.put(checked)
            is_as_before = same_outputs(checked.outputs, known.outputs)
            if is_as_before and same_outputs(checked.outputs, node.outputs):
                continue
            users = self._users[node.id].keys() - queued
            for user in users & self._before.keys() if is_as_before else users:  # the rest saw no other
                queued.add(user)
                heapq.heappush(queue, (self._rank[user], 0, user))

    def _inherit(self, sources: Sequence[Node]) -> None:
        if not sources:
            return
        ordered = sorted(sources, key=lambda node: (self._rank.get(node.id, 0), node.id))
        own = [node for node in ordered if not is_inserted(node)]  # a conversion borrows its neighbour's
        origins = tuple(dict.fromkeys(name for node in own or ordered for name in node.origins))
        scope = _common_prefix([node.scope for node in ordered])
        for node in (self.nodes[id] for id in self._new if id in self.nodes):
            if (node.origins, node.scope) != (origins, scope):
                self.nodes[node.id] = replace(node, origins=origins, scope=scope)

    def _has_changed(self, node: Node) -> bool:
        before = self._before[node.id]
        return before is None or node != before or not same_outputs(node.outputs, before.outputs)


def _common_prefix(paths: Sequence[tuple[str, ...]]) -> tuple[str, ...]:
    levels = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*paths, strict=False))
    return tuple(names[0] for names in levels)
