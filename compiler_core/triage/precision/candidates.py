"""Ranks the nodes that a `keep_dtype` file could name."""

from compiler_core.backend.precision.overrides import OP_TYPE
from compiler_core.ir import Graph, Node
from compiler_core.ir.diff import is_inserted

from .tensor_errors import StepErrors


def candidates(graph: Graph, measurement: StepErrors) -> list[str]:
    """The names of the lowered nodes, the one with the largest error of its own first."""
    own = {id: each.own for id, each in measurement.by_node.items()}
    ranked: dict[str, float] = {}
    waiting: list[tuple[Graph, float]] = [(graph, 0.0)]
    while waiting:
        level, of_owner = waiting.pop()
        for node in level.operators:
            error = own.get(node.id, of_owner)
            waiting += [(body, error) for body in node.bodies.values()]
            if _is_lowered(level, node) and (
                name := next(filter(_fits_a_line, (node.name, *node.origins)), "")
            ):
                ranked[name] = error
    return sorted(ranked, key=lambda name: -ranked[name])


def _is_lowered(graph: Graph, node: Node) -> bool:
    descs = (*graph.input_descs(node), *(node.outputs or ()))
    return not is_inserted(node) and any(desc and desc.dtype is not desc.origin.dtype for desc in descs)


def _fits_a_line(name: str) -> bool:
    """Whether `read_keep_dtype` would read it back as it is."""
    return name.strip().splitlines() == [name] and not name.startswith(("#", OP_TYPE))
