"""The choices that a compilation is made with, already read and checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Options:
    input_shape: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    disable: frozenset[str] = frozenset()  # passes and rules
    precision: str = "mixed"
    placement: str = "all"
    aipp: bool = False
