"""onnxoptimizer's jobs. They use only its public API, and were tested with 0.4.2.

A step is one call with all passes so far, as saving between passes changes what they do. A call copies the
weights several times, so it is made on the hollow model while no pass reads a large weight: that fails.
From then on a hollow model only tells which passes change nothing. The last step is always a real call.
"""

from __future__ import annotations

import importlib
import os
import signal
from typing import Any

import onnx

from .recorder import Recorder

optimizer = importlib.import_module("onnxoptimizer")

HOLLOW_SECONDS = 30


def describe() -> dict[str, Any]:
    names = optimizer.get_fuse_and_elimination_passes()
    return {"plan": {name: f"The pass {name} of onnxoptimizer." for name in names}, "rules": names}


def optimize(**job: Any) -> None:
    recorder, names = Recorder(**job), optimizer.get_fuse_and_elimination_passes()
    shortcuts, passes = _Shortcuts(recorder), []
    for name in names:
        recorder.begin(name)
        passes += [] if name in recorder.disabled else [name]
        if not passes or (name in recorder.disabled and name != names[-1]):
            recorder.end_hollow(recorder.latest)
        elif name != names[-1] and (hollow := shortcuts.after(passes)):
            recorder.end_hollow(hollow)
        else:
            recorder.end(optimizer.optimize(recorder.model, passes))


class _Shortcuts:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._source, self._needs_weights = recorder, recorder.latest, False

    def after(self, passes: list[str]) -> bytes | None:
        """The hollow model after these passes, of which the last is new. None if only a real call tells."""
        if not len(self._recorder.store) or not hasattr(os, "fork"):
            return None
        if not self._needs_weights:
            hollow = _on_hollow(self._source, passes)
            self._needs_weights = not hollow
            return hollow
        latest = self._recorder.latest
        hollow = _on_hollow(latest, passes[-1:])
        return latest if hollow and hollow in (latest, _on_hollow(latest, ["nop"])) else None


def _on_hollow(hollow: bytes, passes: list[str]) -> bytes | None:
    """In a child process, as a pass that reads past a key might crash, which would not be its fault."""
    reading, writing = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.alarm(HOLLOW_SECONDS)
            with os.fdopen(writing, "wb") as pipe:
                pipe.write(optimizer.optimize(onnx.load_from_string(hollow), passes).SerializeToString())
            os._exit(0)
        finally:
            os._exit(1)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        result = pipe.read()
    return result if os.waitpid(child, 0)[1] == 0 else None
