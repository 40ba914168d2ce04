"""The search for a few nodes that, kept in float32, bring the outputs within a tolerance.

1. Rank the lowered nodes by their own error.
2. Keep the first 1, 2, 4, … of them, until the tolerance is met.
3. Give back a quarter of those at a time, then an eighth, and so on, wherever it is still met.

Each trial is one compilation and one run. When time is up, step 2 keeps them all and step 3 stops, so the
set may be larger than it need be, but it is always one that has been tried.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from compiler_core.support.progress import Progress, no_progress

Key = TypeVar("Key", str, int)  # a node's name or id


@dataclass(frozen=True)
class KeepSet(Generic[Key]):
    kept: tuple[Key, ...]  # all the candidates, if even that is not enough
    is_minimal: bool  # no single one can be given back


def search(
    ranked: Sequence[Key],
    suffices: Callable[[tuple[Key, ...]], bool],
    seconds: float,
    progress: Progress = no_progress,
) -> KeepSet[Key]:
    """Keeping none is known not to suffice."""
    start = time.monotonic()
    tried: dict[tuple[Key, ...], bool] = {(): False}

    def spent() -> float:
        return (time.monotonic() - start) / seconds if seconds else 1

    def works(names: tuple[Key, ...]) -> bool:
        if names not in tried:
            progress(min(spent(), 1), f"Trying {len(names):,} of {len(ranked):,} nodes in float32")
            tried[names] = suffices(names)
        return tried[names]

    kept = tuple(ranked[:1])
    while not works(kept):
        if len(kept) == len(ranked):
            return KeepSet(kept, False)
        kept = tuple(ranked[: 2 * len(kept)] if spent() < 1 else ranked)
    size = max(len(kept) // 4, 1)
    while True:
        before = kept
        for end in range(len(kept), 0, -size):  # the least suspect first
            if spent() >= 1:
                return KeepSet(kept, False)
            if works(fewer := kept[: max(end - size, 0)] + kept[end:]):
                kept = fewer
        if size == 1 and kept == before:
            return KeepSet(kept, True)
        size = max(size // 2, 1)
