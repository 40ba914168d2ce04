"""Keeps an output from destroying a file that is read."""

import os
from collections.abc import Iterable
from pathlib import Path

from compiler_core.support.errors import PasslensError


def require_unread(output: Path, read: Iterable[Path]) -> None:
    if any(is_same_file(output, each) for each in read):
        raise PasslensError(f"writing {output} would destroy a file that is read; name another")


def is_same_file(a: Path, b: Path) -> bool:
    """Under any spelling, and through any link."""
    return os.path.isfile(a) and os.path.isfile(b) and a.samefile(b)
