"""Runs any step's graph with NumPy, in its true dtypes and formats."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Callable, Sequence

import numpy as np

from ..ir import CONSTANT, Graph, Node, Ref, TensorDesc, Weight
from ..ir.dims import format_shape, shapes_conflict
from ..ir.handles import is_buffer
from ..metadef import Family, MetaDef, Registry, Tier, Value
from ..metadef.evaluation import evaluate
from ..support.errors import CancelledError, CancelToken, PasslensError, UnsupportedError
from ..support.limits import require_room
from ..support.source_lines import describe_exception
from .buffers import Buffers, with_contents

Observer = Callable[[Node, list[Value], list[Value]], None]  # a node, its inputs and its outputs


class Interpreter:
    def __init__(
        self,
        registry: Registry,
        seed: int = 0,
        cancel: CancelToken | None = None,
        observer: Observer | None = None,
        buffers: Buffers | None = None,
    ) -> None:
        """It stores into `buffers`. Without them, every buffer starts as zeros."""
        self.buffers: Buffers = {} if buffers is None else buffers
        self.registry = registry
        self.cancel = cancel or CancelToken()
        self.ran_on_host: set[str] = set()  # the ops that ONNX Runtime or onnx computed for us
        self.watchers: list[Callable[[Node, Sequence[Value]], None]] = []
        self._seed = seed
        self._observer = observer
        self._generators: dict[int, np.random.Generator] = {}

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        """The graph's outputs, from one value for each of its inputs."""
        values = {id: [value] for id, value in zip(graph.inputs, inputs, strict=True)}
        last_user = {id: node.id for node in graph for id in node.predecessors}
        kept = {ref.node for ref in graph.results}

        def read(ref: Ref) -> Value:
            producer = graph[ref.node]  # a weight is loaded only when it is needed
            return self.load(producer.weight) if producer.op == CONSTANT else values[ref.node][ref.output]

        for node in graph.operators:
            arguments = [read(ref) if ref else None for ref in node.inputs]
            values[node.id] = self.run_node(node, graph.input_descs(node), arguments)
            for id in node.predecessors:
                if last_user[id] == node.id and id not in kept:
                    values.pop(id, None)
        return [read(ref) for ref in graph.results]

    def load(self, weight: Weight) -> Value:
        return weight.load()

    def run_node(self, node: Node, descs: Sequence[TensorDesc | None], inputs: list[Value]) -> list[Value]:
        """A node's outputs, checked against what was inferred, and shown to the observer."""
        outputs = self.compute_node(node, descs, inputs)
        for value, desc in zip(outputs, node.outputs or (), strict=True):
            if desc and not desc.container and shapes_conflict(value.shape, desc.shape):
                actual = format_shape(value.shape)
                raise PasslensError(f"{node.name} ({node.op}) gave {actual} where {desc} was inferred")
        if self._observer:
            self._observer(node, inputs, outputs)
        return outputs

    def compute_node(
        self, node: Node, descs: Sequence[TensorDesc | None], inputs: list[Value]
    ) -> list[Value]:
        self.cancel.check()
        if node.outputs is None:
            raise PasslensError(f"{node.name} ({node.op}) cannot run, as it did not pass validation")
        for watch in self.watchers:
            watch(node, inputs)
        for desc in node.outputs:
            if desc and desc.is_static:
                require_room(desc.nbytes, f"the result of {node.name} ({node.op})")
        try:
            return self._evaluate_anywhere(node, descs, inputs)
        except (PasslensError, CancelledError):
            raise
        except MemoryError as error:
            raise PasslensError(f"there is not enough memory for {node.name} ({node.op}): {error}") from None
        except Exception as error:
            raise PasslensError(f"{node.name} ({node.op}) failed: {describe_exception(error)}") from error

    def random(self, node: Node) -> np.random.Generator:
        """Each node draws from a stream of its own, so that every step draws the same numbers."""
        if node.id not in self._generators:
            self._generators[node.id] = np.random.default_rng([self._seed, node.id])
        return self._generators[node.id]

    def _evaluate_anywhere(
        self, node: Node, descs: Sequence[TensorDesc | None], inputs: list[Value]
    ) -> list[Value]:
        """A native op may leave a rare mode to the host by raising `UnsupportedError`."""
        metadef = self.registry.of(node)
        try:
            return self._evaluate(metadef, node, descs, inputs)
        except UnsupportedError:
            fallback = self.registry.on_host(node)
            if fallback is None or metadef.tier is Tier.FALLBACK or node.bodies:
                raise
            return self._evaluate(fallback, node, descs, inputs)

    def _evaluate(
        self, metadef: MetaDef, node: Node, descs: Sequence[TensorDesc | None], inputs: list[Value]
    ) -> list[Value]:
        if metadef.tier is Tier.FALLBACK:
            self.ran_on_host.add(node.op)

        def run(descs: Sequence[TensorDesc | None], inputs: list[Value]) -> list[Value]:
            site = metadef.site(node, descs)
            site.runtime = self
            return evaluate(metadef, site, inputs)

        if any(map(is_buffer, descs)) and metadef.op.family is not Family.CONTROL:  # which hands them on
            return with_contents(self.buffers, descs, inputs, run)
        return run(descs, inputs)
