"""Takes jobs from standard input, a line of JSON each, until it is closed.

    {"tool": NAME, "call": FUNCTION, "arguments": {...}}      calls FUNCTION in for_NAME.py
    {"release": null}                                         frees memory, and is not answered

A job sends any number of events, and then {"result": VALUE} or {"error": TEXT, "type": NAME}.
"""

from __future__ import annotations

import ctypes
import importlib
import json
import os
import sys
import tempfile
from contextlib import suppress
from typing import Any

from .messages import channel, send

LONGEST_ERROR = 3000  # characters


def serve() -> None:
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
        module = importlib.import_module(f"{__package__}.for_{job['tool']}")
        return {"result": getattr(module, job["call"])(**job["arguments"])}
    except Exception as error:
        cause: BaseException = error
        while cause.__cause__:  # a pass manager wraps what its passes raise
            cause = cause.__cause__
        return {"error": str(cause)[:LONGEST_ERROR], "type": type(cause).__name__}


def _release() -> None:
    if runtime := sys.modules.get(f"{__package__}.for_onnxruntime"):
        runtime.close()
    with suppress(OSError, AttributeError, TypeError):
        ctypes.CDLL(None).malloc_trim(0)  # or else glibc keeps a large model's memory
