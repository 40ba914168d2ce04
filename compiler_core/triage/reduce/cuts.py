"""Cuts a few nodes out of a graph. The tensors that really reached them become the new graph's inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import CONSTANT, INPUT, OUTPUT, UNKNOWN, Graph, Node, Ref, Sym, TensorDesc, Weight
from compiler_core.ir.graph import topological_order
from compiler_core.ir.printer import tensor_name
from compiler_core.metadef import Trait, Value
from compiler_core.support.errors import PasslensError


@dataclass(frozen=True)
class ReductionCase:
    """What may fail: one graph, or one before and one after, and their inputs by name."""

    graphs: tuple[Graph, ...]
    inputs: Mapping[str, Value]

    @property
    def size(self) -> int:
        return len(self.graphs[0].operators)


class KeptValues:
    """The values that a graph's tensors take on one set of inputs. Only those asked for are kept."""

    def __init__(self, graph: Graph, interpreter: Interpreter, inputs: Mapping[str, Value]) -> None:
        self.graph, self._interpreter = graph, interpreter
        self.values: dict[Ref, Value] = {
            Ref(node.id): inputs[node.attrs["name"]] for node in graph.input_nodes
        }
        self.tried: set[Ref] = set(self.values)
        self.fixed: set[int] = set()  # nodes whose results do not depend on the inputs' elements
        for node in graph:
            traits = interpreter.registry.traits(node, graph.input_descs(node))
            is_fixed = Trait.READS_SHAPE in traits or all(
                ref.node in self.fixed for ref in node.inputs if ref
            )
            if is_fixed and node.op != INPUT and not traits & (Trait.RANDOM | Trait.EFFECTS):
                self.fixed.add(node.id)

    def capture(self, refs: Iterable[Ref]) -> None:
        """Runs as much of the graph as these need. What cannot be computed stays without a value."""
        graph = self.graph
        wanted = {ref for ref in refs if ref not in self.tried and graph[ref.node].op != CONSTANT}
        self.tried |= wanted
        ids = topological_order(
            sorted({ref.node for ref in wanted}),
            lambda id: [ref.node for ref in graph[id].inputs if ref and ref not in self.values],
        )
        nodes = [graph[id] for id in ids if graph[id].is_operator]
        last_user = {ref: node.id for node in nodes for ref in node.inputs if ref}
        live = dict(self.values)
        for node in nodes:
            with suppress(PasslensError):
                if all(ref in live or graph[ref.node].op == CONSTANT for ref in node.inputs if ref):
                    given = [
                        ref and (live[ref] if ref in live else graph[ref.node].weight.load())
                        for ref in node.inputs
                    ]
                    results = self._interpreter.compute_node(node, graph.input_descs(node), given)
                    live |= {Ref(node.id, index): value for index, value in enumerate(results)}
            for ref in node.inputs:
                if ref and last_user[ref] == node.id and ref not in wanted:
                    live.pop(ref, None)
        self.values |= {ref: live[ref] for ref in wanted if ref in live}

    def read_by(self, ids: Iterable[int]) -> list[Ref]:
        return list(dict.fromkeys(ref for id in ids for ref in self.graph[id].inputs if ref))

    def is_array(self, ref: Ref) -> bool:
        return isinstance(self.values.get(ref), np.ndarray | np.generic)


class Cutter:
    """Cuts one graph."""

    def __init__(self, recording: KeptValues, keeps_symbols: bool = False) -> None:
        self.recording, self.graph = recording, recording.graph
        self.keeps_symbols = keeps_symbols  # whether open sizes stay open, for a fault that needs them so

    def prepare(self, region: Sequence[int]) -> None:
        """Captures, in one run, all that a cut within this region can need."""
        self.recording.capture(self.recording.read_by(region))

    def cut(self, kept: Sequence[int]) -> ReductionCase | None:
        """None if a tensor at the cut has no value that a file can hold."""
        graph, recording, inside = self.graph, self.recording, set(kept)
        read = recording.read_by(kept)
        outside = [ref for ref in read if ref.node not in inside and graph[ref.node].op != CONSTANT]
        if not all(graph[ref.node].op == INPUT or recording.is_array(ref) for ref in outside):
            return None
        fed = {ref: tensor_name(graph, ref) for ref in outside if ref.node not in recording.fixed}
        used = {ref.node for ref in read}
        results = {
            node.attrs["name"]: ref
            for node, ref in zip(graph.output_nodes, graph.results, strict=True)
            if ref.node in inside
        }
        named = set(results.values())
        for id in (id for id in kept if id not in used):
            made = {name: Ref(id, index) for index, name in enumerate(graph[id].tensor_names) if name}
            results |= {name: ref for name, ref in made.items() if ref not in named}
        inputs = {name: recording.values[ref] for ref, name in fed.items()}
        return ReductionCase((extract(recording, inside, fed, results, self.keeps_symbols),), inputs)


def extract(
    recording: KeptValues,
    kept: Collection[int],
    fed: Mapping[Ref, str],
    results: Mapping[str, Ref],
    keeps_symbols: bool = False,
) -> Graph:
    """The kept nodes, with the `fed` tensors as inputs. What else they read from outside is a constant."""
    graph = recording.graph
    operators = [node for node in graph if node.id in kept]
    read = [*fed, *recording.read_by(node.id for node in operators), *results.values()]
    outside = dict.fromkeys(ref for ref in read if ref in fed or ref.node not in kept)
    first_id = 1 + max(node.id for node in graph.walk())
    moved = {ref: Ref(id) for id, ref in enumerate(outside, first_id)}
    nodes = [
        _input(new.node, fed[ref], recording, ref, keeps_symbols)
        if ref in fed
        else _constant(new.node, recording, ref)
        for ref, new in moved.items()
    ]
    for node in operators:
        inputs = tuple(ref and moved.get(ref, ref) for ref in node.inputs)
        nodes.append(replace(node, inputs=inputs, after=tuple(id for id in node.after if id in kept)))
    claims = {node.attrs["name"]: node.declared for node in graph.output_nodes}
    outputs = [
        Node(id, name, OUTPUT, (moved.get(ref, ref),), {"name": name}, declared=claims.get(name, ()))
        for id, (name, ref) in enumerate(results.items(), first_id + len(moved))
    ]
    return Graph(
        "reduced",
        {node.id: node for node in (*nodes, *outputs)},
        tuple(moved[ref].node for ref in fed),
        tuple(node.id for node in outputs),
    )


def _input(id: int, name: str, recording: KeptValues, ref: Ref, keeps_symbols: bool) -> Node:
    producer = recording.graph[ref.node]
    desc = inferred = producer.outputs[ref.output] if producer.outputs else None
    if recording.is_array(ref) and not (inferred and inferred.container):
        desc = replace(TensorDesc.of(np.asarray(recording.values[ref])), value=None)
        if keeps_symbols and inferred:
            desc = desc.with_shape(inferred.shape and tuple(map(_writable, inferred.shape)))
    own = producer.attrs if producer.op == INPUT else {}  # such as its default
    return Node(id, name, INPUT, (), {**own, "name": name, "desc": desc}, (name,))


def _writable(size: int | Sym) -> int | Sym:
    """A file can name a size, but cannot hold a formula."""
    return size if isinstance(size, int) or repr(size).isidentifier() else UNKNOWN


def _constant(id: int, recording: KeptValues, ref: Ref) -> Node:
    producer, name = recording.graph[ref.node], tensor_name(recording.graph, ref)
    weight = producer.weight if producer.op == CONSTANT else Weight.of(np.asarray(recording.values[ref]))
    return Node(id, name, CONSTANT, (), {"value": weight}, (name,))
