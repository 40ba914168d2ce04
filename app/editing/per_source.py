"""Something that is remembered about a source for as long as that lives."""

import weakref
from collections.abc import Callable
from typing import Generic, TypeVar

from ..loading.model_source import Source

T = TypeVar("T")


class PerSource(Generic[T]):
    """A source holds dicts, so it cannot be the key of a `WeakKeyDictionary`."""

    def __init__(self) -> None:
        self._values: dict[int, T] = {}

    def find(self, source: Source) -> T | None:
        return self._values.get(id(source))

    def get(self, source: Source, make: Callable[[], T]) -> T:
        if id(source) not in self._values:
            self._values[id(source)] = make()
            weakref.finalize(source, self._values.pop, id(source), None)
        return self._values[id(source)]
