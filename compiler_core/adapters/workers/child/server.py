"""Takes jobs from standard input, a line of JSON each, until it is closed.

    {"tool": NAME, "call": FUNCTION, "arguments": {...}}      calls FUNCTION in */worker/for_NAME.py
    {"release": null}                                         frees memory, and is not answered

A job sends any number of events, and then {"result": VALUE} or {"error": TEXT, "type": NAME}.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from .messages import channel, send

LONGEST_ERROR = 3000  # characters

_loaded: dict[str, ModuleType] = {}


def main() -> None:
    channel()
    jobs = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a tool that asks a question must not read our jobs
    for line in jobs:
        os.chdir(tempfile.gettempdir())  # a job may have moved it, and tools leave files where they run
        job = json.loads(line)
        if "release" in job:
            _release()
        else:
            send(**_answer(job))


def _answer(job: dict[str, Any]) -> dict[str, Any]:
    try:
        return {"result": getattr(_jobs_of(job["tool"]), job["call"])(**job["arguments"])}
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:  # a pass manager wraps what its passes raise
            cause = cause.__cause__
        return {"error": str(cause)[:LONGEST_ERROR], "type": type(cause).__name__}


def _jobs_of(tool: str) -> ModuleType:
    if tool not in _loaded:
        (file,) = Path(__file__).parents[2].glob(f"*/worker/for_{tool}.py")
        _loaded[tool] = importlib.import_module(f"...{file.parts[-3]}.worker.{file.stem}", __package__)
    return _loaded[tool]


def _release() -> None:
    for module in _loaded.values():
        if hasattr(module, "close"):
            module.close()
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # or else glibc keeps a large model's memory
