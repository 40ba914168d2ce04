"""Compilers that take a script which defines `model` and `inputs`, and run it in their own framework."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from compiler_core.adapters.protocols import WholeProgram
from compiler_core.adapters.steps import ExternalStep
from compiler_core.support.errors import CancelToken, PasslensError

from ..loading.config_file import flag_of
from ..loading.model_source import Source
from ..loading.plugins import Extensions
from ..loading.settings import Settings
from .external_compilers import ExternalCompiler

SCRIPT_GIVES = ("inputs", "expected", "tensors", "input_shape", "outputs", "weights", "provider")


class ScriptCompiler(ExternalCompiler):
    """It is given its program compiled, as there is no graph to show until then."""

    def __init__(
        self, program: WholeProgram, source: Source, settings: Settings, extensions: Extensions
    ) -> None:
        assert source.opaque_ops and program.stages[0].graph is not None
        self.whole_program = self._compiled = program
        super().__init__(replace(source, graph=program.stages[0].graph), settings, extensions)
        self.registry = source.opaque_ops

    def plan(self) -> list[tuple[str, str]]:
        return [(stage.name, stage.summary) for stage in self._compiled.stages[1:]]

    def stages(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        return iter(self._compiled.stages)


def require_no_values(settings: Settings, tool: str) -> None:
    for name in (name for name in SCRIPT_GIVES if getattr(settings, name) is not None):
        raise PasslensError(
            f"{flag_of(name)} does not go with --with {tool}, where the script gives all that"
        )


class XlaCompiler(ScriptCompiler):
    """`--with xla`: the passes of `jax.jit`."""

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        from compiler_core.adapters.xla.program import XlaProgram

        assert source.jax
        require_no_values(settings, "xla")
        program = XlaProgram(source.jax, settings.disabled, CancelToken())
        program.check_disabled()
        super().__init__(program, source, settings, extensions)

    def require_semantics(self) -> None:
        raise PasslensError("only triage runs XLA's graphs")
