"""Cuts a few nodes out of a graph. The tensors that really reached them become the new graph's inputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, UNKNOWN, Graph, Node, Ref, Sym, TensorDesc, Weight
from compiler_core.ir.printer import tensor_name
from compiler_core.metadef import Trait, Value

from ..findings import Origin
from ..regions.values import Run, TriageContext, Values


@dataclass(frozen=True)
class ReductionCase:
    """What may fail: one graph, or one before and one after, and their inputs by name."""

    graphs: tuple[Graph, ...]
    inputs: Mapping[str, Value]
    recorded: Mapping[str, Value] = field(default_factory=dict)  # what a runtime made of them, for one graph

    @property
    def size(self) -> int:
        return len(self.graphs[0].operators)


class KeptValues:
    """The values that a graph's tensors take on one set of inputs. Only those asked for are kept."""

    def __init__(self, graph: Graph, context: TriageContext, inputs: Mapping[str, Value]) -> None:
        self.graph, self.values = graph, {Ref(x.id): inputs[x.attrs["name"]] for x in graph.input_nodes}
        self._run = Run.of(graph, Origin(0), list(self.values.values()), Values(context.interpreter))
        self.fixed: set[int] = set()  # nodes whose results do not depend on the inputs' elements
        for node in graph:
            traits = context.registry.traits(node, graph.input_descs(node))
            follows = all(ref.node in self.fixed for ref in node.inputs if ref)
            is_fixed = Trait.READS_SHAPE in traits or follows
            if is_fixed and node.op != INPUT and not traits & (Trait.RANDOM | Trait.EFFECTS):
                self.fixed.add(node.id)

    def capture(self, refs: Iterable[Ref]) -> None:
        """Runs as much of the graph as these need. What cannot be computed stays without a value."""
        wanted = [ref for ref in refs if ref not in self.values and self.graph[ref.node].is_operator]
        run = self._run
        run.compute(wanted)
        self.values |= {x: run.values.read(run.tensors[x]) for x in wanted if run.values.has(run.tensors[x])}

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
