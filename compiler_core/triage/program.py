"""Runs our own program in its planned memory, and blames the step that planned it wrongly."""

from ..execute.distances import describe
from ..metadef import Value
from ..support.errors import (
    ArenaError,
    DescriptorMismatchError,
    MissingEventError,
    PasslensError,
    WrongViewError,
)
from .findings import Origin
from .graph_checks import GraphChecks
from .outputs import OutputChecks, furthest
from .report import Kind
from .request import Arena


def check_program(outputs: OutputChecks, arena: Arena) -> dict[str, Value]:
    """Gives the program's outputs, if it runs."""
    graphs, last = outputs.graphs, len(outputs.graphs.steps) - 1
    try:
        results = arena(graphs.steps[last], graphs.entry(0).inputs)
    except ArenaError as error:
        _blame(graphs, arena, error)
        return {}
    except PasslensError as error:
        graphs.findings.skip(graphs.origin(last), str(error))
        return {}
    final = dict(
        zip((node.attrs["name"] for node in graphs.steps[0].graph.output_nodes), results, strict=True)
    )
    source, whole = outputs.source, outputs.request.wants_equal_integers
    if outputs.is_too_far(final) and not outputs.blame_rounding(source, whole):
        name, _ = furthest(final, source, whole)
        message = f"in its planned memory, {name} {describe(final[name], source[name])}"
        graphs.findings.blame(graphs.origin(last), Kind.MEMORY_CORRUPTED, message, tensor=name)
    return final


def _blame(graphs: GraphChecks, arena: Arena, error: ArenaError) -> None:
    """The first step whose program fails. An event was lost where the tasks were last changed."""

    def corrupts_memory(position: int) -> bool:
        try:
            arena(graphs.steps[position], graphs.entry(0).inputs)
        except ArenaError:
            return True
        return False

    programs = {i: step.program for i, step in enumerate(graphs.steps) if step.program}
    new = [i for i in programs if programs[i] is not programs.get(i - 1)]
    planned = [i for i in new if programs[i].memory]
    position = next(filter(corrupts_memory, planned[:-1]), planned[-1])
    if isinstance(error, MissingEventError) and position == planned[0]:
        position = max((i for i in new if i < position), default=position)
    kind = Kind.DESCRIPTOR_MISMATCH if isinstance(error, DescriptorMismatchError) else Kind.MEMORY_CORRUPTED
    graph = graphs.steps[position].graph
    nodes = [node for node in graph.walk() if error.tensor in node.tensor_names and node.name != error.kernel]
    nodes += filter(None, [graph.find(error.kernel)])
    origin = graphs.origin(position)
    if isinstance(error, WrongViewError):
        origin, kind = _maker_of_view(graphs, error.kernel) or origin, Kind.WRONG_REWRITE
    graphs.findings.blame(origin, kind, str(error), nodes, error.tensor)


def _maker_of_view(graphs: GraphChecks, name: str) -> Origin | None:
    """The last rewrite that gave the node its offsets."""
    origins = (
        Origin(position, index, step.name, rewrite.rule, rewrite.source)
        for position, step in enumerate(graphs.steps)
        for index, rewrite in enumerate(step.rewrites)
        if any(node.name == name and node.placement and node.placement.offsets for node in rewrite.updated)
    )
    return max(origins, default=None)
