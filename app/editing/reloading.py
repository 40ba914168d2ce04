"""`--watch`: compiles a tab's model again once its file, a plug-in or a file of options has been saved.

Nothing runs in the background. Each tab asks now and then, and the files are compared with how they were
when its compilation was made.
"""

from __future__ import annotations

import threading
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..loading.model_source import Source
from ..loading.settings import Settings
from ..loading.sources import load_source
from ..session.sessions import ExpiredError, Session, Sessions
from .drafts import as_opened
from .per_source import PerSource
from .stamps import Stamp, is_being_written, stamp_of
from .suspended_settings import suspended_settings


@dataclass
class _Attempt:
    """A compilation's files as they were last tried, and what came of that."""

    stamp: Stamp
    successor: str = ""  # the key of the session that was made of them
    error: str = ""


class Watcher:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._read_at: PerSource[Stamp] = PerSource()
        self._seen: WeakKeyDictionary[Compilation, _Attempt] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self._first_seen(sessions.first.compilation)

    def latest(self, session: Session) -> Session:
        """The session itself if nothing was saved. A broken save raises, until the next one."""
        compilation = session.compilation
        with self._lock:
            seen = self._seen.get(compilation) or self._first_seen(compilation)
            stamp = stamp_of(_files(compilation, is_broken=bool(seen.error)))
            if stamp != seen.stamp and not is_being_written(stamp):
                seen = self._seen[compilation] = self._tried(session)
            if seen.error:
                raise PasslensError(seen.error)
            try:
                return self._sessions[seen.successor] if seen.successor else session
            except ExpiredError:
                seen.stamp, seen.successor = (), ""  # so that it is made again
                return session

    def _first_seen(self, compilation: Compilation) -> _Attempt:
        source = as_opened(compilation.source)
        read_at = self._read_at.get(source, lambda: stamp_of(source.files))
        self._seen[compilation] = _Attempt(read_at + stamp_of(compilation.settings.files))
        return self._seen[compilation]

    def _tried(self, session: Session) -> _Attempt:
        old = session.compilation
        source, settings, opened = old.source, old.settings, as_opened(old.source)
        before = {path: stamp_of([path]) for path in _files(old, is_broken=True)}

        def stamp(paths: Iterable[Path]) -> Stamp:
            """As they were before they were read, so that a save in the meantime still counts."""
            return tuple(each for path in paths for each in before.get(path) or stamp_of([path]))

        now = stamp(opened.files)
        try:
            if now != self._read_at.get(opened, lambda: now):  # then the file wins over text that was typed
                source, settings = _read_again(opened, replace(settings, **suspended_settings(old)))
                self._read_at.get(source, lambda: stamp(source.files))
            new = Compilation(source, settings)
        except PasslensError as error:
            return _Attempt(stamp(_files(old, is_broken=True)), error=str(error))
        self._seen[new] = _Attempt(stamp(_files(new)))
        return _Attempt(
            stamp(_files(old)), self._sessions.add(new, session.file_bytes, session.is_sample).key
        )


def _files(compilation: Compilation, is_broken: bool = False) -> list[Path]:
    """A script that fails does not say what it imports, so then any module beside it may hold the fix."""
    source = as_opened(compilation.source)
    beside = sorted(source.script.resolve().parent.glob("*.py")) if is_broken and source.script else []
    return [*source.files, *compilation.settings.files, *beside]


def _read_again(old: Source, settings: Settings) -> tuple[Source, Settings]:
    """An option that the script itself has changed follows the script; the reader's own choices stay."""
    options: dict[str, object] = {"with_": settings.with_, "python": settings.python}
    options |= {"input_shape": settings.input_shape, "graph": settings.graph} if old.conversion else {}
    has_run_code = bool(old.script or (old.conversion and old.conversion.original))
    new = load_source(list(old.paths), scripts=has_run_code, options=options)
    before, after = old.settings or Settings(), new.settings or Settings()
    changes = {
        each.name: getattr(after, each.name)
        for each in fields(Settings)
        if repr(getattr(after, each.name)) != repr(getattr(before, each.name))
    }
    return replace(new, lineage=old.lineage), replace(settings, **changes)
