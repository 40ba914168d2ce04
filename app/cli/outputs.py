"""Refuses an output before the work starts, if it cannot be written or would destroy a file that is read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compiler_core.errors import PasslensError

WRITTEN = ("output", "trace", "csv", "write_keep_dtype")
READ = """source sources inputs expected plugin device weights calibration config keep_dtype modify_mixlist
    fusion_switch_file"""
# What each command writes a new version of. So `tune --config a.json -o a.json` is no slip.
RENEWS = {"run": "inputs", "tune": "config", "triage": "keep_dtype", "export": "source"}


def file_to_write(text: str) -> Path:
    """`Path` would drop the slash, and a file would get the name that was meant for a folder."""
    if text.endswith(("/", os.sep)):
        raise PasslensError(f"cannot write {text}: name a file, not a folder")
    return Path(text)


def check_outputs(command: str, given: Mapping[str, Any]) -> None:
    """`given` has the command's arguments by name."""
    for output in filter(None, map(given.get, WRITTEN)):
        if os.path.isdir(output) or not os.path.isdir(output.parent):
            raise PasslensError(f"cannot write {output}: it must be a file in a folder that exists")
        for name in READ.split():
            paths = given[name] if isinstance(given.get(name), list) else [given.get(name)]
            is_renewed = RENEWS.get(command) == name and output.suffix.lower() != ".py"
            if not is_renewed and any(_is_same_file(output, each) for each in paths if each):
                raise PasslensError(
                    f"writing {output} would destroy a file that {command} reads; name another"
                )


def _is_same_file(a: Path, b: str | Path) -> bool:
    return os.path.isfile(a) and os.path.isfile(b) and a.samefile(b)
