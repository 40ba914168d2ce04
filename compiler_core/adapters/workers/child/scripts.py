"""Runs a user's file in a worker."""

from __future__ import annotations

import itertools
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

_numbers = itertools.count(1)


class ScriptError(Exception):
    """The user's file or model is at fault."""


def run_file(path: str) -> dict[str, Any]:
    """Gives what it defines. It is not `__main__`, so that its own demonstration does not run."""
    sys.argv = [path]
    sys.path.insert(0, str(Path(path).parent))
    module = ModuleType(f"_script_{next(_numbers)}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # Dynamo imports the module of each function that it enters
    exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return vars(module)


@contextmanager
def blamed(path: str, folder: str) -> Iterator[None]:
    """Works in `folder`, and gives an exception the line of the file that it has come through."""
    os.chdir(folder)
    try:
        yield
    except ScriptError:
        raise
    except (Exception, SystemExit) as error:
        lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == path]
        if isinstance(error, SyntaxError) and error.filename == path:
            lines.append(error.lineno)
        where = f"{Path(path).name}:{lines[-1]}" if lines else Path(path).name
        raise ScriptError(f"{where}: {type(error).__name__}: {error}") from None
