"""Triage of a compilation: which step, rule, nodes and tensor broke the numbers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

import device_sim
from compiler_core.adapters.steps import steps_of
from compiler_core.ir import Ref
from compiler_core.metadef import Code, Value
from compiler_core.ops import builtin_registry
from compiler_core.options import TOLERANCE, budget_of
from compiler_core.passes.graph.validate import Validate
from compiler_core.passes.int8.evidence import evidence_in
from compiler_core.passes.precision.assign_precision import RESTORE, AssignPrecision
from compiler_core.pipeline import IMPORT
from compiler_core.program import TaskKind
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Status, Step, Trace
from compiler_core.triage.engine import Engine
from compiler_core.triage.findings import OF_PRECISION, Origin
from compiler_core.triage.inputs import other_shapes
from compiler_core.triage.localise.ge_edges import ge_report
from compiler_core.triage.outputs import Outputs, furthest, usual_tolerance
from compiler_core.triage.regions.values import Run, TriageContext, Values
from compiler_core.triage.report import Report, Unchecked
from compiler_core.triage.request import Abilities, Inputs, TriageRequest
from device_sim.arena import random_order, run_in_arena

from ..driver.compilers import bound_values
from ..loading.inputs import InputsLike, shapes_of
from ..loading.sources import ge_names
from ..loading.switches import switchable
from .conversion import after_conversion, check_conversion
from .decoder_triage import has_two_phases, other_batch, with_decoding

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

OTHER_ORDERS = 2
NEEDS_INPUTS = (
    "the recorded tensors do not hold all of the model's inputs, and mean nothing on random ones; "
    "give the inputs of that run too, with --inputs"
)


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
    token = cancel or CancelToken()
    if inputs is not None or not has_two_phases(compilation):
        return _triage_once(compilation, inputs, expected, tolerance, progress, token)
    first = _triage_once(compilation, None, expected, tolerance, _half(progress, 0), token)
    has_failed = not compilation.is_external and any(x.status is Status.FAILED for x in compilation.steps)
    if first.culprit or has_failed or (first.unchecked and not first.checked):
        return first
    outputs = partial(source_outputs, compilation, compilation.steps[0], compilation.input_values(), token)
    return with_decoding(
        first,
        compilation,
        outputs,
        lambda x: _triage_once(compilation, x, None, tolerance, _half(progress, 1), token),
    )


def _half(progress: Progress, which: int) -> Progress:
    return lambda share, what: progress((which + share) / 2, what)


def _triage_once(
    compilation: Compilation,
    inputs: InputsLike | None,
    expected: InputsLike | None,
    tolerance: float | None,
    progress: Progress,
    cancel: CancelToken,
) -> Report:
    progress(0, "Compiling")
    expected = compilation.settings.expected if expected is None and inputs is None else expected
    if compilation.settings.tensors is not None:
        return _triage_records(compilation, inputs, expected, tolerance, progress, cancel)
    if inputs is not None and not compilation.is_external:
        compilation = compiled_for_sizes(compilation, inputs)
    trace = compilation.finished()
    if compilation.compiler.whole_program:
        if inputs is not None or expected is not None:
            raise PasslensError(f"{compilation.name} gives its own inputs, and eager mode what is expected")
        return _triage(
            compilation, TriageRequest(dict, is_strict=tolerance is not None), tolerance, progress, cancel
        )
    if compilation.source.is_for_chip:  # a chip's graphs say what they expect
        return ge_report(trace.steps)
    if compilation.source.is_opaque:  # a recording, or a profile
        return Report.of(None, (Unchecked(IMPORT, compilation.source.limit),), engine="none")
    if known := _before_unknown_ops(compilation):
        return _triage_part(compilation, known, inputs, expected, tolerance, progress, cancel)
    precision, values = (
        compilation.context.options.precision,
        cache(partial(compilation.input_values, inputs)),
    )
    request = TriageRequest(
        values,
        expected=_expected(compilation, expected, trace[IMPORT], values, cancel),
        is_strict=tolerance is not None,
        are_random=inputs is None and compilation.settings.inputs is None,
        resized=lambda: _resized(compilation, values()),
        bound=compilation.inputs.sizes.bound,
        wants_equal_integers=precision == "auto" or compilation.is_external,
    )
    is_unseen = precision == "auto" and (inputs is not None or compilation.inputs.given is None)
    passes = partial(_triage_passes, compilation, request, is_unseen, tolerance, progress, cancel)
    if not (original := compilation.source.conversion and compilation.source.conversion.original):
        return passes()
    progress(0, f"Comparing the conversion with {original.engine}")
    conversion = check_conversion(compilation, original, values(), tolerance, cancel)
    return conversion if conversion.culprit else after_conversion(conversion, passes())


def _triage_passes(
    compilation: Compilation,
    request: TriageRequest,
    is_unseen: bool,
    tolerance: float | None,
    progress: Progress,
    cancel: CancelToken,
) -> Report:
    """With `is_unseen`, precision `auto` has made its choices without these inputs."""
    trace, values = compilation.trace, request.inputs
    # Most choices hold for other inputs, so `auto` is asked late. But a lowered loop may never end.
    if not (is_unseen and _has_lowered_loop(trace)):
        report = _triage(compilation, request, tolerance, progress, cancel)
        if not (is_unseen and report.culprit and report.culprit.kind in OF_PRECISION):
            return report
    progress(0, "Compiling again for these inputs")
    compilation = compilation.recompiled(input_shape=None, inputs=values())
    compilation.context = replace(compilation.context, cancel=cancel)
    report = _triage(compilation, request, tolerance, progress, cancel)
    return replace(report, inputs=report.inputs or values())


def _triage(
    compilation: Compilation,
    request: TriageRequest,
    tolerance: float | None,
    progress: Progress,
    cancel: CancelToken,
) -> Report:
    compilation.advance()
    cancel.check()
    limit = _usual_tolerance(compilation) if tolerance is None else tolerance
    context = TriageContext(compilation.registry, compilation.settings.seed, cancel, limit)
    compiler = compilation.compiler
    abilities = Abilities(
        executor=compiler.executor, capture=compiler.capture, program=compiler.whole_program
    )
    if not compilation.is_external:
        arena = partial(_run_in_arena, compilation, cancel)
        abilities = Abilities(switchable(compilation.passes), builtin_registry(), arena)
    report = Engine(compilation.steps, context, request, abilities, progress).report()
    return replace(report, notes=(*report.notes, *_restorations(compilation.steps)))


def _triage_records(
    compilation: Compilation,
    inputs: InputsLike | None,
    expected: InputsLike | None,
    tolerance: float | None,
    progress: Progress,
    cancel: CancelToken,
) -> Report:
    """Another runtime has made them, so our own passes have no part in it."""
    finished = compilation.compiler.source.stages[-1].graph if compilation.source.original else None
    compilation = compilation.of_original()  # an .om only helps to pair the tensors
    compiler, given = compilation.compiler, compilation.inputs
    if given.kernel_dumps and compilation.source.is_opaque:
        raise PasslensError("a chip's dumps are compared with the source; name the .onnx model too")
    compiler.require_runnable()
    if inputs is None and given.given is None:
        raise PasslensError(NEEDS_INPUTS)
    values = compilation.input_values(inputs)
    if compilation.is_external and not given.kernel_dumps:
        steps = compilation.finished().steps
    else:
        steps = tuple(steps_of([(IMPORT, compiler.graph)], compilation.registry, cancel))
    request = TriageRequest(
        lambda: values,
        _expected(compilation, expected, steps[0], lambda: values, cancel),
        is_strict=tolerance is not None,
        bound=compilation.inputs.sizes.bound,
    )
    last = next(step for step in reversed(steps) if step.file_names is not None)
    limit = usual_tolerance([steps[0].graph, last.graph]) if tolerance is None else tolerance
    context = TriageContext(compilation.registry, compilation.settings.seed, cancel, limit)
    if given.kernel_dumps:
        from compiler_core.adapters.ge.pairing import paired_records

        device = paired_records(given.kernel_dumps, last.graph, ge_names(compilation.source), finished)
        return Engine(steps, context, replace(request, device=device), Abilities(), progress).report()
    records = given.records(last.graph, last.file_names or {})
    for node in last.graph.input_nodes:
        if (name := (last.file_names or {}).get(Ref(node.id))) and node.attrs["name"] in values:
            records.require_same(name, values[node.attrs["name"]])
    report = Engine(steps, context, replace(request, recorded=records), Abilities(), progress).report()
    return replace(report, notes=(*report.notes, *records.notes(given.recorded_model)))


def _expected(
    compilation: Compilation,
    given: InputsLike | None,
    source: Step,
    inputs: Callable[[], Inputs],
    cancel: CancelToken,
) -> dict[str, Value]:
    """Nameless arrays may be in the order of either file of a pair. Then their values tell."""
    if given is None:
        return {}
    first, *others = compilation.inputs.expected_readings(given, source.graph)
    others = [each for each in others if each.keys() == first.keys() and furthest(each, first)[1]]
    if not others or source.status is Status.FAILED:
        return first
    outputs = source_outputs(compilation, source, inputs(), cancel)
    return min([first, *others], key=lambda each: furthest(outputs, each)[1])


def source_outputs(compilation: Compilation, source: Step, inputs: Inputs, cancel: CancelToken) -> Outputs:
    """Those that the interpreter can compute."""
    context = TriageContext(compilation.registry, compilation.settings.seed, cancel)
    values = [inputs[node.attrs["name"]] for node in source.graph.input_nodes]
    return Run.of(source.graph, Origin(0), values, Values(context.interpreter)).outputs()


def _before_unknown_ops(compilation: Compilation) -> list[str]:
    """If only unknown ops keep our passes from running: the last tensors that do not depend on them."""
    step = next((each for each in compilation.steps if each.name == Validate.name), None)
    errors = (
        [each for each in step.diagnostics if each.is_error] if step and not compilation.is_external else []
    )
    if not errors or any(each.code is not Code.UNKNOWN_OP for each in errors):
        return []
    graph = compilation.steps[0].graph
    ends = (ref for node in graph if node.outputs is None or node.id in graph.outputs for ref in node.inputs)
    known = (ref for ref in ends if ref and graph[ref.node].is_operator and graph[ref.node].outputs)
    return list(dict.fromkeys(graph[ref.node].tensor_names[ref.output] for ref in known))


def _triage_part(
    compilation: Compilation,
    outputs: list[str],
    inputs: InputsLike | None,
    expected: InputsLike | None,
    tolerance: float | None,
    progress: Progress,
    cancel: CancelToken,
) -> Report:
    wanted = {} if expected is None else compilation.inputs.expected(expected, compilation.steps[0].graph)
    wanted = {name: value for name, value in wanted.items() if name in outputs}
    whole = _triage(compilation, TriageRequest(dict), tolerance, progress, cancel)
    cut = compilation.recompiled(outputs=outputs, expected=None)
    part = triage(cut, inputs, wanted or None, tolerance, progress, cancel)
    unchecked = (*whole.unchecked, *part.unchecked)
    return replace(
        part, unchecked=unchecked, verdict=Report.of(part.culprit, unchecked).verdict, distance=None
    )


def _has_lowered_loop(trace: Trace) -> bool:
    step = trace[AssignPrecision.name]
    return bool(step.rewrites) and any(node.op == "Loop" for node in step.graph.walk())


def _restorations(steps: Sequence[Step]) -> list[str]:
    """Whoever ships another compiler's mixed precision will meet the same."""
    reasons = [each.reason for step in steps for each in step.rewrites if each.rule == RESTORE.name]
    more = f" (and {len(reasons) - 1:,} more)" if len(reasons) > 1 else ""
    return [f"auto found that {reasons[0]}{more}"] if reasons else []


def check_tolerance(tolerance: float | None) -> None:
    if tolerance is not None and not (isinstance(tolerance, int | float) and 0 <= tolerance < math.inf):
        raise PasslensError(f"the tolerance must be a number of at least 0, not {tolerance!r}")


def compiled_for_sizes(compilation: Compilation, inputs: InputsLike) -> Compilation:
    """The compilation itself if it was made for the sizes of these inputs, and else one that is."""
    values = compilation.input_values(inputs)
    sizes = compilation.open_sizes
    options = compilation.context.options
    fits = all(np.shape(values[name]) == compiled_for for name, (_, compiled_for) in sizes.items())
    if fits and bound_values(options, values) == options.input_values:
        return compilation
    return compilation.recompiled(input_shape=None, inputs=values)


def _resized(compilation: Compilation, inputs: dict[str, Value]) -> list[dict[str, Value]]:
    graphs, found = [compilation.steps[0].graph, compilation.steps[-1].graph], []
    sizes, own = compilation.inputs.sizes, shapes_of(graphs[0], inputs)
    for shapes in other_batch(sizes, own) if sizes.decoder else other_shapes(graphs, own, sizes.bound):
        with suppress(PasslensError):  # such as text, or sizes that depend on each other
            found.append(compilation.inputs.random(graphs[0], shapes))
    return found


def _usual_tolerance(compilation: Compilation) -> float:
    steps, precision = compilation.steps, compilation.context.options.precision
    if evidence := evidence_in(compilation.steps):
        return max(TOLERANCE, evidence.outcome.budget)
    if precision == "auto":
        return max(TOLERANCE, budget_of(compilation.context.options))
    return usual_tolerance([steps[0].graph, steps[-1].graph]) if precision == "origin" else TOLERANCE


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
