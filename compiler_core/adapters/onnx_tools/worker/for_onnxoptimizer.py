"""onnxoptimizer's jobs. They use only its public API, and were tested with 0.4.2."""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any

from .recorder import Recorder

optimizer = importlib.import_module("onnxoptimizer")


def describe() -> dict[str, Any]:
    names = optimizer.get_fuse_and_elimination_passes()
    return {"plan": {name: f"The pass {name} of onnxoptimizer." for name in names}, "rules": names}


def optimize(**job: Any) -> None:
    """Each step runs all passes so far in one call. Saving between them changes what they do."""
    recorder, passes = Recorder(**job), []
    with recorder.recording():
        for name in optimizer.get_fuse_and_elimination_passes():
            recorder.begin(name)
            passes += [] if name in recorder.disabled else [name]
            recorder.end(
                partial(optimizer.optimize, recorder.model, passes) if passes else lambda: recorder.model
            )
