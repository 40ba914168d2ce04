"""Worker processes, in which a tool's crash or hang is a finding and not our end.

Importing a tool takes up to seconds, and a search makes hundreds of trials, so idle workers are reused.
"""

from __future__ import annotations

import atexit
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from compiler_core.support.errors import CancelledError, CancelToken, Deadline, PasslensError

from .child.messages import MARK

LAUNCHER = Path(__file__).with_name("child") / "launch.py"
SECONDS_PER_PASS = 600.0  # unless the environment's PASSLENS_TOOL_SECONDS says otherwise
CANCEL_SECONDS = 0.05  # how often a wait looks at its CancelToken; an answer ends the wait at once
GRACE_SECONDS = 0.3  # for a job that is no longer wanted, before its worker is killed
MOST_IDLE = 3
LONGEST_LINE = 1 << 16  # bytes

Message = dict[str, Any]


class WorkerError(Exception):
    """A job raised, or its worker died or hung. The message goes on from the tool's name."""

    def __init__(self, message: str, kind: str = "", text: str = "") -> None:
        super().__init__(message)
        self.kind, self.text = kind, text  # of the exception, if the job raised one


class Interpreter(NamedTuple):
    """What decides which tools a worker finds."""

    python: str
    search_path: str

    @staticmethod
    def at(python: str | os.PathLike[str] | None = None) -> Interpreter:
        """A program, or the folder of a virtual environment; by default our own."""
        return Interpreter(_program(python) if python else sys.executable, os.environ.get("PYTHONPATH", ""))

    @property
    def is_ours(self) -> bool:
        return self.python == sys.executable


def _program(python: str | os.PathLike[str]) -> str:
    path = os.path.expanduser(python)  # noqa: PTH111 (Path would drop the ./ that rules out a search)
    for candidate in (path, f"{path}/bin/python", f"{path}/Scripts/python"):
        if found := shutil.which(candidate):
            return str(Path(found).absolute())  # not resolved, as a link is what makes a virtual environment
    cause = "is not a program" if os.path.exists(path) else "does not exist"
    raise PasslensError(f"--python {os.fspath(python)} {cause}; name an interpreter, such as venv/bin/python")


def time_limit() -> float:
    text = os.environ.get("PASSLENS_TOOL_SECONDS")
    try:
        return float(text or SECONDS_PER_PASS)
    except ValueError:
        raise PasslensError(f"PASSLENS_TOOL_SECONDS must be a number, not {text!r}") from None


class Worker:
    """One process, which does one job at a time. child/server.py describes the messages."""

    def __init__(self, interpreter: Interpreter) -> None:
        self.interpreter = interpreter
        self.listener: Callable[[str], bool] | None = None  # hears each printed line, and says if it is a log
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._last_words, self._is_busy = "", False
        try:
            self._process = subprocess.Popen(
                [interpreter.python, "-u", str(LAUNCHER), "workers.child.server"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                env=os.environ | {"PYTHONPATH": interpreter.search_path},
            )
        except OSError as error:
            raise PasslensError(f"{interpreter.python} cannot be started: {error.strerror}") from None
        _running.add(self)
        threading.Thread(target=self._read, name="passlens-worker", daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, tool: str, function: str, cancel: CancelToken, **arguments: Any) -> Any:
        *_, last = self.events(tool, function, cancel, **arguments)
        return last["result"]

    def events(self, tool: str, function: str, cancel: CancelToken, **arguments: Any) -> Iterator[Message]:
        """Those of one job, of which the last has its result. It raises `WorkerError`."""
        self._last_words, self._is_busy = "", True
        self._send(tool=tool, call=function, arguments=arguments)
        while self._is_busy:
            message = self._receive(cancel)
            if "error" in message:
                text = " ".join(message["error"].split())
                raise WorkerError(f"raised {message['type']}: {text[:400]}", message["type"], text)
            yield message

    def release(self) -> None:
        """Hands it back for another job. Whoever had it must not use it again."""
        with suppress(WorkerError, CancelledError):
            deadline = Deadline(GRACE_SECONDS)
            while self._is_busy:
                self._receive(deadline)
        if self._is_busy or not self.is_alive:
            return self.kill()
        self.listener = None
        self._send(release=None)
        with _lock:
            _idle.append(self)
            oldest = _idle.pop(0) if len(_idle) > MOST_IDLE else None
        return oldest.kill() if oldest else None

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        _running.discard(self)

    def _send(self, **job: Any) -> None:
        assert self._process.stdin
        with suppress(OSError, ValueError):  # if it has died, the wait for its answer says how
            self._process.stdin.write(json.dumps(job).encode() + b"\n")
            self._process.stdin.flush()

    def _receive(self, cancel: CancelToken) -> Message:
        start = time.monotonic()
        while True:
            cancel.check()
            was_alive = self.is_alive
            try:
                message = self._messages.get(timeout=CANCEL_SECONDS)
            except queue.Empty:
                if not was_alive:  # and a child of its own holds the pipe open
                    raise self._death() from None
                if time.monotonic() - start > time_limit():
                    self.kill()
                    raise WorkerError(f"was stopped, as it took more than {time_limit():g} s") from None
                continue
            if message is None:
                raise self._death()
            self._is_busy = not message.keys() & {"result", "error"}
            return message

    def _death(self) -> WorkerError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        self.kill()
        self._is_busy, status = False, self._process.returncode
        cause = f"ended with status {status}"
        if status < 0:
            cause = f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return WorkerError(f"{cause}, after saying: {self._last_words}" if self._last_words else cause)

    def _read(self) -> None:
        """Runs in a thread. Of what the worker prints it keeps only the last line, so a flood is harmless."""
        assert self._process.stdout
        with self._process.stdout as pipe:
            while line := pipe.readline(LONGEST_LINE):
                if line.startswith(MARK):
                    with suppress(ValueError):
                        self._messages.put(json.loads(line.removeprefix(MARK)))
                elif text := line.decode(errors="replace").strip():
                    listener = self.listener
                    if not (listener and listener(text)):
                        self._last_words = "".join(filter(str.isprintable, text[-300:]))
        self._messages.put(None)


_running: set[Worker] = set()
_idle: list[Worker] = []
_lock = threading.RLock()  # the garbage collector may release a worker while its thread holds the lock


def acquire(interpreter: Interpreter) -> Worker:
    """The worker that was idle last, or else a new one. Its `release` must be called."""
    with _lock:
        fitting = [each for each in _idle if each.interpreter == interpreter and each.is_alive]
        if fitting and fitting[-1] in _idle:
            _idle.remove(fitting[-1])
            return fitting[-1]
    return Worker(interpreter)


@contextmanager
def borrowed(interpreter: Interpreter) -> Iterator[Worker]:
    worker = acquire(interpreter)
    try:
        yield worker
    finally:
        worker.release()


@atexit.register
def _kill_all() -> None:
    for worker in list(_running):
        worker.kill()


def _forget_all() -> None:
    """A forked process must leave its parent's workers alone."""
    _running.clear()
    _idle.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_all)
