"""One model, compiled with one set of options."""

from __future__ import annotations

import copy
import os
import threading
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

import device_sim
from compiler_core.context import Context
from compiler_core.execute.reference import Reference
from compiler_core.ir import Graph, Shape
from compiler_core.ir.dims import is_static
from compiler_core.metadef import Diagnostic, Value
from compiler_core.onnx import export_model, save_model
from compiler_core.passes.graph.specialize import bind_sizes
from compiler_core.pipeline import IMPORT, IMPORT_SUMMARY, resume
from compiler_core.support.errors import CancelledError, PasslensError
from compiler_core.trace import Step, Trace

from ..loading.calibration import shape_mismatch
from ..loading.inputs import InputsLike, declared_shapes
from ..loading.model_source import Source
from ..loading.overwriting import is_same_file, require_unread
from ..loading.plugins import load_plugins
from ..loading.settings import SIZES, PathLike, Settings
from ..loading.sources import SourceLike, load_source
from ..loading.switches import rules_of, switchable
from ..loading.torch_sources import is_torch_module
from .compilers import Compiler, OwnPasses
from .model_inputs import ModelInputs
from .running import run_program, run_step

if TYPE_CHECKING:
    import onnx

    from device_sim.profiles.profile import Profile


def _compiler_for(source: Source, settings: Settings) -> type[Compiler]:
    """The adapters are imported only for a source that needs them."""
    if source.torch or source.jax:
        from .script_compilers import XlaCompiler
        from .torch_compiler import TorchCompiler

        return TorchCompiler if source.torch else XlaCompiler
    if settings.with_ or source.stages or source.is_opaque:
        from .external_compilers import external_compiler

        return external_compiler(source, settings)
    return OwnPasses


class Compilation:
    """Checks its options when it is made, and compiles in `advance`, while other threads read its steps."""

    def __init__(self, source: Source, settings: Settings) -> None:
        self.source = source
        extensions = load_plugins(settings.plugins)
        kind = _compiler_for(source, settings)
        self.compiler: Compiler = kind(source.with_graph(settings.graph), settings, extensions)
        self.settings = self.compiler.settings
        self._graph = self.compiler.graph
        self.passes = self.compiler.passes
        self.registry = self.compiler.registry
        kernels = device_sim.builtin_kernels().extended(extensions.kernels)
        device = device_sim.load_device(os.fspath(settings.device))
        self.target = device_sim.DeviceTarget(device, self.registry, kernels)
        self.inputs = ModelInputs(self.compiler)
        self._warnings = [*self.compiler.binding.warnings, *extensions.stray_kernels(self.registry)]
        self._warnings += source.conversion.warnings if source.conversion else ()
        self.option_warnings = [replace(x, step=IMPORT) for x in (*settings.warnings, *self.inputs.warnings)]
        self._warnings += self.option_warnings
        options = self.compiler.options(self.inputs.shapes, self._warnings)
        options = replace(options, input_values=self.inputs.sizes.values)
        self.context = Context(
            self.registry,
            self.target,
            options,
            examples=self.inputs.examples,
            references=self._references,
            progress=self._note_progress,
        )
        self._progress = 0.0, ""
        self._steps: list[Step] = []
        self._done = False
        self._buffers: dict[str, Value] = {}
        self._advancing = threading.Lock()

    @classmethod
    def of(cls, source: SourceLike, options: Mapping[str, Any]) -> Self:
        """From the arguments of `compile`, not yet advanced. It runs scripts, so the page never calls it."""
        model = load_source(source, scripts=True, options=options)
        if is_torch_module(source):  # its inputs are its arguments, which the source has named
            options = {**options, "inputs": None}
        return cls(model, Settings.of(options, model.settings))

    @property
    def files(self) -> list[Path]:
        """All that it reads."""
        return [*self.source.files, *self.source.parts, *self.settings.files]

    @property
    def is_external(self) -> bool:
        """Whether its steps are those of another compiler."""
        return not isinstance(self.compiler, OwnPasses)

    @property
    def switched_off(self) -> list[str]:
        """The passes and rules that an option, a fusion switch file or the device's file has switched off."""
        named = self.settings.disabled if self.compiler.capture or self.compiler.whole_program else ()
        off = frozenset(name for name in switchable(self.passes) if not self.context.is_enabled(name))
        return sorted({*named, *(off - (rules_of(off, self.passes) - self.settings.disabled))})

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def steps(self) -> tuple[Step, ...]:
        """The steps that have finished."""
        return tuple(self._steps)

    @property
    def trace(self) -> Trace:
        return Trace(self.steps)

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return self.trace.diagnostics

    @property
    def planned(self) -> list[tuple[str, str]]:
        """The name and summary of every step, finished or not. A tool may add more as it goes."""
        plan = {} if self._done else dict([(IMPORT, IMPORT_SUMMARY), *self.compiler.plan()])
        finished = {step.name: step.summary for step in self.steps}
        return [*finished.items(), *(each for each in plan.items() if each[0] not in finished)]

    @property
    def progress(self) -> tuple[float, str]:
        """Of the step that is running, if it says: its share, and what it is doing."""
        share, activity = self._progress
        return share, self.context.cancel.status or activity

    @property
    def done(self) -> bool:
        return self._done

    @property
    def open_sizes(self) -> dict[str, tuple[Shape | None, tuple[int, ...] | None]]:
        """For each input with open sizes: its shape in the model, and the one that it is compiled for."""
        bound = bind_sizes(self._graph, self.context.options.input_shape).shapes
        declared = declared_shapes(self._graph)
        return {name: (shape, bound.get(name)) for name, shape in declared.items() if not is_static(shape)}

    def advance(self, known: Sequence[Step] = ()) -> None:
        """Compiles to the end, or until it is cancelled. `known` are first steps that it would repeat."""
        with self._advancing:
            if self._steps:
                return
            try:
                self._steps += known
                rest = resume(known, self.passes[len(known) - 1 :], self.context)
                for step in rest if known else self.compiler.steps(self.context, self._warnings):
                    self._steps.append(step)
                    self._progress, self.context.cancel.status = (0.0, ""), ""
            except CancelledError:
                return
            self._done = True

    def finished(self) -> Trace:
        """All its steps, for which it compiles or waits."""
        self.advance()
        if not self.done:
            raise PasslensError("the compilation was cancelled")
        return self.trace

    def cancel(self) -> None:
        self.context.cancel.cancel()

    def so_far(self) -> Compilation:
        """A copy that ends at the steps that have finished, while this one goes on."""
        stopped = copy.copy(self)
        stopped._steps, stopped._advancing = list(self._steps), threading.Lock()
        return stopped

    def recompiled(self, **changes: Any) -> Self:
        """A compilation of the same model with other settings, not yet advanced."""
        if changes.keys() & set(SIZES):  # the other ways to bind sizes would contradict it
            changes = dict.fromkeys(("inputs", *SIZES)) | changes
        return type(self)(self.source, replace(self.settings, **changes))

    def of_original(self) -> Self:
        """The same for the model alone, if it stands before steps that cannot be run."""
        model = self.source.original
        return type(self)(model, replace(self.settings, graph=None)) if model else self

    def run(
        self,
        inputs: InputsLike | None = None,
        after: str | None = None,
        *,
        arena: bool = False,
        assertions: bool = True,
    ) -> dict[str, Value]:
        """The outputs by name, from the graph after one step (by default the last).

        With `arena`, the final program runs in one block of memory at the planned offsets. Without
        `assertions` it goes on past a fault there, and the outputs show the corruption.
        """
        if not assertions and not arena:
            raise PasslensError("only the arena has assertions to switch off; give arena=True too")
        values = self.input_values(inputs)
        run = run_program(self, values, after, assertions) if arena else run_step(self, values, after)
        if run.miss:
            warnings.warn(run.miss, RuntimeWarning, stacklevel=2)
        self._buffers = run.results.buffers  # a run that fails changes none
        return {name: _owned(value) for name, value in run.results.outputs.items()}

    def reference(self, inputs: dict[str, Value]) -> Reference:
        """What the source gives for these checked inputs, from the buffers as they are now."""
        return Reference(self._steps[0].graph, inputs, self.registry, self.settings.seed, self._buffers)

    @property
    def buffers(self) -> dict[str, Value]:
        """Copies of what runs have left in a built graph's buffers, by name."""
        return {name: _owned(value) for name, value in self._buffers.items()}

    def reset_buffers(self) -> None:
        """Fills every buffer with zeros again, as before the first run."""
        self._buffers = {}

    def input_values(self, inputs: InputsLike | None = None) -> dict[str, Value]:
        """These inputs, or else those that it was compiled with, or else random ones from the seed."""
        self.compiler.require_runnable()
        if inputs is not None:
            return self.inputs.checked(inputs)
        if self.inputs.given is not None:
            return self.inputs.given
        shapes = bind_sizes(self._graph, self.context.options.input_shape).shapes
        return self.inputs.random(self.finished()[IMPORT].graph, shapes)

    def simulate(self) -> Profile:
        """The simulated timeline and memory of the final program."""
        return self._profile

    def export(self, path: PathLike | None = None, after: str | None = None) -> onnx.ModelProto | None:
        """The graph after a step as standard ONNX: written to `path`, or else returned.

        By default the step is `fuse_ops`, or another compiler's last.
        """
        self.compiler.require_runnable()
        step = self.compiler.exportable(self.finished(), after or self.compiler.exported)
        if path is None:
            return export_model(step.graph, self.registry)
        if not self._is_new_version(Path(path), step):
            require_unread(Path(path), self.files)
        save_model(step.graph, self.registry, Path(path), spared=self.files)
        return None

    def _is_new_version(self, path: Path, step: Step) -> bool:
        """Whether this export replaces the model's own file by one that is not cut, quantised or sized."""
        file, last = self.source.model_file, self.compiler.exported
        is_late = last is not None and self.trace.index(step.name) > self.trace.index(last)
        is_whole = not (is_late or self.settings.output_names or self.source.stages)
        return bool(file and is_whole and is_same_file(path, file) and not path.is_symlink())

    def __repr__(self) -> str:
        return f"<Compilation of {self.name}: {len(self._steps)} steps, {len(self.diagnostics)} diagnostics>"

    @cached_property
    def _profile(self) -> Profile:
        return device_sim.simulate(
            self.compiler.program(self.compiler.usable(self.finished(), None)), self.target
        )

    def _references(self, graph: Graph) -> list[Reference]:
        """The user's own sets of inputs that this step's graph can take."""
        sets = filter(None, [self.inputs.given, *self.inputs.calibration])
        return [self.reference(values) for values in sets if not shape_mismatch(graph, values)]

    def _note_progress(self, share: float, activity: str) -> None:
        self.context.cancel.check()
        self._progress, self.context.cancel.status = (share, activity), ""


def _owned(value: Value) -> Value:
    """An output may be a view of a weight or of the arena, which the caller must not be able to change."""
    if isinstance(value, list):
        return [_owned(each) for each in value]
    return np.array(value, order="C") if isinstance(value, np.ndarray) else value
