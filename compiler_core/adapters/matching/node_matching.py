"""Which node of a graph continues which node of the graph before it: by name, then structure, then value.

A wrong match makes a diff larger than it need be. It cannot make a verdict wrong, as triage compares values.
"""

import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import islice

from compiler_core.ir import CONSTANT, Graph, Node, Ref, Weight
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Registry

MOST_RENAMED = 256  # more inputs or outputs than this are paired by their order alone
LOOK_AHEAD = 24  # how many old nodes are searched for one that lies behind some that were fused away


def match_nodes(old: Graph, new: Graph, registry: Registry, is_traced: bool = False) -> dict[int, int]:
    """The id in `old` for ids in `new`, constants aside. Equal weights must be the same object.

    With `is_traced`, the origins of both graphs' nodes are complete, and leave nothing to guess.
    """
    matcher = _Matcher(old, new, registry)
    matcher.by_interface(old.input_nodes, new.input_nodes)
    matcher.by_interface(old.output_nodes, new.output_nodes)
    matcher.by_name_or_signature()
    if is_traced:
        matcher.by_origins()
        return matcher.pairs
    matcher.from_the_outputs()
    matcher.by_weights()
    matcher.by_result_name()
    matcher.from_the_inputs()
    matcher.from_the_outputs(any_op=True)
    return matcher.pairs


def plain_attributes(node: Node, registry: Registry) -> Hashable:
    """The attributes but for nested graphs and for defaults, which some tools write out."""
    metadef = registry.find(node.op, node.opset)
    defaults = metadef.defaults if metadef else {}
    return frozenset(
        (name, value)
        for name, value in node.attrs.items()
        if not isinstance(value, Graph) and value != defaults.get(name)
    )


def _has_like_name(was: Node, now: Node) -> bool:
    """As in mask, Mask:0 and input_mask."""
    a, b = (set(re.findall(r"[a-z]+|(?<!:)\d+", str(each.attrs.get("name")).lower())) for each in (was, now))
    return bool(a and b) and (a <= b or b <= a)


def _is_numbered(node: Node) -> bool:
    """A name such as Relu_3 goes to another node as soon as one before it is removed."""
    return bool(re.fullmatch(rf"{re.escape(node.op.rpartition('.')[2])}_\d+", node.name))


def _shortened(name: str) -> Iterator[str]:
    """Tools name a new node after what it replaces: y_nchwc, y_bn_nchwc, conv_quant."""
    for _ in range(3):
        name = name.rpartition("_")[0]
        yield name


class _Matcher:
    def __init__(self, old: Graph, new: Graph, registry: Registry) -> None:
        self.old, self.new, self.registry = old, new, registry
        self.pairs: dict[int, int] = {}
        self._taken: set[int] = set()
        self._by_name = {node.name: node for node in old.operators}
        self._by_tensor = {name: node for node in old.operators for name in node.tensor_names[:1] if name}
        self._holders: dict[Hashable, list[Node]] = defaultdict(list)
        for node in old.operators:
            self._holders[node.op, _weights(node, old)].append(node)

    def by_interface(self, old: Sequence[Node], new: Sequence[Node]) -> None:
        """Inputs or outputs. If as many are left over on both sides, they have been renamed.

        They are then told apart by what is left of their names, their sizes, their neighbours or order.
        """
        named = {node.attrs.get("name"): node for node in reversed(old)}
        for node in new:
            self._pair(node, named.get(node.attrs.get("name")))
        for is_alike in (_has_like_name, self._has_like_type, self._has_like_neighbours, None):
            free = [node for node in old if node.id not in self._taken and "default" not in node.attrs]
            left = [node for node in new if node.id not in self.pairs and "default" not in node.attrs]
            if len(free) != len(left):
                return
            few = is_alike and len(free) <= MOST_RENAMED
            alike = [(a, b) for a in free for b in left if is_alike(a, b)] if is_alike and few else []
            counts = Counter(each for a, b in alike for each in (("old", a.id), ("new", b.id)))
            unique = [(a, b) for a, b in alike if counts["old", a.id] == counts["new", b.id] == 1]
            for before, node in unique if is_alike else zip(free, left, strict=True):
                self._pair(node, before)

    def _has_like_type(self, was: Node, now: Node) -> bool:
        a, b = (each.attrs.get("desc") or next(iter(each.declared), None) for each in (was, now))
        return bool(
            a and b and a.dtype.is_float == b.dtype.is_float and not shapes_conflict(a.shape, b.shape)
        )

    def _has_like_neighbours(self, was: Node, now: Node) -> bool:
        """Which port reads it does not count, or swapped operands would pass for reordered inputs."""

        def ops(node: Node, graph: Graph) -> set[str]:
            return {graph[id].op for id in (*node.predecessors, *graph.users[node.id])}

        return ops(was, self.old) == ops(now, self.new)

    def by_name_or_signature(self) -> None:
        """The same op on the same inputs is a better match than a name that has moved to another node."""
        by_signature: dict[Hashable, deque[Node]] = defaultdict(deque)
        for node in self.old.operators:
            by_signature[self._signature(node, self.old, None)].append(node)
        namesakes = {node.name: node for node in self.new.operators}
        for node in self.new.operators:
            signature = self._signature(node, self.new, self.pairs)
            equivalent = self._first_free(by_signature[signature]) or self._moved_holder(node, namesakes)
            namesake = None if _is_numbered(node) else self._by_name.get(node.name)
            maker = self._by_tensor.get(next(iter(node.tensor_names), ""))
            named = [each for each in (namesake, maker) if each and each.op == node.op]
            exact = [each for each in named if self._signature(each, self.old, None) == signature]
            has_moved = equivalent and equivalent.name in namesakes
            for before in (*exact, *((equivalent, *named) if has_moved else (*named, equivalent))):
                self._pair(node, before)

    def from_the_outputs(self, any_op: bool = False) -> None:
        """What a matched node reads continues what it read before."""
        for node in reversed(list(self.new)):
            before = self.old[self.pairs[node.id]] if node.id in self.pairs else None
            if before is None or before.op != node.op or len(before.inputs) != len(node.inputs):
                continue
            for was, now in zip(before.inputs, node.inputs, strict=True):
                if was and now:
                    old, new = self.old[was.node], self.new[now.node]
                    if old.is_operator and new.is_operator and (any_op or old.op == new.op):
                        self._pair(new, old)

    def by_origins(self) -> None:
        """A node takes the place of the last one that it stands for. Of several such, the last does."""
        last = {name: (place, node) for place, node in enumerate(self.old.operators) for name in node.origins}
        for node in reversed(self._unmatched()):
            if found := [last[name] for name in node.origins if name in last]:
                self._pair(node, max(found, key=lambda each: each[0])[1])

    def by_weights(self) -> None:
        """The only node with this op and these weights."""
        for node in self._unmatched():
            self._pair(node, self._holder(node))

    def by_result_name(self) -> None:
        """A fused node takes the place of the last one in it, whose result it usually keeps the name of."""
        for node in self._unmatched():
            for name in (*node.tensor_names[:1], *_shortened(node.name)):
                self._pair(node, self._by_tensor.get(name))
            for name in (node.name, *node.origins[-1:], next(_shortened(node.name))):
                self._pair(node, None if _is_numbered(node) else self._by_name.get(name))

    def from_the_inputs(self) -> None:
        """The nearest node with the same op after what this one reads."""
        anchors = dict(self.pairs)  # for a node without a match, that of the nearest one before it
        for node in self._unmatched():
            starts = [anchors[id] for id in node.predecessors if id in anchors]
            if starts:
                self._pair(node, next((x for x in self._free_after(starts) if x.op == node.op), None))
                anchors[node.id] = self.pairs.get(node.id, starts[0])

    def _pair(self, node: Node, before: Node | None) -> None:
        if before is None or node.id in self.pairs or before.id in self._taken:
            return
        if len(node.tensor_names) >= len(before.tensor_names):  # the old one's readers must find theirs
            self.pairs[node.id] = before.id
            self._taken.add(before.id)

    def _holder(self, node: Node) -> Node | None:
        weights = _weights(node, self.new)
        found = self._holders.get((node.op, weights), [])
        return found[0] if weights and len(found) == 1 else None

    def _moved_holder(self, node: Node, namesakes: Mapping[str, Node]) -> Node | None:
        """The old node with these weights, unless it is still there under its own name."""
        holder = self._holder(node)
        namesake = namesakes.get(holder.name) if holder else None
        return None if namesake and self._holder(namesake) is holder else holder

    def _unmatched(self) -> list[Node]:
        return [node for node in self.new.operators if node.id not in self.pairs]

    def _first_free(self, nodes: deque[Node]) -> Node | None:
        while nodes and nodes[0].id in self._taken:
            nodes.popleft()
        return nodes[0] if nodes else None

    def _free_after(self, starts: Sequence[int]) -> Iterator[Node]:
        waiting = list(starts[:LOOK_AHEAD])
        for id in islice(waiting, LOOK_AHEAD):  # the list grows while it is read
            for user in self.old.users[id][:LOOK_AHEAD]:
                if user not in self._taken:
                    waiting.append(user)
                    yield self.old[user]

    def _signature(self, node: Node, graph: Graph, old_ids: Mapping[int, int] | None) -> Hashable:
        def known_as(ref: Ref) -> Hashable:
            if graph[ref.node].op == CONSTANT:
                return graph[ref.node].weight
            return ref if old_ids is None else Ref(old_ids.get(ref.node, -1), ref.output)

        return node.op, plain_attributes(node, self.registry), tuple(x and known_as(x) for x in node.inputs)


def _weights(node: Node, graph: Graph) -> tuple[Weight, ...]:
    return tuple(graph[ref.node].weight for ref in node.inputs if ref and graph[ref.node].op == CONSTANT)
