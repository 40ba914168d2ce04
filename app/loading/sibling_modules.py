"""Lets a script or a plug-in import the modules that lie beside it."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def importing_from(folder: Path, is_first: bool = True) -> Iterator[list[Path]]:
    """Afterwards the list holds what came from there. It is forgotten, so that the next run sees an edit."""
    known, wrote_no_bytecode = set(sys.modules), sys.dont_write_bytecode
    imported: list[Path] = []
    sys.path.insert(0 if is_first else len(sys.path), str(folder))
    sys.dont_write_bytecode = True  # a .pyc would hide an edit of the same length in the same second
    importlib.invalidate_caches()
    try:
        yield imported
    finally:
        sys.dont_write_bytecode = wrote_no_bytecode
        if str(folder) in sys.path:
            sys.path.remove(str(folder))
        imported += _forget_modules(folder, known)


def _forget_modules(folder: Path, known: set[str]) -> list[Path]:
    """A module is the folder's by its name, so a virtual environment that lies in it is left alone."""
    tops = {name: top for name in list(sys.modules) if (top := name.partition(".")[0]) not in known}
    files = {}
    for name, top in tops.items():
        file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
        if file == folder / f"{top}.py" or file.is_relative_to(folder / top):
            files[file] = top
    for name, top in tops.items():
        if top in files.values():
            sys.modules.pop(name, None)
    return sorted(files)
