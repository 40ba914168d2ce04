"""A graph that is being built. `freeze` gives the IR's graph, which is all that the compiler sees."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from ..ir import CONSTANT, INPUT, OUTPUT, Dim, Node, Ref, TensorDesc
from ..ir.external_weights import ExternalWeight
from ..ir.handles import is_buffer
from ..ir.names import Names
from ..metadef import Op, Registry
from .callbacks import called
from .deferred import building_registry
from .errors import BuildError, user_line
from .types import DTypeLike, ShapeLike, TensorType, as_device
from .value import OPS, Value

_open: ContextVar[tuple[Graph, ...]] = ContextVar("open graphs", default=())
finished: ContextVar[list[Graph] | None] = ContextVar("graphs that a script has finished", default=None)


@dataclass(frozen=True)
class StagingScope:
    """What the nodes that are staged just now are marked with."""

    scope: tuple[str, ...] = ()
    device: int = 0  # for those that have no operand to follow
    side_stream: int = 0


@dataclass
class SharedState:
    """What a graph has in common with those nested in it."""

    registry: Registry = field(default_factory=building_registry)
    ops: list[type[Op]] = field(default_factory=list)  # those that were given to `custom` as classes
    ids: Iterator[int] = field(default_factory=itertools.count)
    names: Names = field(default_factory=Names)
    region: StagingScope = StagingScope()
    externals: dict[str, ExternalWeight] = field(default_factory=dict)
    seeds: Iterator[int] = field(default_factory=itertools.count)
    subgraphs: dict[Any, Value] = field(default_factory=dict)  # the handle for each `subgraphs.Use`


def current(*operands: object) -> Graph:
    """The graph of the innermost `with` block; outside any, that of the operands."""
    graphs = _open.get() or [each.graph for each in operands if isinstance(each, Value)]
    if not graphs:
        raise BuildError("no graph is being built; do this inside `with Graph(name) as g:`")
    return graphs[-1]


class Graph:
    """A graph that is built in Python. Inside `with Graph(name) as g:`, each op adds its nodes to it.

    `input_types` makes the `inputs`. With `forward`, that function is called on them and gives the outputs.
    """

    def __init__(
        self,
        name: str = "graph",
        forward: Callable[..., Value | Sequence[Value] | None] | None = None,
        input_types: Sequence[TensorType] = (),
    ) -> None:
        if not isinstance(name, str) or not (forward is None or callable(forward)):
            raise BuildError("a graph is made as Graph(name), or Graph(name, forward, input_types)")
        self.name = name
        self.inputs: list[Value] = []
        self._shared = SharedState()
        self._parent: Graph | None = None
        self._nodes: dict[int, Node] = {}
        self._captures: dict[tuple[Graph, Ref], tuple[Value, Ref]] = {}  # the outer value, and its stand-in
        self._sizes: dict[Dim, tuple[Value, int]] = {}  # a tensor and an axis that have each symbolic size
        self._results: list[Value] = []
        self._outputs: tuple[int, ...] | None = None
        for index, each in enumerate(input_types):
            if not isinstance(each, TensorType):
                raise BuildError(f"input_types holds TensorTypes, not {each!r}")
            self._input(f"input{index}", each)
        self._is_subgraph = False
        self._built_by(forward)

    def __enter__(self) -> Graph:
        _open.set((*_open.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _open.set(_open.get()[:-1])

    def input(self, name: str, dtype: DTypeLike, shape: ShapeLike, device: int = 0) -> Value:
        """A tensor that the caller feeds. A size in `shape` is a number, or a name such as "batch"."""
        return self._input(name, TensorType(dtype, shape, device))

    def add_subgraph(
        self,
        name: str,
        forward: Callable[..., Value | Sequence[Value] | None] | None = None,
        input_types: Sequence[TensorType] = (),
    ) -> Graph:
        """A graph for `ops.call`, built as any other is. An input of a BufferType takes a buffer."""
        subgraph = Graph(name, None, input_types)
        subgraph._is_subgraph = True
        subgraph._shared.registry, subgraph._shared.seeds = self._shared.registry, self._shared.seeds
        return subgraph._built_by(forward)

    def output(self, *values: Value, **named: Value) -> None:
        """Ends the graph with these results. Those without a keyword are output0, output1 and so on."""
        self._require_open()
        results = [*((f"output{index}", value) for index, value in enumerate(values)), *named.items()]
        for name, value in results:
            self._require_new_name(name)
            if not isinstance(value, Value) or (name in named and named[name] is not value):
                hint = "; unpack it with *" if isinstance(value, list | tuple) else ""
                raise BuildError(f"the output {name} must be one value of the graph, not {value!r}{hint}")
            if is_buffer(value.desc):
                raise BuildError(f"the output {name} is a buffer; load it, with ops.buffer_load")
        refs = [self._ref(value) for _, value in results]
        self._outputs = tuple(
            self._add(OUTPUT, name, (ref,), {"name": name}, [], value.device).id
            for (name, value), ref in zip(results, refs, strict=True)
        )
        self._results = [value for _, value in results]
        if self._parent is None and not self._is_subgraph and (graphs := finished.get()) is not None:
            graphs.append(self)

    def scope(self, name: str) -> AbstractContextManager[None]:
        """In this `with` block, nodes belong to the module `name`, by which the page groups them."""
        if not isinstance(name, str) or not name.strip("/"):
            raise BuildError(f"a scope needs a name, not {name!r}")
        return self._region(scope=(*self._shared.region.scope, *filter(None, name.split("/"))))

    def on_device(self, device: int) -> AbstractContextManager[None]:
        """In this `with` block, constants are on this device. Every other op runs where its operands are."""
        return self._region(device=as_device(device))

    def __repr__(self) -> str:
        return f"<Graph {self.name}: {sum(node.is_operator for node in self._nodes.values())} ops>"

    # What follows is for the builder's own modules.

    def _built_by(self, forward: Callable[..., Value | Sequence[Value] | None] | None) -> Graph:
        if forward:
            with self:
                results = called(
                    forward, self.inputs, "forward, which gets one value for each of input_types,"
                )
                self.output(*([] if results is None else _listed(results)))
        return self

    def _input(self, name: str, kind: TensorType) -> Value:
        self._require_new_name(name)
        node = self._add(INPUT, name, (), {"name": name, "desc": kind.desc}, [kind.desc], kind.device)
        self.inputs.append(self._value(node))
        return self.inputs[-1]

    @contextmanager
    def _region(self, **marks: Any) -> Iterator[None]:
        before = self._shared.region
        self._shared.region = replace(before, **marks)
        try:
            yield
        finally:
            self._shared.region = before

    def _draft(self, op: str, name: str | None, refs: Sequence[Ref | None], count: int, **more: Any) -> Node:
        """A node with its id, names, scope and line, which is not yet in the graph."""
        self._require_open()
        shared, region = self._shared, self._shared.region
        name = shared.names.take(name) if name else shared.names.numbered("/".join([*region.scope, op]))
        tensors = tuple(shared.names.take(f"{name}:{i}") if i else name for i in range(count))
        node = Node(next(shared.ids), name, op, tuple(refs), tensor_names=tensors, line=user_line(), **more)
        if not node.is_operator:
            return replace(node, scope=region.scope)
        return replace(node, scope=region.scope, origins=(name,), side_stream=region.side_stream)

    def _add(
        self,
        op: str,
        name: str | None,
        refs: Sequence[Ref],
        attrs: dict[str, Any],
        descs: Sequence[TensorDesc],
        device: int,
    ) -> Node:
        """An input, a constant or an output, which need no inference."""
        node = self._draft(op, name, refs, len(descs), attrs=attrs, outputs=tuple(descs), device=device)
        self._nodes[node.id] = node
        return node

    def _value(self, node: Node, output: int = 0, device: int | None = None) -> Value:
        kind = OPS["BufferValue"] if is_buffer(node.desc(output)) else Value
        value = kind(self, Ref(node.id, output), node.desc(output), node.device if device is None else device)
        for axis, size in enumerate(value.desc.shape or ()):
            if not isinstance(size, int):
                self._sizes.setdefault(size, (value, axis))
        return value

    def _ref(self, value: Value) -> Ref:
        """A value as this graph knows it. An outer one is captured, or copied in if it is a constant."""
        if value.graph is self:
            return value.ref
        if value.graph not in self._lineage():
            hint = "; return it from there" if value.graph._parent else ""
            hint = hint or "; pass it as an argument" * self._lineage()[-1]._is_subgraph
            raise BuildError(
                f"{value!r} belongs to the graph {value.graph.name}, so {self.name} cannot use it{hint}"
            )
        if (value.graph, value.ref) not in self._captures:
            outer = value.graph._nodes[value.ref.node]
            name = outer.tensor_names[value.ref.output]
            op, attrs = (
                (CONSTANT, outer.attrs)
                if outer.op == CONSTANT
                else (INPUT, {"name": name, "desc": value.desc})
            )
            node = self._add(op, name, (), dict(attrs), [value.desc], value.device)
            self._captures[value.graph, value.ref] = value, Ref(node.id)
        return self._captures[value.graph, value.ref][1]

    def _lineage(self) -> list[Graph]:
        return [self, *self._parent._lineage()] if self._parent else [self]

    def _require_open(self) -> None:
        if self._outputs is not None:
            raise BuildError(f"the graph {self.name} has ended with output(), so nothing can be added to it")

    def _require_new_name(self, name: str) -> None:
        if not isinstance(name, str) or not name:
            raise BuildError(f"an input's name comes first, and is a string, not {name!r}")
        if any(self._nodes[each.ref.node].attrs["name"] == name for each in self.inputs):
            raise BuildError(f"the graph {self.name} already has an input {name!r}")


def _listed(results: Value | Sequence[Value]) -> Sequence[Value]:
    return results if isinstance(results, list | tuple) else [results]  # type: ignore[list-item]
