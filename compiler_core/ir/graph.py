"""Nodes and graphs. Both are frozen, so the steps of a compilation share what they did not change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from ..support.copying import replace
from .metadata import Metadata
from .placement import Placement
from .tensor_desc import TensorDesc
from .weights import Weight

# Inputs, weights and outputs are nodes too, so an output counts as a user like any other.
INPUT, CONSTANT, OUTPUT = "Input", "Constant", "Output"


class Ref(NamedTuple):
    """A tensor: one output of one node."""

    node: int
    output: int = 0


@dataclass(frozen=True, slots=True)
class Node:
    id: int  # stable across steps, and unique across nested graphs, as is the name
    name: str
    op: str  # prefixed by its domain outside the standard one: "com.microsoft.Gelu"
    inputs: tuple[Ref | None, ...] = ()  # None: an optional input that is left out
    # Values are int, float, str, Weight, TensorDesc, Graph, or tuples of them.
    attrs: Mapping[str, Any] = field(default_factory=dict)
    tensor_names: tuple[str, ...] = ()  # one for each output; empty for one that is left out
    outputs: tuple[TensorDesc | None, ...] | None = None  # None: not inferred
    declared: tuple[TensorDesc | None, ...] = ()  # what the source file claims of the outputs
    opset: int | None = None  # None: the current version of a native op, which `normalize` brings it to
    captures: int = 0  # how many of the last inputs are outer tensors, handed on to each nested graph
    after: tuple[int, ...] = ()  # effect edges: nodes that must run first
    origins: tuple[str, ...] = ()  # the names of the source nodes that it stands for
    scope: tuple[str, ...] = ()  # its module path
    line: str = ""  # in a built graph, the Python that made it: "model.py:12"
    device: int = 0  # which of several devices it is meant for
    side_stream: int = 0  # the side stream that it is meant for, counted from 1; 0 leaves it to the scheduler
    placement: Placement | None = None
    note: str = ""  # why a pass inserted it

    @property
    def is_operator(self) -> bool:
        return self.op not in (INPUT, CONSTANT, OUTPUT)

    @property
    def predecessors(self) -> list[int]:
        return [*[ref.node for ref in self.inputs if ref], *self.after]

    @property
    def bodies(self) -> dict[str, Graph]:
        if Graph not in map(type, self.attrs.values()):  # as for nearly every node, and far faster to tell
            return {}
        return {name: value for name, value in self.attrs.items() if isinstance(value, Graph)}

    @property
    def weight(self) -> Weight:
        """A Constant's value."""
        weight: Weight = self.attrs["value"]
        return weight

    def desc(self, output: int = 0) -> TensorDesc:
        """An output's descriptor, in a graph that is known to be valid."""
        desc = self.outputs[output] if self.outputs else None
        if desc is None:
            raise ValueError(f"output {output} of {self.name} has not been inferred")
        return desc

    def with_attrs(self, **attrs: Any) -> Node:
        return replace(self, attrs={**self.attrs, **attrs})


@dataclass(frozen=True)
class Graph:
    """A closed graph: a nested one receives the outer tensors that it uses as further inputs."""

    name: str
    nodes: Mapping[int, Node]  # by id, each after its predecessors
    inputs: tuple[int, ...]  # ids of the Input nodes
    outputs: tuple[int, ...]  # ids of the Output nodes
    metadata: Metadata = field(default_factory=dict, compare=False, repr=False)  # only the outermost has any

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes.values())

    def __getitem__(self, id: int) -> Node:
        return self.nodes[id]

    @property
    def operators(self) -> list[Node]:
        return [node for node in self if node.is_operator]

    @property
    def input_nodes(self) -> list[Node]:
        return [self[id] for id in self.inputs]

    @property
    def output_nodes(self) -> list[Node]:
        return [self[id] for id in self.outputs]

    @property
    def results(self) -> list[Ref]:
        """The tensors that the Output nodes read."""
        return [ref for node in self.output_nodes for ref in node.inputs if ref]

    @cached_property
    def users(self) -> Mapping[int, tuple[int, ...]]:
        """For each node, the nodes that read it or must wait for it."""
        users: dict[int, dict[int, None]] = {id: {} for id in self.nodes}
        for node in self:
            for predecessor in node.predecessors:
                users[predecessor][node.id] = None
        return {id: tuple(found) for id, found in users.items()}

    @cached_property
    def next_id(self) -> int:
        """One past the ids of all its nodes, nested ones included."""
        return 1 + max((node.id for node in self.walk()), default=-1)

    def desc(self, ref: Ref) -> TensorDesc:
        return self[ref.node].desc(ref.output)

    def input_descs(self, node: Node) -> list[TensorDesc | None]:
        return input_descs(node, self.nodes)

    def walk(self) -> Iterator[Node]:
        """Every node, those of nested graphs included."""
        for node in self:
            yield node
            for body in node.bodies.values():
                yield from body.walk()

    def find(self, name: str) -> Node | None:
        return next((node for node in self.walk() if node.name == name), None)


def input_descs(node: Node, nodes: Mapping[int, Node]) -> list[TensorDesc | None]:
    """The descriptor of each input; None where it is left out or not inferred."""
    return [
        outputs[ref.output] if ref and (outputs := nodes[ref.node].outputs) else None for ref in node.inputs
    ]


class CycleError(ValueError):
    def __init__(self, cycle: list[int]) -> None:
        super().__init__(f"the nodes {cycle} form a cycle")
        self.cycle = cycle


def topological_order(ids: Iterable[int], predecessors: Callable[[int], Iterable[int]]) -> list[int]:
    """Keeps the given order, but for moving a node's predecessors in front of it."""
    done: dict[int, None] = {}
    for start in ids:
        if start in done or all(map(done.__contains__, predecessors(start))):  # as for nearly every node
            done[start] = None
            continue
        path = {start: iter(predecessors(start))}  # a stack, as graphs can be deep
        while path:
            id = next(reversed(path))
            waiting_for = next((other for other in path[id] if other not in done), None)
            if waiting_for is None:
                done[path.popitem()[0]] = None
            elif waiting_for in path:
                raise CycleError(list(path)[list(path).index(waiting_for) :])
            else:
                path[waiting_for] = iter(predecessors(waiting_for))
    return list(done)


def in_order(nodes: Mapping[int, Node], preferred: Iterable[int] | None = None) -> dict[int, Node]:
    """The same nodes, each after its predecessors."""
    order = topological_order(nodes if preferred is None else preferred, lambda id: nodes[id].predecessors)
    return {id: nodes[id] for id in order}
