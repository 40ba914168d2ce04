"""The compilations that browser tabs are looking at.

A compilation never changes, so tabs can share one. A tab that opens a model or changes an option moves to
another, under a key that nobody can guess. One that another tab is looking at is never stopped.
The least recently used are evicted, and first those that no tab is looking at.
"""

from __future__ import annotations

import logging
import secrets
import threading
import time
from collections import OrderedDict
from collections.abc import Collection, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace

from cachetools import LRUCache

from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from .positions import TracePosition, TracePositions
from .request_priority import POLL_SECONDS, advance_at_low_priority

COMPILING_AT_ONCE = 3
MOST_UNSEEN = 48  # compilations that no tab is looking at, but may go back to
MOST_CLIENTS = 4096
MOST_BYTES = 3 << 30
SPARE_BYTES = MOST_BYTES // 8  # left to the others by a model that is over the limit by itself
BYTES_PER_SESSION = 2 << 20
BYTES_PER_NODE = 20_000  # all steps of it, with their look-ups


class ExpiredError(PasslensError):
    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The server no longer has that model: it was restarted, or needed the memory. Open it again."
        )


class RestartedError(ExpiredError):
    def __init__(self) -> None:
        super().__init__("The server was restarted. Reload this page.")


class Session:
    def __init__(self, key: str, compilation: Compilation, work: Future[None], file_bytes: int) -> None:
        self.key = key
        self.compilation = compilation
        self.positions = TracePositions(compilation)
        self.file_bytes = file_bytes  # of an uploaded model, which only its sessions keep alive
        self.array_bytes = _array_bytes(compilation)
        self.is_sample = False
        self.sharing_key: Hashable = None  # equal for compilations that are alike and hold no upload
        self.stopped_for: str | None = None  # the client that cancelled it; empty if it was only left behind
        self._work = work
        self._spans: LRUCache[tuple[TracePosition, TracePosition], TracePosition] = LRUCache(4)
        self._lock = threading.Lock()

    def span(self, earlier: TracePosition, later: TracePosition) -> TracePosition:
        """`later`, compared with `earlier`. It is kept, as its diff is costly."""
        with self._lock:
            if (earlier, later) not in self._spans:
                self._spans[earlier, later] = replace(later, before=earlier.after, start=earlier.end)
            return self._spans[earlier, later]

    @property
    def is_compiling(self) -> bool:
        return not self.compilation.done and not self._work.done()

    @property
    def stopped(self) -> str:
        """Why there will be no further steps, if it is not that all are done."""
        if self.is_compiling or self.compilation.done:
            return ""
        error = None if self._work.cancelled() else self._work.exception()
        return f"The compilation failed: {error}" if error else "The compilation was cancelled."

    def wait_for_a_step(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.is_compiling and not self.compilation.steps and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def cancel(self) -> None:
        if self.is_compiling:  # a finished one may still be run by the script that made it
            self.compilation.cancel()
            self._work.cancel()


class Sessions:
    def __init__(self, first: Compilation) -> None:
        self._pool = ThreadPoolExecutor(COMPILING_AT_ONCE, "passlens-compile")
        self._lock = threading.RLock()
        self._others: OrderedDict[str, Session] = OrderedDict()
        self._clients: LRUCache[str, str] = LRUCache(MOST_CLIENTS)  # the key that each tab is looking at
        self.run = secrets.token_urlsafe(6)
        self.first = self._start("", first, 0)

    def __getitem__(self, key: str) -> Session:
        if not key:
            return self.first
        with self._lock:
            if key not in self._others:
                raise ExpiredError
            self._others.move_to_end(key)
            return self._others[key]

    def add(self, compilation: Compilation, file_bytes: int = 0, is_sample: bool = False) -> Session:
        with self._lock:
            session = self._start(secrets.token_urlsafe(12), compilation, file_bytes)
            session.is_sample = is_sample
            return self._keep(session)

    def share(self, compilation: Compilation, sharing_key: Hashable, is_sample: bool) -> Session:
        """When a class makes the same change, it is compiled once."""
        with self._lock:
            for each in self._others.values():
                if each.sharing_key == sharing_key and each.stopped_for is None and not each.stopped:
                    return self[each.key]
            session = self.add(compilation, 0, is_sample)
            session.sharing_key = sharing_key
            return session

    def visit(self, key: str, client: str) -> Session:
        """Notes what a tab is looking at. If that was stopped, and not by this tab, it starts again."""
        with self._lock:
            session = self[key]
            if not client:
                return session
            self._clients[client] = key
            if session.stopped_for in (None, client) or session.compilation.done:
                return session
            again = self._start(key, session.compilation.recompiled(), session.file_bytes)
            again.is_sample, again.sharing_key = session.is_sample, session.sharing_key
            if key:
                return self._keep(again)
            self.first = again
            return again

    def leave(self, client: str) -> None:
        with self._lock:
            self._clients.pop(client, None)

    def cancel(self, session: Session, client: str) -> Session:
        """What this tab has from now on. If others want the rest, that is a copy of the steps so far."""
        with self._lock:
            if not session.is_compiling or not self._is_shared(session, client):
                session.stopped_for = client if session.is_compiling else session.stopped_for
                session.cancel()
                return session
            ended: Future[None] = Future()
            ended.set_result(None)
            copy = Session(secrets.token_urlsafe(12), session.compilation.so_far(), ended, session.file_bytes)
            copy.is_sample, copy.stopped_for = session.is_sample, client
            return self._keep(copy)

    def abandon(self, session: Session, client: str) -> None:
        """Stops the work on what a tab has left, unless another tab is looking at it."""
        with self._lock:
            if session is not self.first and not self._is_shared(session, client):
                session.stopped_for = "" if session.is_compiling else session.stopped_for
                session.cancel()

    def revive_first(self) -> None:
        """One tab's cancelling must not leave the next tab without a compilation."""
        with self._lock:
            if self.first.stopped:
                self.first = self._start("", self.first.compilation.recompiled(), 0)

    def close(self) -> None:
        with self._lock:
            for session in (self.first, *self._others.values()):
                session.cancel()
            self._others.clear()
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _is_shared(self, session: Session, client: str) -> bool:
        return any(key == session.key and other != client for other, key in list(self._clients.items()))

    def _keep(self, session: Session) -> Session:
        self._others[session.key] = session
        in_view = set(self._clients.values())
        unseen = [each for each in self._others.values() if each.key not in in_view and each is not session]
        room = max(MOST_BYTES, _bytes([session]) + SPARE_BYTES)
        while len(unseen) >= MOST_UNSEEN or _bytes(self._others.values()) > room:
            self._others.pop((unseen.pop(0) if unseen else self._largest_but(session)).key).cancel()
        return session

    def _largest_but(self, session: Session) -> Session:
        """When tabs must lose what they are looking at, as few as possible do."""
        others = (each for each in self._others.values() if each is not session)
        return max(others, key=lambda each: _bytes([each]))

    def _start(self, key: str, compilation: Compilation, file_bytes: int) -> Session:
        return Session(key, compilation, self._pool.submit(_advance, compilation), file_bytes)


def _bytes(sessions: Collection[Session]) -> int:
    """An estimate. Compilations of one upload share its bytes."""
    files: dict[int, int] = {}
    for each in sessions:
        source = id(each.compilation.source.lineage)
        files[source] = max(files.get(source, 0), each.file_bytes)
    nodes = sum(len(each.compilation.source.graph.nodes) for each in sessions)
    own = sum(each.array_bytes + BYTES_PER_SESSION for each in sessions)
    return sum(files.values()) + own + nodes * BYTES_PER_NODE


def _array_bytes(compilation: Compilation) -> int:
    """Of its inputs, expected outputs and calibration data."""
    sets = [compilation.inputs.given, compilation.settings.expected, *compilation.inputs.calibration]
    return sum(
        getattr(value, "nbytes", 0) for each in sets if isinstance(each, dict) for value in each.values()
    )


def _advance(compilation: Compilation) -> None:
    try:
        advance_at_low_priority(compilation)
    except Exception:
        logging.getLogger(__name__).exception("compiling %s failed", compilation.name)
        raise
