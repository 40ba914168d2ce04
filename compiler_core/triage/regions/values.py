"""Runs terms: a whole graph's, whose values are kept until they are forgotten, or one region's."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from compiler_core.execute.buffers import Buffers
from compiler_core.execute.step_interpreters import (
    Float64Interpreter,
    LeastAccurateInterpreter,
    Rounding,
    RoundingInterpreter,
    StepInterpreter,
    loaded,
    permitted_rounding,
    unpacked,
)
from compiler_core.execute.tensor_store import TensorStore
from compiler_core.ir import CONSTANT, DType, Graph, Node, Ref, TensorDesc
from compiler_core.metadef import Registry, Value
from compiler_core.support.errors import CancelToken, PasslensError

from ..findings import Origin
from .terms import Term, TermOutput, terms_of, upstream

Read = Callable[[TermOutput], Value]  # the stored value of a tensor outside a region


class _Reader(Protocol):
    @property
    def reads(self) -> list[TermOutput]: ...


Unit = TypeVar("Unit", bound=_Reader)  # a term, or a check


@dataclass(frozen=True)
class TriageContext:
    """What all checks of one triage share."""

    registry: Registry
    seed: int
    cancel: CancelToken
    tolerance: float = 0.0
    buffers_before: Mapping[int, Buffers] = field(default_factory=dict)  # by node; see entries.py
    is_lenient: bool = False  # the values are made up, so only what is clearly wrong counts

    def interpreter(self) -> StepInterpreter:
        """A new one, in which each random node starts its stream again."""
        return StepInterpreter(self.registry, self.seed, self.cancel).recalling(self.buffers_before)

    def exact(self, unrounded: frozenset[DType] = frozenset()) -> StepInterpreter:
        interpreter = Float64Interpreter(self.registry, self.seed, self.cancel, unrounded)
        return interpreter.recalling(self.buffers_before)

    def least_accurate(self, nodes: Iterable[Node]) -> StepInterpreter | None:
        """None unless one of the nodes permits a runtime to round."""
        permits = any(permitted_rounding(node, self.registry) for node in nodes)
        return LeastAccurateInterpreter(self.registry, self.seed, self.cancel) if permits else None

    def rounding(self, rounded: Rounding) -> StepInterpreter:
        interpreter = RoundingInterpreter(self.registry, self.seed, self.cancel, rounded)
        return interpreter.recalling(self.buffers_before)


class Values:
    """A tensor is computed when it is read. So one that was forgotten too early costs only time."""

    def __init__(
        self,
        interpreter: Callable[[], StepInterpreter],
        observer: Callable[[Term, list[Value]], None] | None = None,
    ) -> None:
        self.failures: dict[Term, PasslensError] = {}  # of the terms that were given values, and raised
        self._observer = observer
        self._interpreter, self._store = interpreter, TensorStore[Term]()
        self._stuck: dict[Term, PasslensError] = {}  # those, and all that come after them

    def __contains__(self, term: object) -> bool:
        """Whether it has yet to be computed."""
        is_operator = isinstance(term, Term) and term.node.is_operator
        return is_operator and term not in self._store and term not in self._stuck

    def give(self, term: Term, outputs: list[Value]) -> None:
        self._store[term] = outputs
        if self._observer:
            self._observer(term, outputs)

    def forget(self, term: Term) -> None:
        if term.node.is_operator:
            self._store.discard(term)

    def has(self, tensor: TermOutput) -> bool:
        """Whether it can be computed, which it then is."""
        for term in upstream([tensor], self) if tensor.term in self else ():
            self.compute(term)
        return tensor.is_constant or tensor.term in self._store

    def read(self, tensor: TermOutput) -> Value:
        """It raises what the first node before it that failed has raised."""
        if tensor.is_constant:
            return loaded(tensor.term.node.weight)
        if not self.has(tensor):
            raise self._stuck.get(tensor.term) or PasslensError(f"there is no value for {tensor.name}")
        return self._store[tensor.term][tensor.output]

    def plain(self, tensor: TermOutput) -> Value:
        return unpacked(self.read(tensor), tensor.desc)

    def arguments(self, term: Term) -> list[Value]:
        take, pairs = self._interpreter().take, zip(term.inputs, term.descs, strict=True)
        return [each and take(self.read(each), each.desc, desc) for each, desc in pairs]

    def compute(self, term: Term) -> None:
        try:
            self.give(term, self._interpreter().run_node(term.node, term.descs, self.arguments(term)))
        except PasslensError as error:
            self._stuck[term] = error
            if not any(each.term in self._stuck for each in term.reads):
                self.failures[term] = error

    def in_turn(self, units: Sequence[Unit], kept: Iterable[TermOutput] = ()) -> Iterator[Unit]:
        """Gives each unit, and after its turn forgets what no later one reads."""
        readers = Counter(tensor.term for tensor in (*kept, *(x for unit in units for x in unit.reads)))
        for unit in units:
            yield unit
            readers.subtract(tensor.term for tensor in unit.reads)
            for term in (*(tensor.term for tensor in unit.reads), unit):
                if isinstance(term, Term) and not readers[term]:
                    self.forget(term)


@dataclass
class Run:
    """A graph whose tensors have values."""

    graph: Graph
    tensors: dict[Ref, TermOutput]
    values: Values
    terms: Sequence[Term] = ()  # in order, if they are its own

    @staticmethod
    def of(graph: Graph, origin: Origin, inputs: Sequence[Value], values: Values) -> Run:
        """Nothing is computed yet."""
        terms, tensors = terms_of(graph, origin)
        for id, value in zip(graph.inputs, inputs, strict=True):
            values.give(tensors[Ref(id)].term, [value])
        return Run(graph, tensors, values, terms)

    def compute(self, refs: Iterable[Ref]) -> None:
        """These tensors, in the graph's order. Those on the way to them are forgotten."""
        wanted = [self.tensors[ref] for ref in refs]
        needed = sorted(upstream(wanted, self.values), key=lambda term: term.place)
        for term in self.values.in_turn(needed, wanted):
            self.values.compute(term)

    def outputs(self) -> dict[str, Value]:
        """Those that can be computed."""
        graph, values = self.graph, self.values
        self.compute(graph.results)
        results = zip(graph.output_nodes, map(self.tensors.__getitem__, graph.results), strict=True)
        return {node.attrs["name"]: values.read(each) for node, each in results if values.has(each)}


def run_region(
    interpreter: StepInterpreter,
    terms: Sequence[Term],
    ends: Sequence[TermOutput],
    read: Read,
    changed: Callable[[Value, TermOutput], Value] = lambda value, tensor: value,
) -> list[Value]:
    """The plain values of `ends`. Each tensor goes through `changed` when it is read."""
    values: dict[Term, list[Value]] = {}
    last_reader = {tensor.term: term for term in terms for tensor in term.reads}
    kept = {tensor.term for tensor in ends}

    def value_of(tensor: TermOutput, want: TensorDesc | None) -> Value:
        if tensor.term in values:
            return changed(values[tensor.term][tensor.output], tensor)
        return changed(interpreter.take(read(tensor), tensor.desc, want), tensor)

    for term in terms:
        if term.node.op != CONSTANT:
            pairs = zip(term.inputs, term.descs, strict=True)
            inputs = [each and value_of(each, desc) for each, desc in pairs]
            values[term] = interpreter.run_node(term.node, term.descs, inputs)
            for each in term.reads:
                if last_reader[each.term] is term and each.term not in kept:
                    values.pop(each.term, None)
    results = [value_of(tensor, tensor.desc) for tensor in ends]
    if isinstance(interpreter, Float64Interpreter):
        return results
    return [unpacked(value, tensor.desc) for value, tensor in zip(results, ends, strict=True)]
