"""Runs a user's script with our hooks in it. Its streams and its exit status are its own."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from compiler_core.support.errors import PasslensError

from ..workers.process import LAUNCHER, Interpreter
from .session import missing_torch


def capture(
    script: str, arguments: Sequence[str], folder: Path, interpreter: Interpreter, most_bytes: int
) -> int:
    """Gives the status that a shell would."""
    if not os.path.isfile(script):
        raise PasslensError(f"there is no file {script}")
    if os.path.lexists(folder) and not (os.path.isdir(folder) and not any(folder.iterdir())):
        raise PasslensError(f"{folder} is in use; name a new or empty folder for the capture")
    if not has_torch(interpreter):
        raise missing_torch(interpreter, "No module named 'torch'")
    folder.mkdir(parents=True, exist_ok=True)
    command = [interpreter.python, LAUNCHER, "pytorch.worker.capture", folder, str(most_bytes), script]
    process = subprocess.Popen([*map(str, command), *arguments])
    try:
        while process.returncode is None:
            with suppress(KeyboardInterrupt):  # the script has got it too, and decides what it means
                process.wait()
    finally:
        process.terminate()
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def has_torch(interpreter: Interpreter) -> bool:
    test = "import importlib.util, sys; sys.exit(importlib.util.find_spec('torch') is None)"
    return not subprocess.run([interpreter.python, "-c", test], capture_output=True, check=False).returncode
