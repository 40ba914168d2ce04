"""Nodes bound to the tensors that they read, so that versions from several steps can run side by side."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from compiler_core.execute.step_interpreters import same_storage
from compiler_core.ir import CONSTANT, INPUT, Graph, Node, Ref, TensorDesc
from compiler_core.ir.graph import input_descs, topological_order

from ..findings import Origin


@dataclass(eq=False, slots=True)
class Term:
    """One version of a node."""

    node: Node
    descs: Sequence[TensorDesc | None]  # as it reads its inputs, which may be stored in another way
    inputs: Sequence[TermOutput | None]
    origin: Origin
    place: int = 0  # it can run once this many nodes of the first graph have
    redescribed: list[tuple[Node, Origin]] = field(default_factory=list)  # later versions, with other shapes
    is_fixed: bool = field(init=False)  # whether it follows from constants and sizes alone

    def __post_init__(self) -> None:
        follows = self.node.op != INPUT and all(each.term.is_fixed for each in self.reads)
        self.is_fixed = follows or self.node.op in ("Shape", "Size")

    @property
    def reads(self) -> list[TermOutput]:
        return [tensor for tensor in self.inputs if tensor]

    @property
    def tensors(self) -> dict[Ref, TermOutput]:
        indices = range(len(self.node.tensor_names))
        return {Ref(self.node.id, index): TermOutput(self, index) for index in indices}


class TermOutput(NamedTuple):
    term: Term
    output: int

    @property
    def desc(self) -> TensorDesc | None:
        outputs = self.term.node.outputs
        return outputs[self.output] if outputs else None

    @property
    def name(self) -> str:
        return self.term.node.tensor_names[self.output]

    @property
    def is_constant(self) -> bool:
        return self.term.node.op == CONSTANT


Tensors = Mapping[Ref, TermOutput]  # what stands for each tensor of one graph


@dataclass(eq=False, slots=True)
class Claim:
    old: TermOutput
    new: TermOutput
    known: TermOutput  # the value that `old` has in the run of the first graph


@dataclass(eq=False, slots=True)
class Check:
    """Two regions, each in running order, and what they must agree on."""

    origin: Origin
    old: list[Term]
    new: list[Term]
    claims: list[Claim]
    may_lower: bool = False  # the new region may be the old one in a narrower type

    @property
    def reads(self) -> list[TermOutput]:
        """What the regions take from outside."""
        terms = [*self.old, *self.new]
        ends = [tensor for claim in self.claims for tensor in (claim.old, claim.new, claim.known)]
        inside = set(terms)
        tensors = (*(tensor for term in terms for tensor in term.reads), *ends)
        return [tensor for tensor in tensors if tensor.term not in inside]

    def side(self, old: bool) -> tuple[list[Term], list[TermOutput]]:
        """A region, and its results."""
        return self.old if old else self.new, [claim.old if old else claim.new for claim in self.claims]

    def leaves(self, old: bool) -> list[TermOutput]:
        """The tensors and constants that a region starts from."""
        terms, ends = self.side(old)
        computed = {term for term in terms if term.node.op != CONSTANT}
        tensors = (*(tensor for term in terms for tensor in term.reads), *ends)
        return list(dict.fromkeys(tensor for tensor in tensors if tensor.term not in computed))


def term_for(node: Node, nodes: Mapping[int, Node], origin: Origin, *known: Tensors) -> Term:
    """It reads each input from the first of `known` that has it."""
    inputs = [ref and next(each[ref] for each in known if ref in each) for ref in node.inputs]
    place = max((tensor.term.place for tensor in inputs if tensor), default=0)
    return Term(node, input_descs(node, nodes), inputs, origin, place)


def terms_of(graph: Graph, origin: Origin) -> tuple[list[Term], dict[Ref, TermOutput]]:
    terms, tensors = [], dict[Ref, TermOutput]()
    for place, node in enumerate(graph):
        terms.append(term := term_for(node, graph.nodes, origin, tensors))
        term.place = 0 if node.op in (INPUT, CONSTANT) else place
        tensors |= term.tensors
    return terms, tensors


def upstream(ends: Iterable[TermOutput], inside: Container[Term] | None = None) -> list[Term]:
    """The terms of a region that these tensors need, in running order. By default, every operator."""

    def makers(tensors: Iterable[TermOutput]) -> dict[int, Term]:
        found = (each.term for each in tensors)
        return {id(x): x for x in found if (x.node.is_operator if inside is None else x in inside)}

    def sources(key: int) -> list[int]:
        terms.update(found := makers(terms[key].reads))
        return list(found)

    terms = makers(ends)
    return [terms[key] for key in topological_order(list(terms), sources)]


def descs_of(terms: Iterable[Term]) -> list[TensorDesc]:
    return [desc for term in terms for desc in (*term.descs, *(term.node.outputs or ())) if desc]


def is_stored_alike(old: Node, new: Node) -> bool:
    descs = zip(old.outputs or (), new.outputs or (), strict=False)
    return all(same_storage(a, b) for a, b in descs if a and b)


def essence(node: Node) -> object:
    """What decides a node's results. Placements, notes and sizes that were learnt do not."""
    return node.op, node.opset, node.attrs, [*map(bool, node.inputs)], [*map(bool, node.tensor_names)]


def computes_the_same(old: Node, new: Node) -> bool:
    """Whether it would, given the same inputs."""
    return essence(old) == essence(new) and is_stored_alike(old, new)
