"""`--watch`: compiles a tab's model again once its file, a plug-in or a file of options has been saved.

Nothing runs in the background. Each tab asks now and then, and the files are compared with how they were
when its compilation was made.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from weakref import WeakKeyDictionary

from compiler_core.errors import PasslensError

from ..compilation import Compilation
from ..page.sessions import ExpiredError, Session, Sessions
from ..settings import Settings
from ..sources import Source, load_source
from .drafts import as_opened
from .per_source import PerSource
from .stamps import Stamp, is_being_written, stamp_of

_running = threading.Lock()  # a script takes over sys.argv and __main__ while it runs


def read_source(paths: Sequence[Path]) -> Source:
    """Only for files that the command line or a lesson names, as a builder file is run."""
    with _running:
        return load_source(list(paths), scripts=True)


@dataclass
class _Seen:
    """A compilation's files as they were last tried, and what came of that."""

    stamp: Stamp
    successor: str = ""  # the key of the session that was made of them
    error: str = ""


class Watcher:
    def __init__(self, sessions: Sessions) -> None:
        self._sessions = sessions
        self._read_at: PerSource[Stamp] = PerSource()
        self._seen: WeakKeyDictionary[Compilation, _Seen] = WeakKeyDictionary()
        self._lock = threading.Lock()
        self._first_seen(sessions.first.compilation)

    def latest(self, session: Session) -> Session:
        """The session itself if nothing was saved. A broken save raises, until the next one."""
        compilation = session.compilation
        with self._lock:
            seen = self._seen.get(compilation) or self._first_seen(compilation)
            stamp = stamp_of([*as_opened(compilation.source).paths, *_option_files(compilation.settings)])
            if stamp != seen.stamp and not is_being_written(stamp):
                seen = self._seen[compilation] = self._tried(session, stamp)
            if seen.error:
                raise PasslensError(seen.error)
            try:
                return self._sessions[seen.successor] if seen.successor else session
            except ExpiredError:
                seen.stamp, seen.successor = (), ""  # so that it is made again
                return session

    def _first_seen(self, compilation: Compilation) -> _Seen:
        source = as_opened(compilation.source)
        read_at = self._read_at.get(source, lambda: stamp_of(source.paths))
        self._seen[compilation] = _Seen(read_at + stamp_of(_option_files(compilation.settings)))
        return self._seen[compilation]

    def _tried(self, session: Session, stamp: Stamp) -> _Seen:
        source, settings = session.compilation.source, session.compilation.settings
        opened = as_opened(source)
        now = stamp_of(opened.paths)
        try:
            if now != self._read_at.get(opened, lambda: now):  # then the file wins over text that was typed
                source, settings = _read_again(opened, settings)
                self._read_at.get(source, lambda: now)
            compilation = Compilation(source, settings)
        except PasslensError as error:
            return _Seen(stamp, error=str(error))
        self._seen[compilation] = _Seen(stamp)
        return _Seen(stamp, self._sessions.add(compilation, session.file_bytes, session.is_sample).key)


def _read_again(old: Source, settings: Settings) -> tuple[Source, Settings]:
    """An option that the script itself has changed follows the script; the reader's own choices stay."""
    is_script = old.paths[0].suffix.lower() == ".py"
    new = read_source(old.paths) if is_script else load_source(list(old.paths))
    before, after = old.settings or Settings(), new.settings or Settings()
    changes = {
        each.name: getattr(after, each.name)
        for each in fields(Settings)
        if repr(getattr(after, each.name)) != repr(getattr(before, each.name))
    }
    return replace(new, lineage=old.lineage), replace(settings, **changes)


def _option_files(settings: Settings) -> list[Path]:
    values = (getattr(settings, each.name) for each in fields(settings) if each.name != "plugin")
    named = [Path(each) for each in values if isinstance(each, str | os.PathLike)]
    return [*settings.plugins, *(path for path in named if path.suffix)]
