"""Patterns, which read as op calls: `op.Mul("x", op.Sigmoid("x"))`.

A string binds any tensor, and the same string twice means the same tensor. Inputs beyond those that a
pattern lists are ignored. The inputs of a commutative op match in either order.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from ..ir import Node, Ref
from ..metadef import Trait
from .editor import Editor
from .tensor import Tensor

Test = Callable[[Tensor], bool]


@dataclass(frozen=True)
class Pattern:
    """One tensor. With `ops` or `trait`, it is the output of such a node, which the rewrite consumes."""

    name: str = ""
    ops: tuple[str, ...] = ()
    trait: Trait = Trait.NONE
    inputs: tuple[Pattern, ...] = ()
    alternatives: tuple[Pattern, ...] = ()
    test: Test | None = None
    is_optional: bool = False
    is_shared: bool = False

    def named(self, name: str) -> Pattern:
        return replace(self, name=name)

    def where(self, test: Test) -> Pattern:
        """Narrows what the pattern is about. What fails the test is no match, and so no refusal."""
        return replace(self, test=test)

    def shared(self) -> Pattern:
        """Lets the node have other users, for whom it stays alive."""
        return replace(self, is_shared=True)

    @cached_property
    def is_node(self) -> bool:
        return bool(self.ops or self.trait)

    @cached_property
    def kind(self) -> str:
        return " or ".join(self.ops) or "another op"

    @cached_property
    def root_ops(self) -> frozenset[str] | None:
        """The ops that a match can end in; None for any."""
        each = [option.root_ops for option in self.alternatives] or [frozenset(self.ops) or None]
        return None if None in each else frozenset(name for names in each for name in names or ())

    @cached_property
    def size(self) -> int:
        """The fewest nodes that a match names."""
        if self.alternatives:
            return min(option.size for option in self.alternatives)
        return self.is_node + sum(each.size for each in self.inputs)

    @cached_property
    def node_names(self) -> frozenset[str]:
        """The names that it gives to what it matches. Its other names are operands, which may be anything."""
        own = [self.name] if self.is_node or self.alternatives else []
        return frozenset(own).union(*(each.node_names for each in (*self.inputs, *self.alternatives)))


PatternLike = Pattern | str


def var(pattern: PatternLike = "") -> Pattern:
    """Any tensor."""
    return Pattern(pattern) if isinstance(pattern, str) else pattern


def optional(pattern: PatternLike) -> Pattern:
    """An input that may be left out, in which case the rule gets None."""
    return replace(var(pattern), is_optional=True)


def constant(name: str) -> Pattern:
    return var(name).where(lambda tensor: tensor.is_constant)


def either(*alternatives: PatternLike) -> Pattern:
    """The first of several patterns that fits. Names that it does not bind are None."""
    return Pattern(alternatives=tuple(map(var, alternatives)))


def any_of(ops: Sequence[str], *inputs: PatternLike) -> Pattern:
    return Pattern(ops=tuple(ops), inputs=tuple(map(var, inputs)))


def having(trait: Trait, *inputs: PatternLike) -> Pattern:
    return Pattern(trait=trait, inputs=tuple(map(var, inputs)))


class _Ops:
    def __getattr__(self, name: str) -> Callable[..., Pattern]:
        return lambda *inputs: any_of([name], *inputs)


op = _Ops()


class Match(NamedTuple):
    bound: Mapping[str, Ref]
    nodes: tuple[int, ...] = ()  # the root first
    shared: tuple[int, ...] = ()


class Miss(NamedTuple):
    """Where an attempt to match broke off."""

    so_far: Match
    at: int
    message: str


class Matcher:
    """Finds the ways in which a pattern fits at one node, and remembers the nearest miss."""

    def __init__(self, editor: Editor, outdated: bool = False) -> None:
        self._editor = editor
        self._outdated = outdated
        self._merit = (0, True)
        self.nearest: Miss | None = None

    def matches(self, pattern: Pattern, ref: Ref | None, so_far: Match) -> Iterator[Match]:
        if ref is None:
            if pattern.is_optional:
                yield so_far
            return
        node = self._editor.nodes[ref.node]
        if pattern.name:
            if so_far.bound.get(pattern.name, ref) != ref:
                expected = self._editor[so_far.bound[pattern.name].node].name
                self._miss(so_far, node, f"is read where the pattern reads {expected} again")
                return
            so_far = Match({**so_far.bound, pattern.name: ref}, so_far.nodes, so_far.shared)
        if pattern.is_node and not self._is_kind(pattern, node, ref, so_far):
            self._miss(so_far, node, f"is {node.op} where the pattern has {pattern.kind}")
        elif pattern.test and not pattern.test(Tensor(self._editor, node, ref)):
            return
        elif pattern.alternatives:
            for option in pattern.alternatives:
                yield from self.matches(option, ref, so_far)
        elif pattern.is_node:
            yield from self._match_node(pattern, node, so_far)
        else:
            yield so_far

    def _is_kind(self, pattern: Pattern, node: Node, ref: Ref, so_far: Match) -> bool:
        if pattern.ops and node.op not in pattern.ops:
            return False
        if node.outputs is None or (so_far.nodes and ref.output):
            return False
        if self._editor.registry.is_outdated(node) and not self._outdated:
            return False  # it may mean something else
        return pattern.trait is Trait.NONE or pattern.trait in self._editor.traits(node)

    def _match_node(self, pattern: Pattern, node: Node, so_far: Match) -> Iterator[Match]:
        nodes = so_far.nodes if node.id in so_far.nodes else (*so_far.nodes, node.id)
        so_far = Match(so_far.bound, nodes, so_far.shared + (node.id,) * pattern.is_shared)
        inputs = node.inputs + (None,) * (len(pattern.inputs) - len(node.inputs))
        yield from self._match_all(pattern.inputs, inputs, so_far)
        swappable = len(pattern.inputs) == len(node.inputs) == 2 and inputs[0] != inputs[1]
        if swappable and Trait.COMMUTATIVE in self._editor.registry.of(node).op.traits:
            yield from self._match_all(pattern.inputs, inputs[::-1], so_far)

    def _match_all(
        self, patterns: Sequence[Pattern], refs: Sequence[Ref | None], so_far: Match
    ) -> Iterator[Match]:
        if not patterns:
            yield so_far
            return
        for match in self.matches(patterns[0], refs[0], so_far):
            yield from self._match_all(patterns[1:], refs[1:], match)

    def _miss(self, so_far: Match, node: Node, what: str) -> None:
        """Of two misses that got equally far, one at an operator says more than one at a constant."""
        merit = (len(so_far.nodes), node.is_operator)
        if merit > self._merit:
            self._merit, self.nearest = merit, Miss(so_far, node.id, f"{node.name} {what}")
