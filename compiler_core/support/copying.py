"""`dataclasses.replace`, twice as fast for a class with slots, such as Node and TensorDesc.

Frozen nodes are changed by copying them, which a compilation does some ten thousand times. The standard
function checks each field in Python and then runs `__init__`; this one fills the slots directly.
"""

import dataclasses
from collections.abc import Callable
from functools import cache
from itertools import repeat
from operator import attrgetter, call
from typing import TYPE_CHECKING, Any

__all__ = ["replace"]


@cache
def _slots(cls: type) -> tuple[Callable[[Any], tuple[Any, ...]], list[Callable[[Any, Any], None]]] | None:
    """A function that reads all the slots, and one that writes each. None if they are not all there is."""
    names = [field.name for field in dataclasses.fields(cls)]
    if len(names) < 2 or list(getattr(cls, "__slots__", ())) != names or hasattr(cls, "__post_init__"):
        return None
    return attrgetter(*names), [getattr(cls, name).__set__ for name in names]


if TYPE_CHECKING:  # mypy checks the fields' names and types only for the standard one
    from dataclasses import replace
else:

    def replace(original, /, **changes):
        if not (slots := _slots(type(original))):
            return dataclasses.replace(original, **changes)
        read, writers = slots
        copy = object.__new__(type(original))
        list(map(call, writers, repeat(copy), read(original)))
        for name, value in changes.items():
            object.__setattr__(copy, name, value)
        return copy
