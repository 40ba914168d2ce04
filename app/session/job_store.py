"""Long work that a panel starts, with its progress and results, and the store that keeps it for each tab.

Browser tabs may share a compilation, but never a job: none can cancel another's run, or see its verdict.
"""

import logging
import threading
from collections.abc import Callable, Collection, Hashable
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Generic, Protocol, TypeVar
from weakref import finalize

from cachetools import LRUCache

from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from compiler_core.support.progress import Progress

from ..loading.settings import Settings
from .state import Page

MOST_KEPT = 256  # entries of one store for one compilation or model


class Cancellable(Protocol):
    def cancel(self) -> None: ...


T = TypeVar("T")
C = TypeVar("C", bound=Cancellable)


class DaemonExecutor(Executor):
    """Python waits for a `ThreadPoolExecutor` before it exits, so Ctrl+C would wait for a long kernel."""

    def __init__(self, workers: int) -> None:
        self._slots = threading.Semaphore(workers)

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        def run() -> None:
            while not self._slots.acquire(timeout=0.1):
                if future.cancelled():  # so that its thread and its arguments are freed at once
                    return
            try:
                if future.set_running_or_notify_cancel():
                    future.set_result(function(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)
            finally:
                self._slots.release()

        future: Future[T] = Future()
        threading.Thread(target=run, name="passlens-job", daemon=True).start()
        return future


_executor = DaemonExecutor(workers=3)
_serials = count()


class BackgroundJob(Generic[T]):
    def __init__(self, work: Callable[[CancelToken, Progress], T]) -> None:
        self.result: T | None = None
        self.share, self._activity = 0.0, "Waiting for other work"
        self._token, self._serial, self._failure = CancelToken(), next(_serials), ""
        self.future = _executor.submit(self._run, work)

    def cancel(self) -> None:
        self._token.cancel()
        self.future.cancel()

    @property
    def is_running(self) -> bool:
        return not self.future.done()

    @property
    def stopped(self) -> str:
        """Why it ended without a result, if it did."""
        return "it was cancelled" if self.future.cancelled() else self._failure

    @property
    def activity(self) -> str:
        return self._token.status or self._activity

    @property
    def stamp(self) -> str:
        return f"{self._serial} {self.is_running}"

    def _run(self, work: Callable[[CancelToken, Progress], T]) -> None:
        """Only an error's message is kept, as its traceback would keep the work's tensors alive."""
        try:
            self._report(0, "Starting")
            self.result = work(self._token, self._report)
        except CancelledError:
            self._failure = "it was cancelled"
        except PasslensError as error:
            self._failure = str(error)
        except Exception as error:
            logging.getLogger(__name__).exception("a job failed")
            self._failure = f"it failed with {type(error).__name__}: {error}"

    def _report(self, share: float, activity: str) -> None:
        self._token.check()
        self.share, self._activity, self._token.status = share, activity, ""


@dataclass
class LatestJob(Generic[T]):
    """The latest job, and what it and the earlier ones have found."""

    found: T
    job: BackgroundJob[Any] | None = None

    def start(self, job: BackgroundJob[Any]) -> None:
        self.cancel()
        self.job = job

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()


class JobCache(LRUCache[Hashable, C]):
    """It cancels what it evicts."""

    def popitem(self) -> tuple[Hashable, C]:
        key, evicted = super().popitem()
        evicted.cancel()
        return key, evicted

    def cancel(self) -> None:
        for each in list(self.values()):
            each.cancel()


@dataclass(frozen=True)
class _Key:
    client: str
    values: tuple[object, ...]
    settings: Settings = field(compare=False)  # keeps alive the objects whose ids are among the values


class JobStore(Generic[C]):
    """One entry for each tab and compilation, which is cancelled and freed with the compilation.

    Compilations of one model that differ only in the settings named in `shared_across` have one entry,
    so that a panel which applies one of its findings keeps the rest. That entry is freed with the model.
    """

    def __init__(self, create: Callable[[Page], C], shared_across: Collection[str] = ()) -> None:
        self._create, self._shared_across = create, shared_across
        self._caches: dict[tuple[int, ...], JobCache[C]] = {}  # by the ids of their owners
        self._lock = threading.Lock()

    def of(self, page: Page) -> C:
        owners = [page.sessions, page.compilation.source] if self._shared_across else [page.session]
        ids, key = tuple(map(id, owners)), self._key(page)
        with self._lock:
            if ids not in self._caches:
                self._caches[ids] = JobCache(MOST_KEPT)
                for owner in owners:
                    finalize(owner, self._free, ids)
            cache = self._caches[ids]
            return cache[key] if key in cache else cache.setdefault(key, self._create(page))

    def _key(self, page: Page) -> _Key:
        """Recompiling passes on the very objects that it does not change, so arrays are compared by id."""
        settings = page.compilation.settings
        fixed = (value for name, value in vars(settings).items() if name not in self._shared_across)
        values = tuple(each if isinstance(each, str | int | float) else id(each) for each in fixed)
        return _Key(page.view.client, values, settings)

    def _free(self, ids: tuple[int, ...]) -> None:
        if cache := self._caches.pop(ids, None):
            cache.cancel()
