"""The declarative two thirds of an op: its primitive and its schema."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from ..ir import DType, Format

ElementType = tuple[tuple[str, ...], DType]  # a descriptor's container and dtype


@dataclass(frozen=True)
class Port:
    """An input or an output. Ports with the same type variable must have the same dtype."""

    name: str
    type: str = "T"
    optional: bool = False
    variadic: bool = False  # only the last port; it takes one tensor or more, or any number if optional
    mixed: bool = False  # the tensors of a variadic port may differ in dtype


@dataclass(frozen=True)
class Primitive:
    """What an op is called, and what it connects to."""

    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[str, ...]

    def input_port(self, index: int) -> Port | None:
        return _port_at(self.inputs, index)

    def output_port(self, index: int) -> Port | None:
        return _port_at(self.outputs, index)


def _port_at(ports: tuple[Port, ...], index: int) -> Port | None:
    if index < len(ports):
        return ports[index]
    return ports[-1] if ports and ports[-1].variadic else None


@dataclass(frozen=True)
class AttributeRange:
    """The values that an attribute, or each element of a list, may take."""

    text: str
    allows: Callable[[Any], bool]


def at_least(least: float) -> AttributeRange:
    return AttributeRange(f"at least {least}", lambda value: value >= least)


def one_of(*values: object) -> AttributeRange:
    return AttributeRange(f"one of {', '.join(map(str, values))}", lambda value: value in values)


@dataclass(frozen=True)
class Attribute:
    type: type  # of the value, or of each element of a list
    default: Any = None
    is_list: bool = False
    required: bool = False
    range: AttributeRange | None = None
    deprecated: str = ""  # what to do instead
    before: Mapping[int, Any] = field(
        default_factory=dict, hash=False
    )  # {2: x}: until version 2, x was the default

    @property
    def type_name(self) -> str:
        return f"list of {self.type.__name__}" if self.is_list else self.type.__name__


@dataclass(frozen=True)
class Schema:
    """What one version of an op accepts."""

    version: int
    attributes: Mapping[str, Attribute]
    types: Mapping[str, frozenset[ElementType]]  # by type variable; one that is missing allows anything
    formats: Mapping[str, tuple[Format, ...]] = field(default_factory=dict)  # by port, besides the plain
    deprecated: str = ""  # what to do instead
    is_open: bool = False  # it may take attributes that it does not list
