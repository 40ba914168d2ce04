"""Triage of a compilation: which step, rule, nodes and tensor broke the numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

import device_sim
from compiler_core.ir.dtypes import HALVES
from compiler_core.metadef import Value
from compiler_core.ops import builtin_registry
from compiler_core.options import TOLERANCE, budget_of
from compiler_core.passes.graph.specialize import bind_sizes
from compiler_core.passes.int8.evidence import evidence_in
from compiler_core.passes.precision.assign_precision import RESTORE, AssignPrecision
from compiler_core.pipeline import IMPORT
from compiler_core.program import TaskKind
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Step, Trace
from compiler_core.triage import own_passes
from compiler_core.triage.comparator import TriageContext
from compiler_core.triage.external import blame, probes
from compiler_core.triage.external.runner import Runner
from compiler_core.triage.report import Kind, Report
from device_sim.arena import random_order, run_in_arena

from ..driver.external_compilers import ExternalCompiler
from ..loading.inputs import InputsLike
from ..loading.switches import switchable

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

ORIGIN_TOLERANCE = 1e-3
OTHER_ORDERS = 2
OF_PRECISION = (Kind.OVERFLOW, Kind.UNDERFLOW, Kind.ROUNDING)


def triage(
    compilation: Compilation,
    inputs: InputsLike | None = None,
    expected: InputsLike | None = None,
    tolerance: float | None = None,
    progress: Progress = no_progress,
    cancel: CancelToken | None = None,
) -> Report:
    """Raises `CancelledError` once `cancel` is set."""
    check_tolerance(tolerance)
    cancel = cancel or CancelToken()
    progress(0, "Compiling")
    expected = compilation.settings.expected if expected is None and inputs is None else expected
    if inputs is not None and not compilation.is_external:
        compilation = compiled_for_sizes(compilation, inputs)
    trace = compilation.finished()
    outputs = {} if expected is None else compilation.inputs.expected(expected, trace[IMPORT].graph)
    are_random = inputs is None and compilation.settings.inputs is None
    if isinstance(compilation.compiler, ExternalCompiler):
        given = {} if compilation.source.is_ge else compilation.input_values(inputs)
        runner = Runner(compilation.registry, given, compilation.settings.seed, cancel)
        more = _probes(compilation, given) if given and are_random and not outputs else []
        blame_request = blame.BlameRequest(runner, outputs, tolerance, progress, more, are_random)
        return compilation.compiler.blame(trace, blame_request)
    is_auto = compilation.context.options.precision == "auto"
    values = cache(partial(compilation.input_values, inputs))
    request = own_passes.TriageRequest(
        values, outputs, tolerance is not None, are_random, switchable(compilation.passes), is_auto
    )
    is_unseen = is_auto and (inputs is not None or compilation.inputs.given is None)
    # Most choices hold for other inputs, so `auto` is asked late. But a lowered loop may never end.
    if not (is_unseen and _has_lowered_loop(trace)):
        report = _triage_ours(compilation, request, tolerance, progress, cancel)
        if not (is_unseen and report.culprit and report.culprit.kind in OF_PRECISION):
            return report
    progress(0, "Compiling again for these inputs")
    compilation = compilation.recompiled(input_shape=None, inputs=values())
    compilation.context = replace(compilation.context, cancel=cancel)
    report = _triage_ours(compilation, request, tolerance, progress, cancel)
    return replace(report, inputs=report.inputs or values())


def _triage_ours(
    compilation: Compilation,
    request: own_passes.TriageRequest,
    tolerance: float | None,
    progress: Progress,
    cancel: CancelToken,
) -> Report:
    compilation.advance()
    cancel.check()
    limit = _usual_tolerance(compilation) if tolerance is None else tolerance
    context = TriageContext(compilation.registry, compilation.settings.seed, cancel, limit)
    arena = partial(_run_in_arena, compilation, cancel)
    report = own_passes.triage(compilation.trace, context, request, builtin_registry(), arena, progress)
    return replace(report, notes=(*report.notes, *_restorations(compilation.trace)))


def _has_lowered_loop(trace: Trace) -> bool:
    step = trace[AssignPrecision.name]
    return bool(step.rewrites) and any(node.op == "Loop" for node in step.graph.walk())


def _restorations(trace: Trace) -> list[str]:
    """Whoever ships another compiler's mixed precision will meet the same."""
    reasons = [each.reason for each in trace[AssignPrecision.name].rewrites if each.rule == RESTORE.name]
    more = f" (and {len(reasons) - 1:,} more)" if len(reasons) > 1 else ""
    return [f"auto found that {reasons[0]}{more}"] if reasons else []


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
        raise PasslensError(f"the tolerance must be a number of at least 0, not {tolerance!r}")


def compiled_for_sizes(compilation: Compilation, inputs: InputsLike) -> Compilation:
    """The compilation itself if it was made for the sizes of these inputs, and else one that is."""
    values = compilation.input_values(inputs)
    sizes = compilation.open_sizes
    if all(np.shape(values[name]) == compiled_for for name, (_, compiled_for) in sizes.items()):
        return compilation
    return compilation.recompiled(input_shape=None, inputs=values)


def _probes(compilation: Compilation, inputs: dict[str, Value]) -> list[probes.Probe]:
    """Further inputs, for a fault of another compiler's that the random ones would miss."""
    graph, named = compilation.trace[IMPORT].graph, compilation.context.options.input_shape
    found, shapes = probes.negative(graph, inputs), bind_sizes(compilation.compiler.graph, named).shapes
    if (batched := probes.batched_shapes(graph, shapes, named)) != shapes:
        note = f"It shows once the open sizes that default to 1 are {probes.BATCH}."
        found.append(probes.Probe(compilation.inputs.random(graph, batched), note))
    return found


def _usual_tolerance(compilation: Compilation) -> float:
    descs = (desc for node in compilation.steps[0].graph.walk() for desc in node.outputs or ())
    has_halves = any(desc and desc.dtype in HALVES for desc in descs)
    is_lowered = has_halves or compilation.context.options.precision != "origin"
    if evidence := evidence_in(compilation.steps):
        return max(TOLERANCE, evidence.outcome.budget)
    if compilation.context.options.precision == "auto":
        return max(TOLERANCE, budget_of(compilation.context.options))
    return TOLERANCE if is_lowered else ORIGIN_TOLERANCE


def _run_in_arena(
    compilation: Compilation, cancel: CancelToken, step: Step, inputs: Sequence[Value]
) -> list[Value]:
    if step.program is None or step.program.memory is None:
        raise PasslensError("there is no planned program to run")
    program = step.program
    orders: list[Sequence[int]] = [device_sim.simulate(program, compilation.target).task_order]
    if len({task.stream for task in program.tasks if task.kind is TaskKind.KERNEL}) > 1:
        # A missing event does harm only if one stream lags, which it may not in the simulated order.
        orders[:0] = [random_order(program, seed) for seed in range(OTHER_ORDERS)]
    for order in orders:
        outputs = run_in_arena(
            program, compilation.registry, inputs, order, compilation.settings.seed, cancel
        )
    return outputs
