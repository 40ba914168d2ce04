"""Steps that are another compiler's: the files that it wrote, GE's dumps, or a tool that we run."""

from __future__ import annotations

import tempfile
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import onnx

from compiler_core.adapters.ge.dumps import ge_registry
from compiler_core.adapters.onnx_tools.tools import Tool
from compiler_core.adapters.steps import ExternalStep, steps_of
from compiler_core.backend.unused_options import no_effect
from compiler_core.context import Context
from compiler_core.ir import Graph
from compiler_core.ir.dims import is_static, shapes_conflict
from compiler_core.ir.names import Names
from compiler_core.metadef import Diagnostic, Value
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import cut_graph, read_model, save_model
from compiler_core.onnx.tensors import path_beside_weights
from compiler_core.options import Options, precision_mode
from compiler_core.pipeline import IMPORT, IMPORT_SUMMARY
from compiler_core.program import Program
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.trace import Status, Step, Trace
from compiler_core.triage.external.blame import BlameRequest, blame
from compiler_core.triage.external.ge_edges import ge_report
from compiler_core.triage.report import Report

from ..loading import switches
from ..loading.config_file import flag_of
from ..loading.inputs import check_inputs, declared_shapes
from ..loading.plugins import Extensions
from ..loading.settings import Settings, Shapes
from ..loading.sources import Source
from .compilers import Compiler

_NAMES = """device precision fusion_switch_file keep_dtype modify_mixlist placement layout streams aipp
    scheduler calibration ranges score_weights error_budget search_seconds"""
FOR_OUR_PASSES = {name: flag_of(name) for name in _NAMES.split()} | {
    "memory_reuse": "--no-memory-reuse",
    "overlap": "--no-overlap",
}


class ExternalCompiler(Compiler):
    """Its graphs are taken as they are: at their own precision, and on no device."""

    @abstractmethod
    def stages(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        """Its graphs, the source's first."""

    def steps(self, context: Context, warnings: Sequence[Diagnostic]) -> Iterator[Step]:
        for step in steps_of(self.stages(context.cancel), self.registry, context.cancel, self.source.is_ge):
            given = tuple(replace(each, step=IMPORT) for each in warnings if step.name == IMPORT)
            yield replace(step, diagnostics=(*given, *step.diagnostics))

    def options(self, shapes: Shapes, warnings: list[Diagnostic]) -> Options:
        is_origin = precision_mode(self.settings.precision) == "origin"
        usual = Settings(precision=self.settings.precision) if is_origin else Settings()
        unused = [
            flag
            for name, flag in FOR_OUR_PASSES.items()
            if getattr(self.settings, name) != getattr(usual, name)
        ]
        if unused:
            warnings.append(no_effect(", ".join(unused), "Another compiler's graphs run as they are."))
        return replace(self.settings.options(shapes, frozenset()), precision="origin")

    def program(self, step: Step) -> Program:
        raise PasslensError(
            "these steps are another compiler's, and only our own passes make a program for the simulated "
            "device; open one of its graphs alone to have that"
        )

    def taken_by(self, step: Step, inputs: dict[str, Value]) -> dict[str, Value]:
        return check_inputs(step.graph, inputs, set())

    def blame(self, trace: Trace, request: BlameRequest) -> Report:
        return blame(trace.steps, request)


class GraphFiles(ExternalCompiler):
    """The graphs that another compiler has written."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        names = Names()
        names.take(IMPORT)
        later = [
            each._replace(name=names.take(each.name), graph=self._cut(each)) for each in source.stages[1:]
        ]
        self._stages = [source.stages[0]._replace(graph=self.graph), *later]

    def plan(self) -> list[tuple[str, str]]:
        return [(stage.name, stage.summary) for stage in self._stages[1:]]

    def stages(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        return iter(self._stages)

    def options(self, shapes: Shapes, warnings: list[Diagnostic]) -> Options:
        """A size that the source leaves open defaults to the one that a later step has fixed."""
        warnings += [switches.unmatched(name, "--disable", ()) for name in sorted(self.settings.disabled)]
        own = declared_shapes(self.graph)
        fixed = {
            name: shape
            for stage in self._stages[1:]
            for name, shape in declared_shapes(stage.graph or self.graph).items()
            if name in own
            and is_static(shape)
            and not is_static(own[name])
            and not shapes_conflict(shape, own[name])
        }
        return super().options(shapes or fixed, warnings)

    def _cut(self, stage: ExternalStep) -> Graph | None:
        try:
            return stage.graph and cut_graph(stage.graph, self.settings.output_names)
        except PasslensError as error:
            raise PasslensError(f"{stage.name}: {error}") from None


class GeDumps(GraphFiles):
    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        self.registry = ge_registry()

    def require_semantics(self) -> None:
        raise PasslensError("GE's dumps can be shown and checked, but not run, exported or simulated")

    def blame(self, trace: Trace, request: BlameRequest) -> Report:
        return ge_report(trace.steps)


class ToolCompiler(ExternalCompiler):
    """An optimiser that we run on the source."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        self.tool = Tool(settings.with_ or "", settings.disabled)
        if source.stages:
            raise PasslensError(
                f"{self.tool.name} takes one model, but {source.name} is several steps already"
            )

    def plan(self) -> list[tuple[str, str]]:
        return list(self.tool.plan.items())

    def stages(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        yield ExternalStep(IMPORT, self.graph, IMPORT_SUMMARY)
        with self._model_file() as path:
            yield from self.tool.stages(path, cancel)

    def steps(self, context: Context, warnings: Sequence[Diagnostic]) -> Iterator[Step]:
        """The passes that a failure of the tool has cut off are skipped, as ours would be."""
        waiting = dict(self.tool.plan)
        for step in super().steps(context, warnings):
            waiting.pop(step.name, None)
            yield step
        reason = f"{step.name} failed: {step.reason}"
        for name, summary in waiting.items() if step.status is Status.FAILED else ():
            yield Step(name, summary, step.graph, Status.SKIPPED, reason, next_id=step.next_id)

    def blame(self, trace: Trace, request: BlameRequest) -> Report:
        cancel = request.runner.cancel

        def narrow(step: str, is_fixed: Callable[[Graph], bool]) -> str | None:
            def matches_and_fixes(graph: Graph) -> bool:
                pair = [(IMPORT, self.graph), (step, graph)]
                return is_fixed(list(steps_of(pair, self.registry, cancel))[1].graph)

            with self._model_file() as path:
                return self.tool.narrow(path, step, matches_and_fixes, cancel)

        return blame(trace.steps, request, narrow)

    @contextmanager
    def _model_file(self) -> Iterator[Path]:
        """The source as the user has it. Our export would already have changed some nodes."""
        is_whole = self.graph is self.source.graph
        own = self.source.model_file
        own = own if own and is_whole and own.is_file() else None
        if own and own.suffix.lower() == ".onnx":
            yield path_beside_weights(own, self.graph)
            return
        with tempfile.TemporaryDirectory(prefix="passlens-") as folder:
            path = Path(folder) / "model.onnx"
            if model := read_model(own) if own else is_whole and self.source.model:
                onnx.save_model(model, path)
            else:
                save_model(validate_graph(self.graph, self.registry)[0], self.registry, path)
            yield path


def external_compiler(source: Source, settings: Settings) -> type[ExternalCompiler] | None:
    """None if the steps are to be our own."""
    if settings.with_:
        return ToolCompiler
    return GeDumps if source.is_ge else GraphFiles if source.stages else None
