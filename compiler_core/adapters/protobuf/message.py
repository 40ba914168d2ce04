"""A protobuf message, whether it was written as text (text.py) or as bytes (binary.py)."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

from compiler_core.support.errors import PasslensError


class Message(ABC):
    """Any field may be repeated or left out, so each is read as a list."""

    __slots__ = ()
    fields: Mapping[str, Sequence[Any]]  # only those that are there

    @abstractmethod
    def error(self, problem: str) -> PasslensError:
        """An error that says where this message stands."""

    @abstractmethod
    def messages(self, name: str) -> list[Self]: ...

    @abstractmethod
    def message(self, name: str) -> Self:
        """As in protobuf, a field that is left out reads as an empty one."""

    @abstractmethod
    def blobs(self, name: str) -> list[bytes]: ...

    @abstractmethod
    def integers(self, name: str) -> list[int]: ...

    @abstractmethod
    def floats(self, name: str) -> list[float]: ...

    @abstractmethod
    def words(self, name: str) -> list[str]:
        """Enums and booleans: their names in text, and their numbers in bytes."""

    def word(self, name: str, default: str = "") -> str:
        return self.words(name)[-1] if self.fields.get(name) else default

    def flags(self, name: str) -> list[bool]:
        return [word in ("true", "True", "t", "1") for word in self.words(name)]

    def texts(self, name: str) -> list[str]:
        return [blob.decode(errors="replace") for blob in self.blobs(name)]

    def text(self, name: str, default: str = "") -> str:
        return self.texts(name)[-1] if self.fields.get(name) else default

    def integer(self, name: str) -> int:
        return self.integers(name)[-1] if self.fields.get(name) else 0
