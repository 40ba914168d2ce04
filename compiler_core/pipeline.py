"""Runs the passes, and yields each step as it finishes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .context import Context
from .ir import Graph
from .metadef import Code, Diagnostic
from .metadef.memo import Memo, remembering_validation
from .onnx.declarations import validate_source
from .passes.base import Pass
from .passes.graph.specialize import allowing_empty
from .passes.graph.validate import Validate
from .rewrite import Editor
from .rewrite.driver import RuleFailedError
from .rewrite.log import StepLog
from .support.errors import CancelledError, PasslensError
from .support.garbage_collection import collecting_rarely
from .support.source_lines import describe_exception
from .trace import Status, Step

IMPORT = "import"
IMPORT_SUMMARY = "Reads the model, and infers a descriptor for each tensor."


def run_pipeline(
    graph: Graph, passes: Sequence[Pass], context: Context, warnings: Sequence[Diagnostic] = ()
) -> Iterator[Step]:
    """`warnings` are those about the options, which the first step reports."""
    with remembering_validation({}):
        first = _import(graph, context, warnings)
    yield first
    yield from resume([first], passes, context)


def resume(done: Sequence[Step], passes: Sequence[Pass], context: Context) -> Iterator[Step]:
    """The steps that follow those already done."""
    steps, memo = list(done), Memo()
    for each in passes:
        with remembering_validation(memo):
            steps.append(_next_step(steps, each, context))
        yield steps[-1]


@collecting_rarely()
def _import(graph: Graph, context: Context, given: Sequence[Diagnostic]) -> Step:
    """Errors wait for `validate`. Warnings do not, as `normalize` replaces what is deprecated."""
    start = time.perf_counter()
    graph = allowing_empty(graph, context.options.input_shape)
    graph, found = validate_source(graph, context.registry, context.cancel)
    warnings = tuple(replace(each, step=IMPORT) for each in (*given, *found) if not each.is_error)
    return Step(IMPORT, IMPORT_SUMMARY, graph, diagnostics=warnings, seconds=time.perf_counter() - start)


@collecting_rarely()
def _next_step(steps: Sequence[Step], each: Pass, context: Context) -> Step:
    last = steps[-1]
    unchanged = Step(
        each.name, each.summary, last.graph, rules=each.all_rules, program=last.program, next_id=last.next_id
    )
    if failed := next((step for step in steps if step.status is Status.FAILED), None):
        return replace(unchanged, status=Status.SKIPPED, reason=f"{failed.name} failed: {failed.reason}")
    if not each.required and not context.is_enabled(each.name):
        return replace(unchanged, status=Status.DISABLED, reason="it is switched off")
    step = _run(unchanged, each, replace(context, program=last.program))
    validated = Validate.name in (each.name, *(earlier.name for earlier in steps))
    new = _news(step, steps, each.name == Validate.name, validated)
    errors = [diagnostic for diagnostic in new if diagnostic.is_error]
    if not errors:
        return replace(step, diagnostics=new)
    more = f" (and {len(errors) - 1} more)" if len(errors) > 1 else ""
    where = f"{errors[0].node}: " if errors[0].node else ""
    return replace(step, diagnostics=new, status=Status.FAILED, reason=where + errors[0].message + more)


def _news(step: Step, earlier: Sequence[Step], is_gate: bool, validated: bool) -> tuple[Diagnostic, ...]:
    """The diagnostics that this step is to report."""
    known = {(old.code, old.node, old.where) for each in earlier for old in each.diagnostics if old.node}
    new: dict[Diagnostic, None] = {}
    for each in step.diagnostics:
        early = each.is_error and not validated and each.code is not Code.PASS_FAILED
        # What the file declares holds for the file's own sizes and dtypes, so only `validate` compares it.
        stale = each.code is Code.EDGE_MISMATCH and not is_gate
        if not early and not stale and (each.is_error or (each.code, each.node, each.where) not in known):
            new[replace(each, step=step.name)] = None
    return tuple(new)


def _run(unchanged: Step, each: Pass, context: Context) -> Step:
    start = time.perf_counter()
    log = StepLog(unchanged.graph, unchanged.next_id)
    editor = Editor(unchanged.graph, context.registry, context.cancel, log)
    try:
        program = each.run(editor, replace(context, warn=editor.report))
        editor.commit(each.name)  # whatever the pass left uncommitted
        graph = editor.freeze()
        if unchanged.program and not program and graph is not unchanged.graph:
            raise PasslensError(f"{each.name} changed the graph after schedule; put it before that step")
    except CancelledError:
        raise
    except Exception as error:
        return replace(unchanged, diagnostics=(_failure(each, error),))
    return replace(
        unchanged,
        graph=graph,
        rewrites=tuple(log.rewrites),
        refusals=tuple(log.refusals),
        diagnostics=tuple(diagnostic for found in log.diagnostics.values() for diagnostic in found),
        program=program or unchanged.program,
        next_id=log.next_id,
        details=log.details,
        seconds=time.perf_counter() - start,
    )


def _failure(each: Pass, error: Exception) -> Diagnostic:
    hint = "The earlier steps can still be used."
    if isinstance(error, RuleFailedError):
        hint += " Switch the rule off with --disable to get past it."
        name, id = (error.node.name, error.node.id) if error.node else (None, None)
        return Diagnostic(Code.PASS_FAILED, str(error), name, id, hint=hint, rule=error.rule.name)
    what = (
        str(error) if isinstance(error, PasslensError) else f"{each.name} raised {describe_exception(error)}"
    )
    return Diagnostic(Code.PASS_FAILED, what, hint=hint)
