"""Runs an unchanged script, and records each graph that it compiles, with that graph's first inputs.

Nothing of torch is imported before the script imports it, as the script may first set the environment.
"""

from __future__ import annotations

import importlib.util
import runpy
import sys
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial, wraps
from pathlib import Path
from typing import Any

from .cache import use_own_cache


def main(folder: str, most_bytes: str, script: str, *arguments: str) -> None:
    destination = Path(folder).absolute()
    sys.argv = [script, *arguments]
    sys.path.insert(0, str(Path(script).resolve().parent))
    with ExitStack() as at_the_end:
        sys.meta_path.insert(0, _AfterTorch(lambda: _start(at_the_end, destination, int(most_bytes))))
        try:
            runpy.run_path(script, run_name="__main__")
        except Exception as error:
            _print_as_python_would(error, script)
            sys.exit(1)


def _start(at_the_end: ExitStack, folder: Path, most_bytes: int) -> None:
    """Whatever goes wrong on our side, the script runs on."""
    try:
        use_own_cache()
        from . import internals
        from .captured import CapturingRecorder
    except Exception as error:
        print(f"passlens: nothing is recorded: {error}", file=sys.stderr)
        return
    recorder = CapturingRecorder(folder, most_bytes)
    at_the_end.callback(recorder.write)
    at_the_end.enter_context(internals.watched(recorder))


class _AfterTorch:
    """An import hook, which has `start` called before the first call of torch.compile."""

    def __init__(self, start: Callable[[], None]) -> None:
        self._waiting, self._is_searching = [start], False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch" or self._is_searching:
            return None
        self._is_searching = True
        spec: Any = importlib.util.find_spec(name)
        self._is_searching = False
        if spec:
            spec.loader.exec_module = partial(self._load, spec.loader.exec_module)
        return spec

    def _load(self, execute: Callable[[Any], None], torch: Any) -> None:
        execute(torch)
        original = torch.compile

        @wraps(original)
        def compile(*args: Any, **kwargs: Any) -> Any:
            if self._waiting:
                self._waiting.pop()()
            return original(*args, **kwargs)

        torch.compile = compile


def _print_as_python_would(error: Exception, script: str) -> None:
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != script:
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
