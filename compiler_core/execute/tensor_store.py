"""The tensors of a whole run, in bounded memory."""

import tempfile
import weakref
from typing import IO, Generic, NamedTuple, TypeVar

import numpy as np

from ..metadef import Value
from ..support.errors import PasslensError

HELD_BYTES = 384 << 20  # the rest goes to a temporary file
SMALL_BYTES = 4096  # such a tensor is not worth a write

Key = TypeVar("Key")


class _Written(NamedTuple):
    offset: int
    dtype: np.dtype[np.generic]
    shape: tuple[int, ...]


class TensorStore(Generic[Key]):
    """Holds a node's outputs under one key."""

    def __init__(self) -> None:
        self._entries: dict[Key, list[Value]] = {}
        self._held = 0  # bytes
        self._file: IO[bytes] | None = None

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __setitem__(self, key: Key, outputs: list[Value]) -> None:
        self.discard(key)
        is_full = self._held > HELD_BYTES
        self._entries[key] = [self._written(x) if is_full and _size(x) > SMALL_BYTES else x for x in outputs]
        self._held += sum(map(_size, self._entries[key]))

    def __getitem__(self, key: Key) -> list[Value]:
        return [self._read(each) if isinstance(each, _Written) else each for each in self._entries[key]]

    def discard(self, key: Key) -> None:
        self._held -= sum(map(_size, self._entries.pop(key, ())))

    def _written(self, value: Value) -> _Written:
        try:
            if self._file is None:
                self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it is closed with the store)
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, 2)
            self._file.write(np.ravel(value).view(np.uint8).data)
        except OSError as error:
            raise PasslensError(f"cannot keep tensors in {tempfile.gettempdir()}: {error.strerror}") from None
        return _Written(offset, value.dtype, value.shape)

    def _read(self, written: _Written) -> Value:
        assert self._file is not None
        array = np.empty(written.shape, written.dtype)
        self._file.seek(written.offset)
        self._file.readinto(array.reshape(-1).view(np.uint8))  # type: ignore[attr-defined]
        return array


def _size(value: Value) -> int:
    return value.nbytes if isinstance(value, np.ndarray) and value.dtype.kind != "O" else 0
