"""Turns rewrites into checks, without computing anything.

A rewrite claims that some new tensors equal some old ones. Its check runs both regions on the same values:

    x ─► Conv ─► BatchNorm ─► y      is y' equal to y?
    └──► Conv' ─────────────► y'

From then on y stands for y' too. So one run of the first graph feeds the checks of all later rewrites, and
no check inherits another's error.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref, TensorDesc
from compiler_core.ir.graph import topological_order
from compiler_core.ir.handles import is_handle
from compiler_core.rewrite import Rewrite
from compiler_core.rewrite.records import replay

from ..findings import Origin, StepChange
from ..regions.terms import (
    Check,
    Claim,
    Tensors,
    Term,
    TermOutput,
    computes_the_same,
    is_stored_alike,
    term_for,
    upstream,
)

MOST_BETWEEN = 64  # how many unchanged nodes are searched for a way from one changed node to another


@dataclass(eq=False, slots=True)
class Visit:
    """Rewrites inside a nested graph. They are checked on what reaches it when its holder runs."""

    origin: Origin
    holder: Term
    body: str
    changes: list[StepChange]

    @property
    def reads(self) -> list[TermOutput]:
        return self.holder.reads


class CheckPlan:
    def __init__(
        self, graph: Graph, terms: Sequence[Term], tensors: Tensors, changes: Sequence[StepChange]
    ) -> None:
        self.terms = list(terms)
        self.tasks: list[Check | Visit] = []
        self._nodes = dict(graph.nodes)
        self._users = defaultdict(set, {id: set(users) for id, users in graph.users.items()})
        self._values = dict(tensors)  # what stands for each tensor of the graph as it is now
        for way_in, group in groupby(changes, lambda change: change.rewrite.path[:1]):
            if way_in:
                [(id, body)] = way_in
                self._visit(id, body, list(group))
            else:
                for change in group:
                    self._follow(change)

    def _visit(self, id: int, body: str, changes: list[StepChange]) -> None:
        holder, origin = self._nodes[id], changes[0].origin
        inner = [replace(each, rewrite=replace(each.rewrite, path=each.rewrite.path[1:])) for each in changes]
        self.tasks.append(Visit(origin, term_for(holder, self._nodes, origin, self._values), body, inner))
        edited = replay(holder.attrs[body], [each.rewrite for each in inner])
        self._nodes[id] = holder.with_attrs(**{body: edited})

    def _follow(self, change: StepChange) -> None:
        rewrite, old = change.rewrite, self._nodes
        after = _After(old, rewrite)
        changed, pairs = self._what_changed(change, after)
        one_by_one = _keeps_each_meaning([after[id] for id in changed], old)
        if not one_by_one and not change.by_pattern:
            changed |= self._between(changed, after)
        ends = {id for id in changed if id in old and (one_by_one or self._users[id] - changed - after.gone)}
        pairs += [(ref, ref) for id in sorted(ends) for ref in _in_both(old[id], after[id])]
        old_terms = self._region((changed | after.gone) & old.keys(), old, change.origin, one_by_one)
        new_terms = self._region(changed, after, change.origin, one_by_one)
        claims = [
            Claim(old_terms.get(a) or self._values[a], new_terms.get(b) or self._values[b], self._values[a])
            for a, b in dict.fromkeys(pairs)
            if not is_handle(self._values[a].desc)
        ]
        claims.sort(key=lambda claim: claim.known.term.place)
        inside = {tensor.term for tensor in (*old_terms.values(), *new_terms.values())}
        for group in ([claim] for claim in claims) if one_by_one else filter(None, [claims]):
            regions = (upstream([c.old for c in group], inside), upstream([c.new for c in group], inside))
            self.tasks.append(Check(change.origin, *regions, group))
        self._adopt(after, new_terms, pairs, change.origin)

    def _what_changed(self, change: StepChange, after: _After) -> tuple[set[int], list[tuple[Ref, Ref]]]:
        """The nodes that compute something else, and the tensors that take the place of others."""
        changed, pairs = {node.id for node in change.rewrite.added if node.op != INPUT}, []
        for node in after.written.values():
            before = self._nodes.get(node.id)
            if node.op == INPUT or node.id in changed:
                continue
            if before is None or not computes_the_same(before, node):
                changed.add(node.id)
            elif before.inputs == node.inputs:
                continue
            elif (
                node.op == OUTPUT or change.by_pattern
            ):  # a rule's result stands for its root, whoever reads it
                pairs += [
                    (a, b) for a, b in zip(before.inputs, node.inputs, strict=True) if a and b and a != b
                ]
            else:
                changed.add(node.id)
        if not change.by_pattern:  # a weight has no meaning but through its readers
            weights = [id for id in changed if after[id].op == CONSTANT]
            readers = {user for id in weights for user in self._users[id] - after.gone}
            changed |= {id for id in readers if after[id].is_operator}
        return changed, pairs

    def _between(self, changed: set[int], after: _After) -> set[int]:
        """A pass may scale a tensor here and scale it back there. What lies between belongs to the region."""
        reached, waiting = set[int](), list(changed)
        for id in waiting:
            if len(reached) < MOST_BETWEEN:
                users = self._users[id] - changed - reached - after.gone
                reached |= users
                waiting += users
        between, waiting = set[int](), list(changed)
        for id in waiting:
            found = reached.intersection(after[id].predecessors) - between
            between |= found
            waiting += found
        return between

    def _region(
        self, ids: set[int], nodes: Mapping[int, Node], origin: Origin, one_by_one: bool
    ) -> dict[Ref, TermOutput]:
        """Terms for these nodes. They read each other, but for the survivors that are checked one by one."""
        tensors: dict[Ref, TermOutput] = {}
        linked: dict[Ref, TermOutput] = {}
        for id in topological_order(sorted(ids), lambda id: filter(ids.__contains__, nodes[id].predecessors)):
            made = term_for(nodes[id], nodes, origin, linked, self._values).tensors
            tensors |= made
            if not (one_by_one and id in self._nodes and nodes[id].is_operator):
                linked |= made
        return tensors

    def _adopt(
        self, after: _After, fresh: dict[Ref, TermOutput], pairs: list[tuple[Ref, Ref]], origin: Origin
    ) -> None:
        """Makes the graph after the rewrite the present one."""
        self.terms += dict.fromkeys(tensor.term for tensor in fresh.values())
        equal = {new: self._values[old] for old, new in pairs if new in fresh and after[new.node].is_operator}
        for node in after.written.values():
            tensor, before = self._values.get(Ref(node.id)), self._nodes.get(node.id)
            if tensor and before and Ref(node.id) not in fresh and before.outputs != node.outputs:
                tensor.term.redescribed.append((node, origin))
        self._values |= fresh | equal
        for id in (after.gone | after.written.keys()) & self._nodes.keys():
            for predecessor in self._nodes.pop(id).predecessors:
                self._users[predecessor].discard(id)
        for node in after.written.values():
            self._nodes[node.id] = node
            for predecessor in node.predecessors:
                self._users[predecessor].add(node.id)


class _After(Mapping[int, Node]):
    """The nodes after a rewrite, without a copy of all those that it left alone."""

    def __init__(self, before: Mapping[int, Node], rewrite: Rewrite) -> None:
        self._before = before
        self.written = {node.id: node for node in (*rewrite.added, *rewrite.updated)}
        self.gone = {node.id for node in rewrite.removed} - self.written.keys()

    def __getitem__(self, id: int) -> Node:
        return self.written.get(id) or self._before[id]

    def __iter__(self) -> Iterator[int]:
        return iter((self._before.keys() - self.gone) | self.written.keys())

    def __len__(self) -> int:
        return sum(1 for _ in self)


def _in_both(old: Node, new: Node) -> list[Ref]:
    names = zip(old.tensor_names, new.tensor_names, strict=False)
    return [Ref(old.id, index) for index, both in enumerate(names) if all(both)]


def _keeps_each_meaning(changed: Sequence[Node], old: Mapping[int, Node]) -> bool:
    """Whether each survivor is to give what it gave, as when only formats or opsets change."""
    survivors = [(old[node.id], node) for node in changed if node.id in old]
    if any(a.op != b.op for a, b in survivors):
        return False
    repacked = any(_origins(a) == _origins(b) and not is_stored_alike(a, b) for a, b in survivors)
    return repacked or all(a.opset != b.opset and a.inputs == b.inputs for a, b in survivors)


def _origins(node: Node) -> list[TensorDesc | None]:
    return [desc and desc.origin for desc in node.outputs or ()]
