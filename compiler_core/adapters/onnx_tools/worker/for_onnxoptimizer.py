"""onnxoptimizer's jobs. They use only its public API, and were tested with 0.4.2.

A step is one call with all passes so far, as saving between passes changes what they do. For a large model
that is slow, so there are two shortcuts. Both use the hollow model, on which a pass fails if it reads a large
weight. A pass that changes nothing when it runs alone is taken to change nothing; and until one needs the
weights, the call is made without them. The last step is always a real call, which shows what they missed.
"""

from __future__ import annotations

import importlib
import os
import signal
from typing import Any

import onnx

from .recorder import Recorder
from .weight_store import LARGE

optimizer = importlib.import_module("onnxoptimizer")

HOLLOW_SECONDS = 30


def describe() -> dict[str, Any]:
    names = optimizer.get_fuse_and_elimination_passes()
    return {"plan": {name: f"The pass {name} of onnxoptimizer." for name in names}, "rules": names}


def optimize(**job: Any) -> None:
    recorder, names = Recorder(**job), optimizer.get_fuse_and_elimination_passes()
    source: bytes | None = recorder.latest  # hollow; None once a pass has needed the weights
    passes: list[str] = []
    takes_shortcuts = hasattr(os, "fork") and (len(recorder.store) or len(recorder.latest) > LARGE)
    for name in names:
        recorder.begin(name)
        passes += [] if name in recorder.disabled else [name]
        is_last = name == names[-1]
        if not passes or (name in recorder.disabled and not is_last):
            recorder.end_hollow(recorder.latest)
        elif takes_shortcuts and not is_last and (hollow := _shortcut(source, recorder.latest, passes)):
            recorder.end_hollow(hollow)
        else:
            source = None
            recorder.end(optimizer.optimize(recorder.model, passes))


def _shortcut(source: bytes | None, latest: bytes, passes: list[str]) -> bytes | None:
    """The hollow model after these passes, of which the last is new. None if only a real call tells."""
    alone = _on_hollow(latest, passes[-1:])
    if alone and (alone == latest or alone == _on_hollow(latest, ["nop"])):
        return latest
    return _on_hollow(source, passes) if alone and source else None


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
