"""Tells whether files have been saved, by their names alone, so that a save by renaming counts too."""

import time
from collections.abc import Iterable
from pathlib import Path

QUIET_SECONDS = 0.25  # a file that changed more recently than this may be half written
GONE = (-1, -1, -1)

Stamp = tuple[tuple[int, int, int], ...]  # for each file: when it changed, its size, and its inode


def stamp_of(paths: Iterable[Path]) -> Stamp:
    return tuple(each for path in paths for each in _stamps(path))


def _stamps(path: Path) -> list[tuple[int, int, int]]:
    try:
        files = sorted(x for x in path.iterdir() if not x.name.startswith(".")) if path.is_dir() else [path]
        return [(stat.st_mtime_ns, stat.st_size, stat.st_ino) for stat in map(Path.stat, files)]
    except OSError:
        return [GONE]


def is_being_written(stamp: Stamp) -> bool:
    return any(0 <= time.time() - changed / 1e9 < QUIET_SECONDS for changed, _, _ in stamp)
