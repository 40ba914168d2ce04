"""Temporary folders. They can hold gigabytes, so those that a killed process has left are removed too.

A folder's owner holds a lock on it, which the system releases however the owner ends.
"""

import os
import shutil
import sys
import tempfile
import threading
import weakref
from contextlib import suppress
from functools import cache
from itertools import count
from pathlib import Path

PREFIX = "passlens-scratch-"
WAS_LOCKED = "was-locked"  # a folder without this file may be one that its owner is about to lock


class Scratch:
    """A temporary folder, which is made when it is first needed and goes with this object."""

    def __init__(self) -> None:
        self._folder: Path | None = None
        self._numbers = count()
        self._lock = threading.Lock()

    def new_path(self, suffix: str = "") -> Path:
        with self._lock:
            self._folder = self._folder or self._make()
            return self._folder / f"{next(self._numbers)}{suffix}"

    def _make(self) -> Path:
        _remove_abandoned(tempfile.gettempdir())
        folder = Path(tempfile.mkdtemp(prefix=PREFIX))
        lock = _locked(folder)
        weakref.finalize(self, _remove, folder, lock)
        if lock is not None:
            (folder / WAS_LOCKED).touch()
        return folder


@cache
def _remove_abandoned(parent: str) -> None:
    """Once for each process."""
    for folder in Path(parent).glob(f"{PREFIX}*"):
        if os.path.isfile(folder / WAS_LOCKED) and (lock := _locked(folder)) is not None:
            _remove(folder, lock)


def _locked(folder: Path) -> int | None:
    """The descriptor that holds the lock. None if another holds it, or if the system has no such locks."""
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_NOFOLLOW)
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return descriptor
            os.close(descriptor)
    return None


def _remove(folder: Path, lock: int | None) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if lock is not None:
        os.close(lock)
