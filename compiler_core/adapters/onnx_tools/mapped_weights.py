"""The weights that a tool has written. They are mapped from its file, and take memory only while in use.

Most are read once, to find that they are the source's.
"""

import mmap
import threading
import weakref
from pathlib import Path

import numpy as np

from compiler_core.onnx.tensors import WeightReader

_maps: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_lock = threading.Lock()


def mapped_weights(path: Path) -> WeightReader:
    release_pages()
    if not path.is_file() or not path.stat().st_size:
        return WeightReader(path.parent)
    with path.open("rb") as file:
        data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with _lock:
        _maps.add(data)
    return WeightReader(path.parent, {path.name: np.frombuffer(data, np.uint8)})


def release_pages() -> None:
    """Makes room, as for a worker's copy of the model. A weight that is used again is read again."""
    with _lock:
        for data in _maps if hasattr(mmap, "MADV_DONTNEED") else ():
            data.madvise(mmap.MADV_DONTNEED)
