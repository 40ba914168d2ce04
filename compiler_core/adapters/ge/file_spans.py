"""Parts of a binary file, whose offsets and sizes come from the file itself and so may be wrong."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import require_room


@dataclass(frozen=True)
class FileSpan:
    """It is known to lie inside the file, and is read only when it is asked for."""

    path: Path
    start: int
    size: int

    @staticmethod
    def whole(path: Path) -> FileSpan:
        try:
            return FileSpan(path, 0, path.stat().st_size)
        except OSError as error:
            raise _unreadable(path, error) from error

    def part(self, offset: int, size: int, what: str) -> FileSpan:
        if min(offset, size) < 0 or offset + size > self.size:
            left = max(self.size - offset, 0) if offset >= 0 else 0
            raise PasslensError(
                f"{self.path} is cut off or corrupted: {what} should take {size % 2**64:,} bytes, "
                f"but there are {left:,}"
            )
        return FileSpan(self.path, self.start + offset, size)

    def after(self, offset: int) -> FileSpan:
        return FileSpan(self.path, self.start + offset, self.size - offset)

    def read(self) -> bytes:
        require_room(self.size, f"a part of {self.path}")
        try:
            with self.path.open("rb") as file:
                file.seek(self.start)
                data = file.read(self.size)
        except OSError as error:
            raise _unreadable(self.path, error) from error
        if len(data) < self.size:
            raise PasslensError(f"{self.path} has been cut off since it was opened")
        return data

    def __len__(self) -> int:
        return self.size


def _unreadable(path: Path, error: OSError) -> PasslensError:
    return PasslensError(f"cannot read {path}: {(error.strerror or str(error)).lower()}")
