"""Where a panel keeps its long work and what that has found.

Browser tabs may share a compilation, but never this: none can cancel another's run, or see its verdict.
"""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from typing import Any, Generic, Protocol, TypeVar
from weakref import WeakKeyDictionary, finalize, ref

from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress

from ..loading.settings import Settings
from ..loading.sources import Source
from .jobs import Job
from .sessions import Session, Sessions
from .state import Page

MOST_KEPT = 256  # on one shelf; beyond that, what was used least recently is cancelled and forgotten


class Cancellable(Protocol):
    def cancel(self) -> None: ...


T = TypeVar("T")
C = TypeVar("C", bound=Cancellable)


class CompilationShelf(Generic[C]):
    """One thing for each tab and compilation. It goes when the server forgets the compilation."""

    def __init__(self, nothing_yet: Callable[[Page], C]) -> None:
        self._nothing_yet = nothing_yet
        self._kept: WeakKeyDictionary[Session, OrderedDict[str, C]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def of(self, page: Page) -> C:
        reader = page.view.reader
        with self._lock:
            if page.session not in self._kept:
                self._kept[page.session] = OrderedDict()
                finalize(page.session, _cancel_all, self._kept[page.session].values())
            kept = self._kept[page.session]
            if reader not in kept:
                kept[reader] = self._nothing_yet(page)
            kept.move_to_end(reader)
            if len(kept) > MOST_KEPT:
                kept.popitem(last=False)[1].cancel()
            return kept[reader]


class Jobs(Generic[T]):
    """Jobs by name, each of which starts when it is first looked at."""

    def __init__(self) -> None:
        self._jobs: dict[str, Job[T]] = {}
        self._lock = threading.Lock()

    def started(self, name: str, work: Callable[[CancelToken, Progress], T], again: bool = False) -> Job[T]:
        with self._lock:
            if name not in self._jobs or (again and not self._jobs[name].is_running):
                self._jobs[name] = Job(work)
            return self._jobs[name]

    def cancel(self) -> None:
        _cancel_all(self._jobs.values())


class Work(Generic[T]):
    """The latest job, and what has been found so far."""

    def __init__(self, found: T) -> None:
        self.found = found
        self.job: Job[Any] | None = None

    def start(self, job: Job[Any]) -> None:
        old, self.job = self.job, job
        if old:
            old.cancel()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()


@dataclass(frozen=True, eq=False)
class _Entry(Generic[T]):
    reader: str
    source: ref[Source]
    settings: Settings
    work: Work[T]

    def cancel(self) -> None:
        self.work.cancel()


class ModelShelf(Generic[T]):
    """One `Work` for each tab and model, whatever the `free` settings are.

    It outlives a recompilation, so that a panel that applies one of its findings keeps the rest.
    """

    def __init__(self, free: Collection[str], nothing_yet: Callable[[], T]) -> None:
        self._fixed = [each.name for each in fields(Settings) if each.name not in free]
        self._nothing_yet = nothing_yet
        self._entries: WeakKeyDictionary[Sessions, list[_Entry[T]]] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def of(self, page: Page) -> Work[T]:
        reader, source, settings = page.view.reader, page.compilation.source, page.compilation.settings
        with self._lock:
            if page.sessions not in self._entries:
                finalize(page.sessions, _cancel_all, self._entries.setdefault(page.sessions, []))
            entries = self._entries[page.sessions]
            own = (each for each in entries if each.reader == reader and each.source() is source)
            entry = next((each for each in own if self._agree(each.settings, settings)), None)
            entry = entry or _Entry(reader, ref(source), settings, Work(self._nothing_yet()))
            # Settings may hold uploaded arrays, which must not outlive their model.
            entries[:] = [*(each for each in entries if each is not entry and each.source()), entry]
            if len(entries) > MOST_KEPT:
                entries.pop(0).cancel()
            return entry.work

    def _agree(self, one: Settings, other: Settings) -> bool:
        """Recompiling hands on the very objects that it does not change, so arrays need no comparing."""
        pairs = ((getattr(one, name), getattr(other, name)) for name in self._fixed)
        return all(a is b or (isinstance(a, str | int | float) and a == b) for a, b in pairs)


def _cancel_all(things: Collection[Cancellable]) -> None:
    for each in list(things):
        each.cancel()
