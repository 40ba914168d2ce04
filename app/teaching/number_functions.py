"""Arithmetic on figures, and what a dtype makes of a number."""

from math import prod, sqrt

import ml_dtypes
import numpy as np

from compiler_core.ir import DType
from compiler_core.support.errors import PasslensError

from .amounts import Amount, number, shown
from .calls import one_of
from .figures import FigureContext, Table, lesson_function

FLOATS = {str(each): each for each in (DType.FLOAT64, DType.FLOAT32, DType.FLOAT16, DType.BFLOAT16)}


def _like(first: object, value: float) -> Amount:
    return Amount(value, first.style if isinstance(first, Amount) else "number")


@lesson_function
def plus(at: FigureContext, first: object, *others: object) -> Amount:
    return _like(first, sum(map(number, (first, *others))))


@lesson_function
def minus(at: FigureContext, first: object, second: object) -> Amount:
    return _like(first, number(first) - number(second))


@lesson_function
def times(at: FigureContext, first: object, *others: object) -> Amount:
    return _like(first, prod(map(number, (first, *others))))


@lesson_function
def ratio(at: FigureContext, first: object, second: object) -> Amount:
    if not number(second):
        raise PasslensError("this ratio divides by zero")
    return Amount(number(first) / number(second))


@lesson_function
def saving(at: FigureContext, before: object, after: object) -> Amount:
    return Amount(1 - ratio(at, after, before), "percent")


@lesson_function
def root(at: FigureContext, value: object) -> Amount:
    if number(value) < 0:
        raise PasslensError("a negative number has no square root")
    return Amount(sqrt(number(value)))


@lesson_function
def length(at: FigureContext, items: object) -> int:
    if not isinstance(items, list | tuple):
        raise PasslensError("length takes a figure that is a list, such as (origins conv)")
    return len(items)


def _float(name: str) -> DType:
    return FLOATS[one_of(name, FLOATS, "float dtype")]


@lesson_function
def rounded(at: FigureContext, value: object, dtype: str) -> Amount:
    with np.errstate(over="ignore"):
        return Amount(float(np.array(number(value)).astype(_float(dtype).numpy)), "exact")


@lesson_function
def largest(at: FigureContext, dtype: str) -> float:
    return float(ml_dtypes.finfo(_float(dtype).numpy).max)


@lesson_function
def floats_table(at: FigureContext, *dtypes: str) -> Table:
    limits = {name: ml_dtypes.finfo(_float(name).numpy) for name in dtypes or FLOATS}
    rows = [(name, each.bits, float(each.max), float(each.eps)) for name, each in limits.items()]
    return Table(("Dtype", "Bits", "Largest", "Step"), rows)


@lesson_function
def claim(at: FigureContext, left: object, relation: str, right: object) -> str:
    """Shows nothing. It guards words such as "faster", which would not change with the figures."""
    if one_of(relation, ("<", ">", "is"), "relation") == "is":
        holds = shown(left) == shown(right)
    else:
        holds = number(left) < number(right) if relation == "<" else number(left) > number(right)
    if not holds:
        raise PasslensError(f"the text claims that {shown(left)} {relation} {shown(right)}")
    return ""
