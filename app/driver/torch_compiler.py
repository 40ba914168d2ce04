"""`--with inductor`: the steps of torch.compile on a script's model."""

from __future__ import annotations

from compiler_core.adapters.pytorch import INDUCTOR
from compiler_core.adapters.pytorch.program import InductorProgram, Script
from compiler_core.options import precision_mode
from compiler_core.support.errors import CancelToken, PasslensError

from ..loading.model_source import Source
from ..loading.plugins import Extensions
from ..loading.settings import Settings
from .script_compilers import ScriptCompiler, require_no_values

AUTOCAST = {"fp16": "float16", "bf16": "bfloat16"}


class TorchCompiler(ScriptCompiler):
    checks_gradients = True

    def __init__(self, source: Source, settings: Settings, extensions: Extensions) -> None:
        assert source.torch and source.script and source.opaque_ops
        require_no_values(settings, INDUCTOR)
        self._autocast = AUTOCAST.get(precision_mode(settings.precision))
        script = Script(source.torch, source.script, bool(settings.backward), self._autocast)
        program = InductorProgram(script, settings.disabled, CancelToken())
        program.check_disabled()
        super().__init__(program, source, settings, extensions)

    def uses_precision(self) -> bool:
        return bool(self._autocast) or super().uses_precision()

    def require_semantics(self) -> None:
        raise PasslensError(
            "only triage runs Inductor's graphs; without --with, the model goes through our own passes"
        )
