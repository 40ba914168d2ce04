"""Which nested programs a control-flow node runs, and how often. The simulator computes no values."""

from collections.abc import Mapping
from typing import NamedTuple

from compiler_core.ir import Graph, Node, TensorDesc
from compiler_core.ir.handles import CALL_SUBGRAPH, SUBGRAPH
from compiler_core.program import Program, Task, TaskKind

ENDLESS = 2**31 - 1  # the trip count that exporters give a loop that only its condition ends


class NestedRuns(NamedTuple):
    bodies: list[Program]
    trips: int = 1
    doubt: str = ""  # what had to be assumed


def subgraphs_of(program: Program) -> dict[str, Program]:
    """By name. Each is planned once, and played for each of its calls."""
    holders = ((program.graph[task.node], task) for task in program.tasks if task.bodies)
    return {node.name: task.bodies["body"] for node, task in holders if node.op == SUBGRAPH}


def is_control_task(task: Task, graph: Graph) -> bool:
    return bool(task.bodies) or (task.kind is TaskKind.HOST and graph[task.node].op == CALL_SUBGRAPH)


def bodies_to_run(task: Task, graph: Graph, subgraphs: Mapping[str, Program]) -> NestedRuns:
    node = graph[task.node]
    if node.op == SUBGRAPH:
        return NestedRuns([])
    if node.op == CALL_SUBGRAPH:
        return NestedRuns([subgraphs[node.attrs["subgraph"]]])
    inputs = graph.input_descs(node)
    bodies = list(task.bodies.values())
    if node.op == "If":
        if (condition := _number(inputs[0])) is not None:
            return NestedRuns([task.bodies["then_branch" if condition else "else_branch"]])
        doubt = f"the branch that {node.name} takes depends on values; the slower one is timed"
        return NestedRuns([max(bodies, key=_estimate_us)], doubt=doubt)
    if node.op == "Call":
        return NestedRuns(bodies)
    trips = _number(inputs[0]) if node.op == "Loop" and inputs else _scan_length(node, inputs)
    may_stop = node.op == "Loop" and _may_stop_early(node, inputs)
    if trips is None or (may_stop and trips >= ENDLESS):
        return NestedRuns(bodies, doubt=f"how often {node.name} runs depends on values; one trip is timed")
    if trips <= 0:
        return NestedRuns([], 0)
    return NestedRuns(
        bodies, trips, f"{node.name} may stop early; all {trips:,} trips are timed" if may_stop else ""
    )


def _number(desc: TensorDesc | None) -> int | None:
    value = desc.constant if desc else None
    return None if value is None or value.size != 1 else int(value.item())


def _scan_length(node: Node, inputs: list[TensorDesc | None]) -> int | None:
    if node.op != "Scan":
        return None
    first = inputs[len(inputs) - node.captures - node.attrs["num_scan_inputs"]]
    length = first.dims[node.attrs.get("scan_input_axes", (0,))[0]] if first and first.shape else None
    return length if isinstance(length, int) else None


def _may_stop_early(node: Node, inputs: list[TensorDesc | None]) -> bool:
    """Not if it has no condition, or one that starts true and that the body keeps so."""
    if len(node.inputs) - node.captures < 2 or node.inputs[1] is None:
        return False
    body = node.bodies["body"]
    source = body[body.results[0].node]
    while source.op == "Identity" and source.inputs[0]:
        source = body[source.inputs[0].node]
    stays_true = source.id == body.inputs[1] or _number(body.desc(body.results[0])) == 1
    return not (_number(inputs[1]) == 1 and stays_true)


def _estimate_us(program: Program) -> float:
    return sum(node.placement.time_us for node in program.graph.walk() if node.placement)
