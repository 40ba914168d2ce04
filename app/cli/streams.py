"""Standard output as scripts need it: one object under `--json`, and no harm from a closed pipe."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

_result: dict[str, Any] = {}


class _Pipe(io.FileIO):
    """Once its reader has left, as `head` does, the command still finishes and gives its own status."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(data)


def _reopened(stream: TextIO, descriptor: int) -> TextIO:
    file = io.BufferedWriter(_Pipe(descriptor, "w", closefd=False))
    # Not every console can show × and →.
    return io.TextIOWrapper(file, stream.encoding, errors="replace", line_buffering=True)


def take_over_streams(as_json: bool) -> None:
    """For the rest of the process. Child processes and C code write to descriptor 1, past `sys.stdout`."""
    sys.stderr = _reopened(sys.stderr, 2)
    sys.stdout = _reopened(sys.stdout, os.dup(1) if as_json else 1)
    if as_json:
        os.dup2(2, 1)


@contextmanager
def one_json_object() -> Iterator[None]:
    """Meanwhile, what is printed goes to standard error. At the end comes what `add_to_json` was given."""
    _result.clear()
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        print(json.dumps(_result, indent=2), flush=True)


def add_to_json(result: dict[str, Any]) -> None:
    _result.update(result)


def print_error(message: str) -> None:
    print(f"passlens: {message}", file=sys.stderr)
    add_to_json({"error": message})
