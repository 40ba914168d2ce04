"""What is refused at once, where it would hang or run out of memory. See docs/reference/diagnostics.md."""

import os
from functools import cache

from .errors import PasslensError

LARGEST_MODEL = 2**31 - 1  # bytes of one file, which is protobuf's own limit
LARGEST_TEXT = 1 << 30  # bytes
MOST_NODES = 1_000_000  # with a local function's counted at each call; SmolLM2 has 4,921
MOST_NESTING = 48  # for graphs inside graphs, protobuf and ONNX's text parser stop earlier
MOST_TRIPS = 1_000_000
MOST_AXES = 64  # NumPy's own limit
MOST_ELEMENTS = 1 << 56  # of a tensor that is only described; its bytes must fit a 64-bit offset
LARGEST_TENSOR = 16 << 30  # bytes of one that is computed; a 70B model's float32 embedding takes 4 GiB


def require_room(nbytes: int, what: str) -> None:
    """An allocation that the system grants, and cannot back later, would end the process without a word."""
    if nbytes > (limit := _largest_tensor()):
        raise PasslensError(
            f"{what} would take {nbytes / 2**30:,.1f} GiB, above the limit of {limit / 2**30:,.1f} GiB on "
            "this machine. The model compiles and simulates at this size, but runs only at a smaller one."
        )


@cache
def _largest_tensor() -> int:
    try:
        return min(LARGEST_TENSOR, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2)
    except (AttributeError, ValueError, OSError):  # not every system tells
        return LARGEST_TENSOR
