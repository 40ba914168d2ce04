"""Lets one job after another work on a result that still holds its maker's token and progress."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from compiler_core.support.errors import CancelToken
from compiler_core.support.progress import Progress, no_progress


class Relay(CancelToken):
    """It stands for the token and the progress of whichever job holds it.

    A triage's report measures its ranking later, with the token that the triage was given. Were that the
    first job's own, no later job could cancel the ranking, or see how far it is.
    """

    def __init__(self) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._token = CancelToken()
        self._progress: Progress = no_progress

    @contextmanager
    def held(self, token: CancelToken, progress: Progress) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.1):
            progress(0, "Waiting for the work before it")
        self._token, self._progress = token, progress
        try:
            yield
        finally:
            self._token, self._progress = CancelToken(), no_progress
            self._lock.release()

    def progress(self, share: float, what: str) -> None:
        self._progress(share, what)

    def set_status(self, reason: str) -> None:
        self._token.set_status(reason)

    def check(self) -> None:
        self._token.check()
