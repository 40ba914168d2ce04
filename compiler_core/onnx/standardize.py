"""Brings all of a graph's nodes to one opset, if possible to one at which ONNX Runtime runs them.

Our own ops, and standard ones that the opset or ONNX Runtime lacks, become calls of local functions.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from ..ir import Graph, Node
from ..metadef import Registry
from ..metadef.onnx_defs import CURRENT_OPSET
from ..ops.composite import Composite
from ..ops.host import runtime_loads
from ..support.errors import UnsupportedError
from .decomposition import convert, expand_composite, expand_function
from .same_padding import is_misread, with_explicit_pads, with_pad_before
from .versions import MODERN_OPSET, Inputs, at_opset, needs_converting, oldest_opset, version_of

_Decomposer = Callable[[Node, Inputs, Registry], Graph | None]


@dataclass(order=True)
class _Cost:
    """What is wrong with an opset, the worst first. Each counts kinds of nodes."""

    impossible: int = 0
    unloadable: int = 0
    decomposed: int = 0


def standardize(graph: Graph, registry: Registry) -> tuple[Graph, int]:
    """The graph at the oldest opset that serves it best, and that opset."""
    oldest = oldest_opset(graph)
    # Old opsets differ in too many ways to move nodes between them. A newer one must do for a mixture.
    stays = oldest < MODERN_OPSET and all(
        version_of(x) == version_of(x, oldest) for x in graph.walk() if x.opset
    )
    opsets = [oldest] if stays else range(MODERN_OPSET, CURRENT_OPSET + 1)
    kinds = list(_one_of_each_kind(graph).values())
    decompositions: dict[Hashable, Graph | None] = {}
    costs = {}
    for opset in [each for each in opsets if each >= oldest or oldest == CURRENT_OPSET]:
        trial = _Standardizer(registry, opset, decompositions)
        for node, inputs in kinds:
            trial.node(node, inputs)
        costs[opset] = trial.cost
        if trial.cost == _Cost():
            break
    best = min(costs, key=costs.__getitem__)
    return _Standardizer(registry, best, decompositions).graph(graph), best


def _kind(node: Node, inputs: Inputs) -> Hashable:
    return node.op, node.opset, tuple(node.attrs.items()), tuple(inputs), tuple(map(bool, node.tensor_names))


def _one_of_each_kind(graph: Graph) -> dict[Hashable, tuple[Node, Inputs]]:
    found: dict[Hashable, tuple[Node, Inputs]] = {}
    for node in graph.operators:
        inputs = graph.input_descs(node)
        types = [desc and replace(desc, shape=desc.shape and (0,) * desc.rank) for desc in inputs]
        found.setdefault(node.id if node.bodies else _kind(node, types), (node, inputs))
    return found


@dataclass
class _Standardizer:
    registry: Registry
    opset: int
    decompositions: dict[Hashable, Graph | None]  # by kind of node
    cost: _Cost = field(default_factory=_Cost)

    def graph(self, graph: Graph) -> Graph:
        done = {node.id: self.node(node, graph.input_descs(node)) for node in graph.operators}
        return replace(graph, nodes={**graph.nodes, **done})

    def node(self, node: Node, inputs: Inputs) -> Node:
        node = node.with_attrs(**{name: self.graph(body) for name, body in node.bodies.items()})
        metadef = self.registry.find(node.op, node.opset)
        if metadef and isinstance(metadef.op, Composite) and node.outputs:
            return self._call(node, expand_composite(metadef.op, metadef, node, inputs, self.registry))
        if version_of(node) is None:
            return self._not_standard(node, inputs)
        if is_misread(node, inputs, self.registry):
            explicit = with_explicit_pads(node, inputs, self.registry)
            if explicit is None and (call := self._decomposed(node, inputs, True, with_pad_before)):
                return call
            node = explicit or node
        if node.op == "CastLike" and node.opset is None and node.outputs:
            node = replace(node.with_attrs(to=node.desc().dtype.code), op="Cast", inputs=node.inputs[:1])
            inputs = inputs[:1]
        if needs_converting(node, self.opset) and not (node.op == "Scan" and (node.opset or 0) > 8):
            return self._converted(node, inputs)
        moved = at_opset(node, inputs, self.opset, self.registry)
        can_ask = node.outputs is not None and not node.bodies
        if moved and (not can_ask or runtime_loads(moved, inputs, self.opset)):
            return moved
        return (can_ask and self._decomposed(node, inputs, moved is not None)) or self._count(node, moved)

    def _not_standard(self, node: Node, inputs: Inputs) -> Node:
        """The opset concerns it only if it is one of those that ONNX once tried out, and has withdrawn."""
        is_external = node.opset is None or node.opset == self.opset or "." in node.op
        there = None if is_external else self.registry.on_host(replace(node, opset=self.opset))
        if there is None or not there.schema.deprecated:
            return node
        if decomposed := node.outputs and self._decomposed(node, inputs, is_possible=False):
            return decomposed
        raise UnsupportedError(f"exporting {node.name} beside newer ops, as ONNX has withdrawn {node.op}")

    def _decomposed(
        self, node: Node, inputs: Inputs, is_possible: bool, decompose: _Decomposer = expand_function
    ) -> Node | None:
        """The node as a function, if that is better than what it is."""
        kind = decompose, _kind(node, inputs)
        if kind not in self.decompositions:
            self.decompositions[kind] = decompose(node, inputs, self.registry)
        body = self.decompositions[kind]
        if body is None:
            return None
        trial = replace(self, cost=_Cost())
        call = trial._call(node, body)
        if trial.cost.impossible or (trial.cost.unloadable and is_possible):
            return None
        self.cost.unloadable += bool(trial.cost.unloadable)
        self.cost.decomposed += 1
        return call

    def _count(self, node: Node, moved: Node | None) -> Node:
        self.cost.impossible += moved is None
        self.cost.unloadable += 1
        return moved or node

    def _converted(self, node: Node, inputs: Inputs) -> Node:
        body = convert(node, inputs, self.registry)
        first, *others = body.operators
        if others or [ref.node for ref in first.inputs if ref] != list(body.inputs):
            return self._call(node, body)
        return self.node(replace(node, op=first.op, attrs=first.attrs, opset=MODERN_OPSET), inputs)

    def _call(self, node: Node, body: Graph) -> Node:
        """Outputs keep their places, as other nodes name them by index; the writer skips those left out."""
        attrs = {"function": node.op, "body": self.graph(body)}
        return replace(node, op="Call", opset=None, inputs=tuple(filter(None, node.inputs)), attrs=attrs)
