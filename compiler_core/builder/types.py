"""Dtypes, shapes and devices, from the ways in which users write them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..ir import Dim, DType, Shape, Sym, TensorDesc
from ..ir.devices import MOST_DEVICES
from ..support.text_files import did_you_mean
from .errors import BuildError

DTypeLike = Any  # a name such as "float32", a DType, or whatever NumPy takes for a dtype
DimLike = int | str | Sym
ShapeLike = Iterable[DimLike]

_BY_NAME = {name: each for each in DType for name in (each.short, each.numpy.name, str(each))}


def as_dtype(dtype: DTypeLike) -> DType:
    if isinstance(dtype, DType):
        return dtype
    if isinstance(dtype, str):
        if dtype not in _BY_NAME:
            raise BuildError(f"there is no dtype {dtype!r}{did_you_mean(dtype, map(str, DType))}")
        return _BY_NAME[dtype]
    try:
        if dtype is not None:  # which NumPy would take for float64
            return DType.from_numpy(dtype)
    except (TypeError, ValueError):
        pass
    raise BuildError(f"{dtype!r} is not a dtype; name one such as 'float32'")


def is_whole(number: object) -> bool:
    return isinstance(number, int | np.integer) and not isinstance(number, bool)


def as_int(number: Any, what: str, least: int | None = None) -> int:
    if not is_whole(number) or (least is not None and number < least):
        bound = "" if least is None else f" of at least {least}"
        raise BuildError(f"{what} must be a whole number{bound}, not {number!r}")
    if abs(int(number)) >= 2**63:
        raise BuildError(f"{what} must fit into 64 bits, and {number} does not")
    return int(number)


def as_float(number: Any, what: str) -> float:
    if not (is_whole(number) or isinstance(number, float | np.floating)) or not math.isfinite(number):
        raise BuildError(f"{what} must be a finite Python number, not {number!r}")
    return float(number)


def as_axis(axis: int, rank: int) -> int:
    """The axis counted from the front."""
    if not -rank <= as_int(axis, "an axis") < rank:
        raise BuildError(f"a tensor of rank {rank} has no axis {axis}")
    return int(axis) % rank


def as_dim(size: DimLike, least: int | None = 0) -> Dim:
    if isinstance(size, Sym):
        return size
    if not isinstance(size, str):
        return as_int(size, "a size that is not a name", least)
    if not size.isidentifier():
        raise BuildError(f"the name of a size must be a word such as 'batch', not {size!r}")
    return Sym.named(size)


def as_shape(shape: ShapeLike, least: int | None = 0) -> Shape:
    if isinstance(shape, str) or not isinstance(shape, Iterable):
        raise BuildError(f"a shape is a list of sizes, such as ['batch', 64], not {shape!r}")
    return tuple(as_dim(size, least) for size in shape)


def as_device(device: int) -> int:
    if as_int(device, "a device", least=0) >= MOST_DEVICES:
        raise BuildError(f"devices are numbered from 0 to {MOST_DEVICES - 1}, so there is no device {device}")
    return int(device)


def as_list(items: Iterable[Any], what: str, least: int = 0) -> list[Any]:
    if isinstance(items, str) or not isinstance(items, Iterable) or hasattr(items, "graph"):
        raise BuildError(f"{what} must be given as a list, not {items!r}")
    if len(listed := list(items)) < least:
        raise BuildError(f"{what} cannot be an empty list")
    return listed


def as_choice(word: str, what: str, choices: Sequence[str]) -> str:
    """The one of `choices` that a string or an enum's member names, in any case."""
    for choice in choices:
        if str(getattr(word, "name", word)).lower() == choice.lower():
            return str(choice)
    raise BuildError(f"{what} must be one of {', '.join(choices)}, not {word!r}")


@dataclass(frozen=True, init=False)
class TensorType:
    """A tensor's dtype, shape and device. A size is a number or a name."""

    dtype: DType
    shape: Shape
    device: int

    def __init__(self, dtype: DTypeLike, shape: ShapeLike, device: int = 0) -> None:
        vars(self).update(dtype=as_dtype(dtype), shape=as_shape(shape), device=as_device(device))

    @property
    def desc(self) -> TensorDesc:
        return TensorDesc(self.dtype, self.shape)

    def __str__(self) -> str:
        return f"{self.desc} on device {self.device}" if self.device else str(self.desc)
