"""Runs a Python file for the graph that it builds. Only the command line and Python can ask for that."""

from __future__ import annotations

import os
import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from compiler_core.builder import BuildError, Graph
from compiler_core.builder.graph import finished
from compiler_core.support.errors import PasslensError
from compiler_core.support.source_lines import describe_exception
from compiler_core.support.text_files import read_text

from .sibling_modules import importing_from

if TYPE_CHECKING:
    from .model_source import Source
    from .weights import WeightsLike

_running = threading.RLock()  # a script takes over sys.argv and __main__ while it runs


class Built(NamedTuple):
    graph: Graph
    weights: WeightsLike | None = None


class _Shown(BaseException):
    """Ends a script at its `show()`. No `except Exception` in the script can hold it up."""

    def __init__(self, source: Source) -> None:
        self.source = source


def stop_if_script(source: Source) -> None:
    """A file that is being opened must not serve a page of its own."""
    if finished.get() is not None:
        raise _Shown(source)


def run_script(path: Path) -> tuple[Built | Source, list[Path]]:
    """Runs it as `python FILE` would. Also gives the files of the modules beside it that it has imported.

    What it prints goes to standard error, which leaves --json whole.
    """
    module, folder = ModuleType("__main__"), path.resolve().parent
    with _running, _as_main(path, module), importing_from(folder) as imported, redirect_stdout(sys.stderr):
        made = run_module(path, module)
    return made, imported


def run_module(path: Path, module: ModuleType) -> Built | Source:
    """What the file shows; or else the graph that it builds, with its variable `weights`."""
    text = read_text(path)
    module.__file__ = str(path.absolute())
    graphs: list[Graph] = []
    token = finished.set(graphs)
    try:
        exec(compile(text, module.__file__, "exec", dont_inherit=True), vars(module))
    except _Shown as shown:
        return shown.source
    except (Exception, SystemExit) as error:
        if not isinstance(error, SystemExit) or error.code:
            raise PasslensError(_explained(error, path)) from error
    finally:
        finished.reset(token)
    weights = vars(module).get("weights")
    are_weights = isinstance(weights, Mapping | str | os.PathLike)
    return Built(_chosen(path, module, graphs), weights if are_weights else None)


def _chosen(path: Path, module: ModuleType, graphs: list[Graph]) -> Graph:
    """The variable `graph`, or else the last graph that the file ends."""
    if isinstance(named := vars(module).get("graph"), Graph):
        return named
    # One that never got its outputs is chosen so that it is refused, and not passed over for its subgraph.
    unfinished = [x for x in vars(module).values() if isinstance(x, Graph) and x._outputs is None]
    if not graphs and not unfinished:
        raise PasslensError(f"{path} builds no graph; it needs `with Graph(name) as g:` and `g.output(...)`")
    return (unfinished or graphs)[-1]


def _explained(error: BaseException, path: Path) -> str:
    if isinstance(error, BuildError):
        return str(error)
    own = str(path.absolute())
    if isinstance(error, SyntaxError) and error.filename == own:
        return f"{path.name}:{error.lineno}: syntax error: {error.msg}"
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == own]
    where = f"{path.name}:{lines[-1]}" if lines else path.name
    cause = str(error) if isinstance(error, PasslensError) else describe_exception(error)
    return f"{where}: {cause.removesuffix(f' ({path.resolve()}:{lines[-1]})') if lines else cause}"


@contextmanager
def _as_main(path: Path, module: ModuleType) -> Iterator[None]:
    """The file does not see our arguments."""
    argv, main = sys.argv, sys.modules["__main__"]
    sys.argv, sys.modules["__main__"] = [str(path)], module
    try:
        yield
    finally:
        sys.argv, sys.modules["__main__"] = argv, main
