"""Steps that are another compiler's: the files that it wrote, GE's dumps, or a tool that we run."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from compiler_core.adapters.onnx_tools.executors import FileExecutor, GivenFiles
from compiler_core.adapters.onnx_tools.model_files import ModelFile
from compiler_core.adapters.onnx_tools.runtime import Runtime, SessionCache
from compiler_core.adapters.onnx_tools.tools import capture_of
from compiler_core.adapters.pytorch import INDUCTOR
from compiler_core.adapters.steps import ExternalStep, steps_of
from compiler_core.adapters.workers.process import Interpreter
from compiler_core.backend.unused_options import no_effect
from compiler_core.context import Context
from compiler_core.ir import Graph
from compiler_core.ir.dims import is_static, shapes_conflict
from compiler_core.ir.names import Names
from compiler_core.metadef import Code, Diagnostic, Severity, Value
from compiler_core.onnx import cut_graph
from compiler_core.options import Options, precision_mode
from compiler_core.pipeline import IMPORT, IMPORT_SUMMARY
from compiler_core.program import Program
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.trace import Status, Step

from ..loading import switches
from ..loading.config_file import flag_of
from ..loading.inputs import check_inputs, declared_shapes
from ..loading.jax_sources import XLA
from ..loading.model_source import Source
from ..loading.plugins import Extensions
from ..loading.settings import Settings, Shapes
from .compilers import Compiler, unused_runtime_options

MOST_LISTED = 12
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
        for step in steps_of(
            self.stages(context.cancel), self.registry, context.cancel, self.source.is_opaque
        ):
            given = tuple(replace(each, step=IMPORT) for each in warnings if step.name == IMPORT)
            yield replace(step, diagnostics=(*given, *step.diagnostics))

    def options(self, shapes: Shapes, warnings: list[Diagnostic]) -> Options:
        usual = Settings(precision=self.settings.precision) if self.uses_precision() else Settings()
        unused = [
            flag
            for name, flag in FOR_OUR_PASSES.items()
            if getattr(self.settings, name) != getattr(usual, name)
        ]
        if unused:
            warnings.append(no_effect(", ".join(unused), "Another compiler's graphs run as they are."))
        return replace(self.settings.options(shapes, frozenset()), precision="origin")

    def uses_precision(self) -> bool:
        return precision_mode(self.settings.precision) == "origin"

    def program(self, step: Step) -> Program:
        raise PasslensError(
            "these steps are another compiler's, and only our own passes make a program for the simulated "
            "device; open one of its graphs alone to have that"
        )

    def taken_by(self, step: Step, inputs: dict[str, Value]) -> dict[str, Value]:
        return check_inputs(step.graph, inputs, set())


class Dumps(ExternalCompiler):
    """The graphs that another compiler has written."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        names = Names()
        graphs = [self.graph, *map(self._cut, source.stages[1:])]
        self._stages = [
            stage._replace(
                name=names.take(stage.name if index else IMPORT),
                graph=graph,
                model=stage.model if graph is stage.graph else None,
            )
            for index, (stage, graph) in enumerate(zip(source.stages, graphs, strict=True))
        ]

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


class GraphFiles(Dumps):
    """ONNX files, which ONNX Runtime can run."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        self.runtime = Runtime.checked(Interpreter.at(settings.python), settings.provider)
        files = {x.name: ModelFile(x.graph, self.registry, x.model) for x in self._stages if x.graph}
        self.executor = FileExecutor(GivenFiles(files), SessionCache(self.runtime))


class OpaqueDumps(Dumps):
    """Graphs whose ops only their own compiler can run, such as GE's."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        assert source.opaque_ops
        self.registry = source.opaque_ops

    def options(self, shapes: Shapes, warnings: list[Diagnostic]) -> Options:
        warnings += unused_runtime_options(self.settings)
        if self.source.graphs and not self.settings.graph:
            warnings.append(_other_graphs(self.source))
        return super().options(shapes, warnings)

    def require_semantics(self) -> None:
        raise PasslensError(self.source.limit)


def _other_graphs(source: Source) -> Diagnostic:
    shown, names = source.stages[-1].graph_name, list(source.graphs)
    others = [name for name in names if name != shown]
    listed = ", ".join(others[:MOST_LISTED]) + ", …" * (len(others) > MOST_LISTED)
    message = f"there are {len(names):,} unrelated graphs in {source.name}; this is {shown}, and not {listed}"
    hint = f"Choose another with --graph {others[0]}, or in the page's header."
    return Diagnostic(Code.OTHER_GRAPHS, message, hint=hint, severity=Severity.WARNING)


class ToolCompiler(ExternalCompiler):
    """An optimiser that we run on the source."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        if source.stages:
            raise PasslensError(
                f"{settings.with_} takes one model, but {source.name} is several steps already"
            )
        model = ModelFile(self.graph, self.registry, source.as_given if self.graph is source.graph else None)
        self.tool = capture_of(
            settings.with_ or "", model, settings.disabled, settings.python, settings.provider
        )
        self.capture, self.executor, self.runtime = self.tool, self.tool.executor, self.tool.runtime

    def plan(self) -> list[tuple[str, str]]:
        return list(self.tool.plan.items())

    def stages(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        yield ExternalStep(IMPORT, self.graph, IMPORT_SUMMARY)
        yield from self.tool.steps(cancel)

    def steps(self, context: Context, warnings: Sequence[Diagnostic]) -> Iterator[Step]:
        """The passes that a failure of the tool has cut off are skipped, as ours would be."""
        waiting = dict(self.tool.plan)
        for step in super().steps(context, warnings):
            waiting.pop(step.name, None)
            yield step
        reason = f"{step.name} failed: {step.reason}"
        for name, summary in waiting.items() if step.status is Status.FAILED else ():
            yield Step(name, summary, step.graph, Status.SKIPPED, reason, next_id=step.next_id)


def external_compiler(source: Source, settings: Settings) -> type[ExternalCompiler]:
    if settings.with_ in (INDUCTOR, XLA):
        raise PasslensError(
            f"{settings.with_} takes a .py file that defines `model` and `inputs`, and not {source.name}"
        )
    if settings.with_:
        return ToolCompiler
    return OpaqueDumps if source.is_opaque else GraphFiles
