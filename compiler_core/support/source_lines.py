"""Says where a rule or op was written, and where an exception came from."""

import ast
import inspect
import sysconfig
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Any

_PACKAGES = Path(__file__).resolve().parents[2]
_OURS = tuple(_PACKAGES / name for name in ("compiler_core", "device_sim", "passlens", "app"))
_LIBRARIES = tuple(Path(sysconfig.get_path(name)).resolve() for name in ("stdlib", "purelib", "platlib"))


def source_file(definition: Any) -> str:
    """The file that defines a function or class."""
    return _short(Path(inspect.getfile(definition)))


def source_line(function: Any) -> str:
    return f"{source_file(function)}:{function.__code__.co_firstlineno}"


def parse_python(text: str) -> ast.Module:
    """Before Python 3.11.8, a parse fails if another thread's runs into it (CPython's bug 106905)."""
    for _ in range(20):
        with suppress(SystemError):
            return ast.parse(text)
    return ast.parse(text)


def describe_exception(error: BaseException) -> str:
    """The exception and its line: the last one in a plug-in if there is any, else the last of ours."""
    frames = [
        (Path(frame.filename).resolve(), frame.lineno) for frame in traceback.extract_tb(error.__traceback__)
    ]
    ours = [frame for frame in frames if _is_in(frame[0], _OURS)]
    external = [frame for frame in frames if frame[0].is_file() and not _is_in(frame[0], _OURS + _LIBRARIES)]
    text = f"{type(error).__name__}: {error}"
    if not (external or ours):
        return text
    path, line = (external or ours)[-1]
    return f"{text} ({_short(path)}:{line})"


def _is_in(path: Path, folders: tuple[Path, ...]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _short(path: Path) -> str:
    return path.relative_to(_PACKAGES).as_posix() if _is_in(path, _OURS) else str(path)
