"""Refuses an output before the work starts, if it cannot be written or would destroy a file that is read."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import require_replaceable

from ..loading.overwriting import is_same_file, require_unread

if TYPE_CHECKING:
    from ..api import Compilation


def file_to_write(text: str) -> Path:
    """For anything but a model. One that is there under this name was named by mistake."""
    path = model_to_write(text)
    if path.suffix.lower() in (".onnx", ".onnxtxt", ".py") and os.path.isfile(path):
        raise PasslensError(f"writing {path} would destroy a model or a script; name another")
    return path


def model_to_write(text: str) -> Path:
    if text.endswith(("/", os.sep)):  # `Path` would drop the slash, and a file would get the folder's name
        raise PasslensError(f"cannot write {text}: name a file, not a folder")
    path = Path(text)
    if os.path.isdir(path) or not os.path.isdir(path.parent):
        raise PasslensError(f"cannot write {path}: it must be a file in a folder that exists")
    require_replaceable(path)
    return path


def compile_for(
    outputs: Sequence[Path | None],
    sources: str | Sequence[str],
    options: Mapping[str, Any],
    renewed: str | None = None,
    also_read: Iterable[Path] = (),
) -> Compilation:
    """Compiles, once it is clear that writing these outputs destroys nothing.

    `renewed` is a file that the command writes a new version of, as `tune --config a.json -o a.json` does.
    """
    from ..api import Compilation

    written = [each for each in outputs if each]
    if len({os.path.realpath(each) for each in written}) < len(written):
        raise PasslensError(f"{written[0]} is named for two outputs; name another for one of them")
    compilation = Compilation.of(sources, options)
    read = [*compilation.files, *also_read, *([Path(options["config"])] if options["config"] else [])]
    for output in written:
        if not (renewed and is_same_file(output, Path(renewed))):
            require_unread(output, read)
    if compilation.settings.tensors is None:  # triage compares those with the source, and needs no pass
        compilation.advance()
    return compilation
