"""The exceptions that cross package borders."""

import threading
import time
from collections.abc import Callable


class PasslensError(Exception):
    """Something the user can fix. The message names the cause and is shown without a traceback."""


class MalformedModelError(PasslensError):
    """`names` are those of the tensors or nodes at fault, by which an editor finds the line."""

    def __init__(self, message: str, *names: str) -> None:
        super().__init__(message)
        self.names = names


class RedefinedTensorError(MalformedModelError):
    """The fault is at the tensor's last definition."""


class AmbiguousValuesError(PasslensError):
    """The page asks which values are meant, and so shows only the cause."""

    def __init__(self, cause: str, advice: str) -> None:
        super().__init__(f"{cause}; {advice}")
        self.cause = cause


class UnsupportedError(PasslensError):
    """A valid model asks for something that we cannot compute."""

    def __init__(self, what: str) -> None:
        super().__init__(f"unsupported: {what}")
        self.what = what


class MissingWeightsError(PasslensError):
    """A model's weights are in another file, which is not there or not whole."""


class InvalidGraphError(PasslensError):
    """A step that has failed, or comes after one, was asked for. It is a finding and not a misuse."""


class ArenaError(PasslensError):
    """A fault in a program: `kernel` would have corrupted `tensor`, or read it too early."""

    def __init__(self, message: str, kernel: str, tensor: str) -> None:
        super().__init__(message)
        self.kernel, self.tensor = kernel, tensor


class WrongViewError(ArenaError):
    """A Concat, Split or Slice that has no kernel names the wrong bytes."""


class MissingEventError(ArenaError):
    """A task ran before the task on another stream that writes its input."""


class DescriptorMismatchError(ArenaError):
    """A kernel's result has another dtype or shape than its buffer was planned for."""


class CancelledError(Exception):
    """The work was called off through its `CancelToken`."""


class CancelToken:
    """Lets another thread stop long work, which calls `check` at each rewrite, node and loop trip."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self.on_check: Callable[[], None] | None = None  # may hold the work up for a while
        self.status = ""  # why whoever waits may want to cancel

    def cancel(self) -> None:
        self._event.set()

    def set_status(self, reason: str) -> None:
        self.status = reason

    def check(self) -> None:
        if pause := self.on_check:
            pause()
        if self._event.is_set():
            raise CancelledError


class Deadline(CancelToken):
    """Also cancels once the time is up, or with its parent. Whoever catches that checks the parent again."""

    def __init__(self, seconds: float, parent: CancelToken | None = None) -> None:
        super().__init__()
        self.seconds, self.parent = seconds, parent or CancelToken()
        self.restart()

    def restart(self) -> None:
        self._start = time.monotonic()

    def set_status(self, reason: str) -> None:
        self.parent.set_status(reason)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._start

    @property
    def spent(self) -> float:
        """The share of the time that has passed, from 0 to 1."""
        return min(self.elapsed / self.seconds, 1) if self.seconds > 0 else 1

    def check(self) -> None:
        super().check()
        self.parent.check()
        if self.spent >= 1:
            raise CancelledError
