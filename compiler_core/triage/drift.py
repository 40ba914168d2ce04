"""Where rounding adds up, when every rewrite is right and the outputs are still too far off."""

from collections.abc import Iterator, Sequence

from ..execute.distances import distance
from ..execute.step_interpreters import StepInterpreter, unpacked
from ..ir import Graph, Node, Ref
from ..metadef import Value
from .comparator import TriageContext

MOST_NAMED = 5


def worst_nodes(
    context: TriageContext, old: Graph, new: Graph, inputs: Sequence[Value], changed: set[int]
) -> list[Node]:
    """The changed nodes of `new` that add most to the error that they inherit, the worst first."""
    errors: dict[int, float] = {}
    growth: dict[int, float] = {}
    for node, error in _errors(context, old, new, inputs):
        inherited = max((errors.get(id, 0.0) for id in node.predecessors), default=0.0)
        errors[node.id] = inherited if error is None else error
        if errors[node.id] > inherited and node.id in changed:
            growth[node.id] = errors[node.id] - inherited
    worst = sorted(growth, key=lambda id: -growth[id])[:MOST_NAMED]
    ids = [id for id in worst if growth[id] >= growth[worst[0]] / 10]
    # A Cos or a difference only magnifies an error that the nodes before it made.
    ids[1:1] = _rounders(new, ids[0], growth.keys() & old.nodes.keys(), old) if ids else ()
    return [new[id] for id in dict.fromkeys(ids)]


def _rounders(new: Graph, id: int, erring: set[int], old: Graph) -> list[int]:
    """The producers of a node that add an error of their own. It looks through the step's conversions."""
    producers = [
        source
        for each in new[id].predecessors
        for source in ([each] if each in old.nodes else new[each].predecessors)
    ]
    return [each for each in producers if each in erring]


def _errors(
    context: TriageContext, old: Graph, new: Graph, inputs: Sequence[Value]
) -> Iterator[tuple[Node, float | None]]:
    """Runs both graphs side by side. A node that `old` lacks has no error of its own."""
    ahead, waiting = _results(context.interpreter(), old, inputs), dict[int, Value]()
    for node, value in _results(context.interpreter(), new, inputs):
        if node.id not in old.nodes or not old[node.id].is_operator:
            yield node, None
            continue
        while node.id not in waiting:
            other, result = next(ahead)
            if other.id in new.nodes:
                waiting[other.id] = result
        yield node, distance(value, waiting.pop(node.id))


def _results(
    interpreter: StepInterpreter, graph: Graph, inputs: Sequence[Value]
) -> Iterator[tuple[Node, Value]]:
    """Each operator with its results, plain."""
    for node, outputs in interpreter.steps(graph, dict(zip(map(Ref, graph.inputs), inputs, strict=True))):
        yield node, list(map(unpacked, outputs, node.outputs or ()))
