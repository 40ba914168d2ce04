"""`--with inductor`: the steps of torch.compile on a script's model."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from compiler_core.adapters.pytorch.program import InductorProgram, Script
from compiler_core.adapters.steps import ExternalStep
from compiler_core.options import precision_mode
from compiler_core.support.errors import CancelToken, PasslensError

from ..loading.config_file import flag_of
from ..loading.plugins import Extensions
from ..loading.settings import SIZES, Settings
from ..loading.sources import Source
from .external_compilers import ExternalCompiler

SCRIPT_GIVES = ("inputs", "expected", "tensors", *SIZES, "outputs", "weights", "provider")
AUTOCAST = {"fp16": "float16", "bf16": "bfloat16"}


class TorchCompiler(ExternalCompiler):
    """It compiles when it is made, as there is no graph to show until then."""

    checks_gradients = True

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        assert source.torch and source.script and source.opaque_ops
        for name in (name for name in SCRIPT_GIVES if getattr(settings, name) is not None):
            raise PasslensError(
                f"{flag_of(name)} does not go with --with inductor, where the script gives all that"
            )
        self._autocast = AUTOCAST.get(precision_mode(settings.precision))
        script = Script(source.torch, source.script, bool(settings.backward), self._autocast)
        self.whole_program = self._compiled = InductorProgram(script, settings.disabled, CancelToken())
        self._compiled.check_disabled()
        super().__init__(replace(source, graph=self._compiled.source), settings, extensions)
        self.registry = source.opaque_ops

    def plan(self) -> list[tuple[str, str]]:
        return [(stage.name, stage.summary) for stage in self._compiled.stages[1:]]

    def stages(self, cancel: CancelToken) -> Iterator[ExternalStep]:
        return iter(self._compiled.stages)

    def uses_precision(self) -> bool:
        return bool(self._autocast) or super().uses_precision()

    def require_semantics(self) -> None:
        raise PasslensError(
            "only triage runs Inductor's graphs; without --with, the model goes through our own passes"
        )
