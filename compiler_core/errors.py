"""The exceptions that cross package borders."""

import threading


class PasslensError(Exception):
    """Something the user can mend. The message names the cause and is shown without a traceback."""


class UnsupportedError(PasslensError):
    """A valid model asks for something that we cannot compute."""

    def __init__(self, what: str) -> None:
        super().__init__(f"unsupported: {what}")


class MissingWeightsError(PasslensError):
    """A model's weights are in another file, which is not there or not whole."""


class InvalidGraphError(PasslensError):
    """A step that has failed, or comes after one, was asked for. It is a finding and not a misuse."""


class CancelledError(Exception):
    """The work was called off through its `CancelToken`."""


class CancelToken:
    """Lets another thread stop long work, which calls `check` at each rewrite, node and loop trip."""

    def __init__(self) -> None:
        self._event = threading.Event()

    def cancel(self) -> None:
        self._event.set()

    def check(self) -> None:
        if self._event.is_set():
            raise CancelledError
