"""Lifts a nested graph to the top, with the values that reach it, so that its nodes run alone."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compiler_core.execute.buffers import Buffers
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Graph, Node
from compiler_core.ir.calls import current_prefix
from compiler_core.ir.handles import SubgraphDesc
from compiler_core.metadef import Value
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError

from .paired_runs import Baseline


@dataclass
class _ReachedError(CancelledError):
    """Calls off the run, as nothing after the body is needed."""

    inputs: dict[str, Value]
    prefix: str | None
    buffers: Buffers


def lift(
    baseline: Baseline, graph: Graph, node: Node, cancel: CancelToken
) -> tuple[Baseline, Graph, str | None]:
    """A baseline of the source's version of the body that holds the node, that body, and the prefix of its
    weights: all as its first run finds them."""
    body = next(each for each in _bodies(graph) if node.id in _with_kernel_members(each))
    source = next((each for each in _bodies(baseline.source) if each.outputs == body.outputs), None)
    if source is None:
        raise PasslensError(f"the source has no graph like the one around {node.name} to compare it with")
    ours = _run_until(body, graph, node, baseline, cancel)
    # The source must call its own subgraphs, and may read outer values that a pass has made needless.
    own = [
        each.attrs["name"]
        for each in source.input_nodes
        if each.attrs["name"] not in ours.inputs or isinstance(each.desc(), SubgraphDesc)
    ]
    theirs = _run_until(source, baseline.source, node, baseline, cancel).inputs if own else {}
    source_only = {name: theirs[name] for name in own}
    lifted = replace(
        baseline,
        source=source,
        inputs=ours.inputs,
        buffers=ours.buffers,
        source_only=source_only,
        is_external=False,
    )
    return lifted, body, ours.prefix


def _run_until(
    body: Graph, outermost: Graph, node: Node, baseline: Baseline, cancel: CancelToken
) -> _ReachedError:
    class UntilBody(Interpreter):
        def run(self, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
            if graph is body:
                names = [each.attrs["name"] for each in body.input_nodes]
                raise _ReachedError(dict(zip(names, inputs, strict=True)), current_prefix(), self.buffers)
            return super().run(graph, inputs)

    given = [baseline.inputs[each.attrs["name"]] for each in outermost.input_nodes]
    try:
        UntilBody(baseline.registry, baseline.seed, cancel).run(outermost, given)
    except _ReachedError as reached:
        return reached
    raise PasslensError(f"{node.name} is in a branch, a loop or a subgraph that these inputs never enter")


def _bodies(graph: Graph) -> Iterator[Graph]:
    return (body for node in graph.walk() if node.op != "FusedKernel" for body in node.bodies.values())


def _with_kernel_members(graph: Graph) -> set[int]:
    kernels = [node.attrs["body"] for node in graph if node.op == "FusedKernel"]
    return {id for each in (graph, *kernels) for id in each.nodes}
