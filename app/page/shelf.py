"""Results that outlive a recompilation. A panel that applies one of its findings must not lose the rest."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, finalize, ref

from ..settings import Settings
from ..sources import Source
from .jobs import Job
from .sessions import Sessions
from .state import Page

T = TypeVar("T")

MOST_KEPT = 16  # for each server


class Work(Generic[T]):
    """The latest job, and what has been found so far."""

    def __init__(self, found: T) -> None:
        self.found = found
        self.job: Job[Any] | None = None

    def start(self, job: Job[Any]) -> None:
        old, self.job = self.job, job
        if old:
            old.token.cancel()

    def cancel(self) -> None:
        if self.job:
            self.job.token.cancel()


@dataclass(frozen=True)
class _Entry(Generic[T]):
    source: ref[Source]
    settings: Settings
    work: Work[T]


class Shelf(Generic[T]):
    """Compilations of one model share their `Work` if they differ only in the `free` settings."""

    def __init__(self, free: Collection[str], nothing_yet: Callable[[], T]) -> None:
        self._fixed = [each.name for each in fields(Settings) if each.name not in free]
        self._nothing_yet = nothing_yet
        self._entries: WeakKeyDictionary[Sessions, list[_Entry[T]]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def of(self, page: Page) -> Work[T]:
        source, settings = page.compilation.source, page.compilation.settings
        with self._lock:
            entries = self._entries.setdefault(page.sessions, [])
            for entry in entries:
                if entry.source() is source and self._agree(entry.settings, settings):
                    return entry.work
            entries.append(_Entry(ref(source), settings, work := Work(self._nothing_yet())))
            finalize(page.sessions, work.cancel)
            if len(entries) > MOST_KEPT:
                entries.pop(0).work.cancel()
            return work

    def _agree(self, one: Settings, other: Settings) -> bool:
        """Recompiling hands on the very objects that it does not change, so arrays need no comparing."""
        pairs = ((getattr(one, name), getattr(other, name)) for name in self._fixed)
        return all(a is b or (isinstance(a, str | int | float) and a == b) for a, b in pairs)
