"""Turns the graphs that another compiler wrote into the steps of a trace."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto

from ..ir import Graph
from ..ir.names import Names
from ..metadef import Code, Diagnostic, Registry
from ..metadef.diagnostics import Severity
from ..metadef.validation import validate_graph
from ..onnx.bound_sizes import with_bound_sizes_of
from ..pipeline import IMPORT, IMPORT_SUMMARY
from ..program import Program
from ..rewrite import Rewrite, Rule
from ..support.errors import CancelToken
from ..trace import Status, Step
from .malformed import MalformedModel
from .matching.renumbering import Renumberer, file_names
from .matching.rewrites import derive_rewrites, derived_rule
from .weight_pool import WeightPool

# Another compiler may have ops of its own, and leave stale notes on inner tensors.
TOLERATED = (Code.UNKNOWN_OP, Code.EDGE_MISMATCH)


class ExternalStep(NamedTuple):
    """A graph as another compiler left it."""

    name: str
    graph: Graph | None  # None: it is the one before, as the stage changed nothing or failed
    summary: str = ""
    diagnostics: tuple[Diagnostic, ...] = ()  # what its reader found
    fired: tuple[str, ...] = ()  # the compiler's rules that acted, in order; a group before its members
    model: Path | ModelProto | None = None  # as the user gave it, for a runtime
    malformed: MalformedModel | None = None  # in the place of a graph
    # From an adapter that can follow the nodes itself, so that its ids and descriptors stand.
    rewrites: tuple[Rewrite, ...] | None = None
    rules: tuple[Rule, ...] = ()
    details: Mapping[str, Any] = {}
    graph_name: str = ""  # which of several unrelated graphs it is a stage of
    is_traced: bool = False  # its nodes' origins are complete, and are names in the first step
    plan: Callable[[Graph], Program | None] | None = None  # reads a memory plan from the nodes' attributes


def steps_of(
    stages: Iterable[ExternalStep | tuple[str, Graph]],
    registry: Registry,
    cancel: CancelToken | None = None,
    is_described: bool = False,
) -> Iterator[Step]:
    """One step for each stage. With `is_described`, as for GE's dumps, their own descriptors stand."""
    cancel, pool, names = cancel or CancelToken(), WeightPool(), Names()
    waiting = (ExternalStep(*each) for each in stages)
    first = next(waiting)
    assert first.graph is not None
    if first.rewrites is not None:
        yield from map(_as_recorded, [first, *waiting])
        return
    start = time.perf_counter()
    graph = pool.share(first.graph)
    graph, found = (graph, []) if is_described else validate_graph(graph, registry, cancel)
    renumberer = Renumberer(graph, registry, cancel, is_described)
    step = Step(names.take(IMPORT), first.summary or IMPORT_SUMMARY, graph, next_id=renumberer.next_id)
    own_names = file_names(graph)
    step = replace(step, file_names=own_names, program=first.plan(graph) if first.plan else None)
    yield _with_status(step, first.diagnostics, found, start)
    for stage in waiting:
        start = time.perf_counter()
        new, found = graph, []
        given = stage.malformed.diagnostics(graph, own_names) if stage.malformed else stage.diagnostics
        if stage.graph:
            new, found, own_names = renumberer.renumber(graph, pool.share(stage.graph), stage.is_traced)
        graph, rewrites = derive_rewrites(graph, new, stage.is_traced)
        graph = with_bound_sizes_of(stage.graph, graph) if stage.graph and rewrites else graph
        step = Step(names.take(stage.name), stage.summary, graph, rules=_rules(rewrites), rewrites=rewrites)
        step = replace(step, next_id=renumberer.next_id, fired=stage.fired, file_names=own_names)
        step = replace(step, program=stage.plan(graph)) if stage.plan else step
        yield _with_status(step, given, found, start)


def _rules(rewrites: Sequence[Rewrite]) -> tuple[Rule, ...]:
    return tuple(map(derived_rule, dict.fromkeys(rewrite.rule for rewrite in rewrites)))


def _as_recorded(stage: ExternalStep) -> Step:
    assert stage.graph is not None
    step = Step(stage.name, stage.summary, stage.graph, rules=stage.rules, rewrites=stage.rewrites or ())
    step = replace(step, details=stage.details, file_names=file_names(stage.graph))
    step = replace(step, program=stage.plan(stage.graph)) if stage.plan else step
    return _with_status(step, stage.diagnostics, (), time.perf_counter())


def _with_status(step: Step, given: Sequence[Diagnostic], found: Sequence[Diagnostic], start: float) -> Step:
    """A step with an error has failed. Those after it are still shown, as the other compiler went on."""
    ids = {node.name: node.id for node in step.graph.walk()} if given else {}
    given = [replace(each, node_id=ids.get(each.node or "")) for each in given]
    found = [replace(each, severity=Severity.WARNING) if each.code in TOLERATED else each for each in found]
    diagnostics = tuple(replace(each, step=step.name) for each in (*given, *found))
    step = replace(step, diagnostics=diagnostics, seconds=time.perf_counter() - start)
    error = next((each for each in diagnostics if each.is_error), None)
    if error is None:
        return step
    where = f"{error.node}: " if error.node else ""
    return replace(step, status=Status.FAILED, reason=where + error.message)
