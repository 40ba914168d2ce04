"""Keeps Python's cycle collector from searching graphs, which are large and hold no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

OBJECTS_BETWEEN_SEARCHES = 100_000  # Python's own 700 costs a large graph a sixth of its compile time


@contextmanager
def collecting_rarely() -> Iterator[None]:
    usual = gc.get_threshold()
    if not 0 < usual[0] < OBJECTS_BETWEEN_SEARCHES:  # the program, or another thread, has seen to it
        yield
        return
    gc.set_threshold(OBJECTS_BETWEEN_SEARCHES)
    try:
        yield
    finally:
        gc.set_threshold(*usual)
