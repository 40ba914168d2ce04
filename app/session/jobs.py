"""Long work that a panel starts: on a thread of its own, with progress and a way to cancel it."""

import logging
import threading
from collections.abc import Callable
from itertools import count
from typing import Generic, TypeVar

from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from compiler_core.support.progress import Progress

T = TypeVar("T")

AT_ONCE = 3

_serials = count()
_turns = threading.Semaphore(AT_ONCE)


class Job(Generic[T]):
    def __init__(self, work: Callable[[CancelToken, Progress], T]) -> None:
        self.result: T | None = None
        self.stopped = ""  # why there is none
        self.share, self._doing = 0.0, "Waiting for other work"
        self.is_running = True
        self.token = CancelToken()
        self._serial = next(_serials)
        # A daemon, or Ctrl+C would have to wait for it.
        self.thread = threading.Thread(target=self._run, args=(work,), name="passlens-job", daemon=True)
        self.thread.start()

    def cancel(self) -> None:
        self.token.cancel()

    @property
    def doing(self) -> str:
        return self.token.status or self._doing

    @property
    def stamp(self) -> str:
        return f"{self._serial} {self.is_running}"

    def _run(self, work: Callable[[CancelToken, Progress], T]) -> None:
        try:
            while not _turns.acquire(timeout=0.1):
                self.token.check()
            try:
                self._report(0, "Starting")
                self.result = work(self.token, self._report)
            finally:
                _turns.release()
        except CancelledError:
            self.stopped = "it was cancelled"
        except PasslensError as error:
            self.stopped = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("a job failed")
            self.stopped = f"it failed with {type(error).__name__}: {error}"
        finally:
            self.is_running = False

    def _report(self, share: float, doing: str) -> None:
        self.token.check()
        self.share, self._doing, self.token.status = share, doing, ""
