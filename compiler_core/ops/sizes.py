"""What inferers can prove of symbolic sizes: their order, the lesser of two, and how they broadcast.

A size that the model names is taken to be at least 1, unless the inputs show otherwise (`MaybeEmpty`).
Nothing of the kind is assumed of other sizes, such as the number of elements that NonZero finds. Nor is it
where a model compares or clamps a size, as it may be testing for an empty cache: there, callers pass
`may_be_empty`.
"""

from collections.abc import Iterable
from functools import reduce

from ..ir import UNKNOWN, Dim, Shape, Sym
from ..ir.dims import format_shape
from ..metadef import InferenceError

LONGEST_NAME = 120  # a symbol made of other symbols is given up here, so that names cannot grow for ever


class MaybeEmpty(str):
    """The name of a size that is 0 in the inputs at hand."""


class _Extreme(str):
    """The name of a symbol such as `min(512,seq)`, which remembers what it was made of."""

    kind: str
    operands: frozenset[Dim]


def _operands(size: Dim, kind: str) -> frozenset[Dim]:
    """The sizes that this one is the `min` or the `max` of. Any size is both, of itself alone."""
    if isinstance(size, Sym):
        name = min(size.symbols)
        if isinstance(name, _Extreme) and name.kind == kind and size == Sym.named(name):
            return name.operands
    return frozenset({size})


def _extreme(kind: str, a: Dim, b: Dim) -> Dim:
    if not (at_most(0, a) and at_most(0, b)):  # a symbol stands for a size, so it must not be negative
        return UNKNOWN
    operands = _operands(a, kind) | _operands(b, kind)
    name = _Extreme(f"{kind}({','.join(sorted(map(repr, operands)))})")
    name.kind, name.operands = kind, operands
    return Sym.named(name) if len(name) <= LONGEST_NAME else UNKNOWN


def _least(size: Dim, may_be_empty: bool) -> int | None:
    """A number that the size cannot be under."""
    if not isinstance(size, Sym):
        return size
    constant = dict(size.terms).get((), 0)
    varying = size - constant
    if size == UNKNOWN or not isinstance(varying, Sym) or not varying.is_nonnegative:
        return None
    if may_be_empty:
        return constant
    return constant + sum(factor for symbols, factor in varying.terms if all(map(_is_positive, symbols)))


def _is_positive(symbol: str) -> bool:
    if isinstance(symbol, _Extreme):
        return all(at_most(1, operand) for operand in symbol.operands)
    return "?" not in symbol and "(" not in symbol and not isinstance(symbol, MaybeEmpty)


def at_most(a: Dim, b: Dim, may_be_empty: bool = False) -> bool:
    """Whether `a <= b` is sure."""
    if not isinstance(a, Sym) and not isinstance(b, Sym):
        return a <= b
    gaps = (_least(y - x, may_be_empty) for x in {a, *_operands(a, "min")} for y in {b, *_operands(b, "max")})
    return any(gap is not None and gap >= 0 for gap in gaps)


def smaller(a: Dim, b: Dim, may_be_empty: bool = False) -> Dim:
    return a if at_most(a, b, may_be_empty) else b if at_most(b, a, may_be_empty) else _extreme("min", a, b)


def larger(a: Dim, b: Dim, may_be_empty: bool = False) -> Dim:
    return b if at_most(a, b, may_be_empty) else a if at_most(b, a, may_be_empty) else _extreme("max", a, b)


def broadcast(shapes: Iterable[Shape]) -> Shape:
    """The shape that NumPy's rule gives these."""
    return reduce(_broadcast_pair, shapes)


def _broadcast_pair(a: Shape, b: Shape) -> Shape:
    if a == b or not b:
        return a
    rank = max(len(a), len(b))
    pairs = list(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b, strict=True))
    for axis, (x, y) in enumerate(pairs):
        if isinstance(x, int) and isinstance(y, int) and x != y and 1 not in (x, y):
            raise InferenceError(
                f"{format_shape(a)} and {format_shape(b)} cannot be broadcast together",
                where=f"axis {axis - rank}",
                expected=f"{x} or 1",
                actual=y,
                hint="Shapes line up at their last axes. Each pair of sizes must be equal or hold a 1.",
            )
    return tuple(_broadcast_sizes(x, y) for x, y in pairs)


def _broadcast_sizes(a: Dim, b: Dim) -> Dim:
    if a == b or b == 1:
        return a
    if a == 1:
        return b
    if isinstance(a, int) or isinstance(b, int):  # the symbol is 1 or that number, or the node fails
        return a if isinstance(a, int) else b
    for whole, part in ((a, b), (b, a)):
        limits = _operands(part, "min")
        if whole in limits and all(at_most(1, limit) for limit in limits - {whole}):
            return whole  # positions[:seq] beside seq: the node fails if the slice fell short
    # A size that may be 0 is not the lesser one: 0 and 1 broadcast to 0.
    return larger(a, b) if at_most(1, a) and at_most(1, b) else UNKNOWN
