"""Opens a folder that holds a recording of torch.compile. It needs no torch, and runs nothing."""

import os
from collections.abc import Sequence
from pathlib import Path

from compiler_core.metadef import Registry
from compiler_core.support.errors import PasslensError

from ..steps import ExternalStep
from .ops import torch_registry
from .worker import RECORDING_FILE


class RecordingReader:
    limit = (
        "a recording of torch.compile can only be shown. `passlens triage FOLDER` checks a captured folder "
        "that has its model.py, with passlens[torch] installed or with --python"
    )

    def accepts(self, path: Path) -> bool:
        return os.path.isfile(path / RECORDING_FILE) or path.name == RECORDING_FILE

    def read(self, paths: Sequence[Path]) -> Sequence[ExternalStep]:
        from .recording import Recording, damaged  # every source is offered to `accepts`, and few get here
        from .stages import Stages

        if len(paths) > 1:
            raise PasslensError(f"{paths[0]} holds steps of its own, so it must be the only source")
        path = paths[0] / RECORDING_FILE if os.path.isdir(paths[0]) else paths[0]
        recording = Recording.read(path)
        try:
            return Stages(recording).steps
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise damaged(path, error) from None

    def opaque_ops(self) -> Registry:
        return torch_registry()
