"""Lifts a branch or a loop's body to the top, with the values that reach it, so that its nodes run alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from ..errors import CancelledError, CancelToken, PasslensError
from ..interpreter import Interpreter
from ..ir import Graph, Node
from ..metadef import Value
from .precision_runs import Bench


class _ReachedError(CancelledError):
    """Calls off the run, as nothing after the body is needed."""

    def __init__(self, inputs: Sequence[Value]) -> None:
        self.inputs = inputs


class _UntilBody(Interpreter):
    body: Graph

    def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
        if graph is self.body:
            raise _ReachedError(inputs)
        return super().run(graph, inputs)


def lift(bench: Bench, graph: Graph, node: Node, cancel: CancelToken) -> tuple[Bench, Graph]:
    """The body that holds the node, and a bench of the source's version of it, as its first run finds it."""
    body = next(each for each in _bodies(graph) if node.id in _with_kernel_members(each))
    source = next((each for each in _bodies(bench.source) if each.outputs == body.outputs), None)
    if source is None:
        raise PasslensError(f"the source has no graph like the one around {node.name} to hold it against")
    interpreter = _UntilBody(bench.registry, bench.seed, cancel)
    interpreter.body = body
    try:
        interpreter.run(graph, [bench.inputs[each.attrs["name"]] for each in graph.input_nodes])
    except _ReachedError as reached:
        names = [each.attrs["name"] for each in body.input_nodes]
        return replace(bench, source=source, inputs=dict(zip(names, reached.inputs, strict=True))), body
    raise PasslensError(f"{node.name} is in a branch or a loop that these inputs never enter")


def _bodies(graph: Graph) -> Iterator[Graph]:
    return (body for node in graph.walk() if node.op != "FusedKernel" for body in node.bodies.values())


def _with_kernel_members(graph: Graph) -> set[int]:
    kernels = [node.attrs["body"] for node in graph if node.op == "FusedKernel"]
    return {id for each in (graph, *kernels) for id in each.nodes}
