"""What the report's inspector says of each node. Of a weight it gives the descriptor alone."""

from typing import Any

from compiler_core.ir import CONSTANT, Graph, Node, Ref, TensorDesc, Weight
from compiler_core.ir.diff import is_inserted
from compiler_core.ir.printer import format_attribute

from ..drawing.labels import count, shorten
from ..panels.inspector.node_tensors import MOST_TENSORS, descriptors, input_before
from ..panels.shell.search import FIELDS, Problems, problems_by_node
from ..session.state import Page
from .serialization import Json, Pool, serialize

MOST_FLOATS = 4  # classical models keep their coefficients in attributes


class NodeWriter:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._descriptors: dict[tuple[TensorDesc | None, TensorDesc | None], int] = {}

    def nodes_of(self, page: Page) -> dict[str, int]:
        nodes = (node for node in page.position.after.index.by_id.values() if node.op != CONSTANT)
        problems = problems_by_node(page)
        return {node.name: self._pool.add(self._node(page, node, problems)) for node in nodes}

    def _node(self, page: Page, node: Node, problems: Problems) -> Json:
        old = page.position.before.index.by_id.get(node.id)
        outputs = [
            {"name": name, "fields": self._fields(_output(old, index), _output(node, index))}
            for index, name in enumerate(node.tensor_names[:MOST_TENSORS])
            if name
        ]
        inputs = enumerate(node.inputs[:MOST_TENSORS])
        attributes = {name: value for name, value in node.attrs.items() if not isinstance(value, Graph)}
        return {
            "op": node.op,
            "origins": () if is_inserted(node) else node.origins,
            "searched": {name: read(node, problems).strip().lower() for name, read in FIELDS.items()},
            "outputs": outputs,
            "inputs": [self._input(page, node, index, ref) for index, ref in inputs if ref],
            "placement": _placement(node),
            "attributes": {name: _attribute(value) for name, value in attributes.items() if node.is_operator},
        }

    def _input(self, page: Page, node: Node, index: int, ref: Ref) -> Json:
        producer = page.position.after.index.graph_of(node)[ref.node]
        fields = self._fields(input_before(page, node, index, ref), _output(producer, ref.output))
        return {"name": producer.name, "isWeight": producer.op == CONSTANT, "fields": fields}

    def _fields(self, before: TensorDesc | None, after: TensorDesc | None) -> int:
        if (before, after) not in self._descriptors:
            self._descriptors[before, after] = self._pool.add(serialize(descriptors(before, after, {})))
        return self._descriptors[before, after]


def _output(node: Node | None, index: int) -> TensorDesc | None:
    return node.outputs[index] if node and node.outputs and index < len(node.outputs) else None


def _placement(node: Node) -> dict[str, str]:
    place = node.placement
    return {"unit": place.unit, "kernel": place.kernel, "why": place.reason} if place else {}


def _attribute(value: Any) -> str:
    if isinstance(value, Weight):
        return str(value.desc)
    is_short = isinstance(value, tuple) and len(value) <= MOST_FLOATS
    if isinstance(value, tuple) and any(
        isinstance(each, Weight if is_short else Weight | float) for each in value
    ):
        return count(len(value), "value")
    return shorten(format_attribute(value), 200)
