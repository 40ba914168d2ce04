"""Where a compilation's steps come from: our own passes, or else external_compilers.py."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from compiler_core.adapters.protocols import Capture, Executor, WholeProgram
from compiler_core.backend.unused_options import no_effect
from compiler_core.context import Context
from compiler_core.execute.reference import Reference
from compiler_core.metadef import Diagnostic, Value
from compiler_core.onnx import cut_graph
from compiler_core.onnx.bound_sizes import noting_bound_sizes
from compiler_core.ops import builtin_registry
from compiler_core.options import KeepDtype, MixList, Options
from compiler_core.passes.base import Pass
from compiler_core.passes.graph.fuse_ops import FuseOps
from compiler_core.passes.graph.recognize import Recognize
from compiler_core.passes.graph.simplify import Simplify
from compiler_core.passes.graph.specialize import Specialize, bind_sizes, empty_sizes
from compiler_core.passes.graph.validate import Validate
from compiler_core.passes.int8.fuse_int8 import FuseInt8
from compiler_core.passes.precision.assign_precision import AssignPrecision
from compiler_core.pipeline import resume, run_pipeline
from compiler_core.program import Program
from compiler_core.support.errors import InvalidGraphError, PasslensError
from compiler_core.trace import Status, Step, Trace

from ..loading import switches
from ..loading.inputs import shapes_of
from ..loading.model_source import Source
from ..loading.plugins import Extensions
from ..loading.settings import Settings, Shapes
from ..loading.weights import bind_weights

if TYPE_CHECKING:
    from compiler_core.adapters.onnx_tools.runtime import Runtime

# From the last. They change the final bits of a float32, which a quantised model amplifies.
# On a dynamically quantised MiniLM, ONNX Runtime's own optimisations move the output by 0.13.
ROUNDING_PASSES = (FuseInt8.name, FuseOps.name, Recognize.name, Simplify.name)


def unused_runtime_options(settings: Settings) -> list[Diagnostic]:
    flags = [f"--{name}" for name in ("python", "provider") if getattr(settings, name)]
    hint = "Only --with, and the ONNX files of another compiler, are run in ONNX Runtime."
    return [no_effect(", ".join(flags), hint)] if flags else []


def bound_values(options: Options, inputs: Mapping[str, Value]) -> dict[str, int]:
    """What `Options.input_values` must be for these inputs."""
    return {name: int(inputs[name].item()) for name in options.input_values}


class Compiler(ABC):
    passes: Sequence[Pass] = ()
    exported: str | None = None  # the step that is exported unless another is named; None for the last
    capture: Capture | None = None  # if it is another compiler that we can run again
    executor: Executor | None = None  # if a real runtime can run its steps
    runtime: Runtime | None = None  # the ONNX Runtime behind the executor, whose providers the page offers
    whole_program: WholeProgram | None = None  # if only its framework can run its steps
    checks_gradients = False

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        if settings.backward and not self.checks_gradients:
            raise PasslensError(
                "--backward goes with --with inductor, as no other compiler here has gradients"
            )
        self.source, self.settings = source, settings
        weights = source.weights if settings.weights is None else settings.weights
        if isinstance(weights, str | os.PathLike) and Path(weights).absolute() in source.paths:
            weights = None  # a .caffemodel, which has been read with the source
        self.binding = bind_weights(cut_graph(source.graph, settings.output_names), weights)
        self.graph = self.binding.graph
        ops = list(dict.fromkeys([*source.ops, *extensions.ops]))
        self.registry = builtin_registry().extended(ops) if ops else builtin_registry()

    @abstractmethod
    def plan(self) -> list[tuple[str, str]]:
        """The name and summary of each step that is known to come after `import`."""

    @abstractmethod
    def steps(self, context: Context, warnings: Sequence[Diagnostic]) -> Iterator[Step]:
        """`warnings` are those about the options, which the first step reports."""

    @abstractmethod
    def options(self, shapes: Shapes, warnings: list[Diagnostic]) -> Options:
        """The settings, checked. Adds to `warnings` what will have no effect."""

    @abstractmethod
    def program(self, step: Step) -> Program:
        """A step's program for the device. If it has none, the error says why."""

    def require_runnable(self) -> None:
        """Says why, if its graphs cannot be run or exported."""
        self.require_semantics()
        self.binding.require_values()

    def require_semantics(self) -> None:  # noqa: B027 (most have them)
        """Says why, if its ops are opaque, so that its graphs can only be looked at."""

    def taken_by(self, step: Step, inputs: dict[str, Value]) -> dict[str, Value]:
        """The source's inputs, as this step takes them."""
        return inputs

    def usable(self, trace: Trace, name: str | None) -> Step:
        """A step that is valid; by default the last."""
        self.require_semantics()
        step = trace.steps[-1] if name is None else trace[name]
        if step.status is Status.SKIPPED:
            raise InvalidGraphError(step.reason)
        if step.status is Status.FAILED:
            raise InvalidGraphError(f"{step.name} failed: {step.reason}")
        return step

    def exportable(self, trace: Trace, name: str | None) -> Step:
        """The import can be written even if it is not valid, as a cut of a broken model is worth having."""
        return trace.steps[0] if name and trace.index(name) == 0 else self.usable(trace, name)

    def respecialized(
        self, trace: Trace, context: Context, shapes: Shapes, values: Mapping[str, int], after: str | None
    ) -> Trace:
        """The steps for inputs of these sizes, and with these `Options.input_values`."""
        return trace

    def precision_choices(self, trace: Trace, context: Context, reference: Reference) -> Iterator[Trace]:
        """These steps, and then ever more careful ones for the reference's inputs."""
        yield trace


class OwnPasses(Compiler):
    exported = "fuse_ops"

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        super().__init__(source, settings, extensions)
        self.passes = extensions.pipeline(settings.passes())
        if (disabled := switches.checked(settings.disabled, self.passes)) != settings.disabled:
            self.settings = replace(settings, disable=sorted(disabled))
        self._resized: tuple[Options, Trace] | None = None
        self._rechecked: tuple[Step, Trace] | None = None  # with the step that bound its sizes

    def exportable(self, trace: Trace, name: str | None) -> Step:
        step = super().exportable(trace, name)
        return replace(step, graph=noting_bound_sizes(step.graph, trace.steps[0].graph))

    def plan(self) -> list[tuple[str, str]]:
        return [(each.name, each.summary) for each in self.passes]

    def steps(self, context: Context, warnings: Sequence[Diagnostic]) -> Iterator[Step]:
        known = switches.switchable(self.passes)
        unknown = sorted(context.target.disabled_rules.difference(map(str.lower, known)))
        stale = [
            switches.unmatched(name, f"the device file of {context.target.name}", known) for name in unknown
        ]
        return run_pipeline(self.graph, self.passes, context, [*stale, *warnings])

    def options(self, shapes: Shapes, warnings: list[Diagnostic]) -> Options:
        uses_python = self.source.export or (self.source.conversion and self.source.conversion.original)
        warnings += unused_runtime_options(
            replace(self.settings, python=None) if uses_python else self.settings
        )
        disabled = self.settings.disabled
        if self.settings.fusion_switch_file:
            off, found = switches.read_fusion_switches(Path(self.settings.fusion_switch_file), self.passes)
            disabled |= off
            warnings += found
        options = self.settings.options(shapes, disabled | switches.rules_of(disabled, self.passes))
        for name, empty in (("keep_dtype", KeepDtype()), ("modify_mixlist", MixList())):
            if getattr(options, name) == empty and getattr(self.settings, name) not in (None, empty):
                warnings.append(no_effect(name, "Its file names nothing."))
        return replace(
            options, source_ops={node.name: node.op for node in self.graph.walk() if node.is_operator}
        )

    def program(self, step: Step) -> Program:
        if step.program is None or step.program.memory is None:
            raise PasslensError(f"there is no planned program after {step.name}; it comes with plan_memory")
        return step.program

    def usable(self, trace: Trace, name: str | None) -> Step:
        step = super().usable(trace, name)
        if trace[Validate.name].status is Status.FAILED:  # what it finds was wrong in the steps before it too
            super().usable(trace, Validate.name)
        return step

    def respecialized(
        self, trace: Trace, context: Context, shapes: Shapes, values: Mapping[str, int], after: str | None
    ) -> Trace:
        """Compiled again from `specialize`, if the sizes are new, and from the start if one is newly 0."""
        is_emptier = empty_sizes(self.graph, shapes) - empty_sizes(self.graph, context.options.input_shape)
        start = 0 if is_emptier else trace.index(Specialize.name)
        compiled_for = bind_sizes(self.graph, context.options.input_shape).shapes
        is_same = (
            bind_sizes(self.graph, shapes).shapes == compiled_for and values == context.options.input_values
        )
        if is_same or (after and trace.index(after) < start):
            return trace
        resized, options = self._resized, replace(context.options, input_shape=shapes, input_values=values)
        if resized is None or resized[0] != options:
            resized = self._resized = options, self._again(trace, start, replace(context, options=options))
        return resized[1]

    def precision_choices(self, trace: Trace, context: Context, reference: Reference) -> Iterator[Trace]:
        yield trace
        if self._rechecked and self._rechecked[0] is trace[Specialize.name]:
            yield self._rechecked[1]  # the inputs of the next run are often like those of the last
        shapes, values = (
            shapes_of(self.graph, reference.inputs),
            bound_values(context.options, reference.inputs),
        )
        options = replace(context.options, input_shape=shapes, input_values=values)
        context = replace(context, options=options, references=lambda graph: [reference])
        again = self._again(trace, trace.index(AssignPrecision.name), context)
        self._rechecked = trace[Specialize.name], again
        yield again
        if self.settings.plugins:  # their rules may change the results on purpose, and must not be hidden
            return
        for name in (each for each in ROUNDING_PASSES if trace[each].rewrites):
            options = replace(options, disable=options.disable | {name})
            again = self._again(trace, trace.index(name), replace(context, options=options))
            self._rechecked = trace[Specialize.name], again
            yield again

    def _again(self, trace: Trace, start: int, context: Context) -> Trace:
        if start == 0:
            return Trace(tuple(self.steps(context, ())))
        done = trace.steps[:start]
        return Trace((*done, *resume(done, self.passes[start - 1 :], context)))
