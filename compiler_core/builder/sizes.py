"""Symbolic sizes as tensors: `batch * 2` becomes Shape, Gather and Mul, which `specialize` folds away."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import groupby

from ..ir import Dim, Sym, Weight
from ..ir.dims import Quotient
from ..ops.operands import with_size
from .errors import BuildError
from .graph import current
from .staging import int64s, stage, stage_node, stage_weight
from .types import as_dim
from .value import Value


def size_value(size: Dim, beside: Value) -> Value:
    """An int64 scalar, on the device of `beside`."""
    if not isinstance(size, Sym):
        return _constant(size, beside)
    if holder := _holder(size, beside):
        shape = stage_node("Shape", [holder[0]], device=beside.device)[0]
        return stage("Gather", shape, int64s(holder[1]))
    name = min(size.symbols)
    if size != Sym.named(name):
        return reduce(
            lambda a, b: stage("Add", a, b), [_term(*each, beside) for each in reversed(size.terms)]
        )
    if isinstance(name, Quotient):
        dividend, divisor = size_value(name.size, beside), size_value(name.divisor, beside)
        if isinstance(name.size, Sym) and not name.size.is_nonnegative:  # Div rounds towards zero
            dividend = stage("Sub", dividend, stage("Mod", dividend, divisor))
        return stage("Div", dividend, divisor)
    raise BuildError(f"no tensor of the graph has the size {size!r}, so nothing tells what it is")


def sizes_value(sizes: Sequence[Dim], beside: Value) -> Value:
    """An int64 vector."""
    if not sizes:
        return _constant([], beside)
    parts: list[Value] = []
    for is_symbol, run in groupby(sizes, lambda size: isinstance(size, Sym)):
        if is_symbol:
            parts += [stage("Unsqueeze", size_value(size, beside), int64s([0])) for size in run]
        else:
            parts.append(_constant(list(run), beside))
    return parts[0] if len(parts) == 1 else stage("Concat", *parts, axis=0)


def _constant(numbers: Dim | list[Dim], beside: Value) -> Value:
    return stage_weight(Weight.of(int64s(numbers)), beside.device, like=[beside])


def _term(symbols: Sequence[str], factor: int, beside: Value) -> Value:
    factors: list[Dim] = [*map(Sym.named, symbols), *([] if factor == 1 and symbols else [factor])]
    return reduce(lambda a, b: stage("Mul", a, b), [size_value(each, beside) for each in factors])


def _holder(size: Sym, beside: Value) -> tuple[Value, int] | None:
    """A tensor with this size, and the axis. The earliest, so that it keeps no later one from being fused."""
    known = [graph._sizes[size] for graph in current(beside)._lineage() if size in graph._sizes]
    if known and known[0][0].device == beside.device:
        return known[0]
    if size in (beside.desc.shape or ()):
        return beside, beside.shape.index(size)
    return known[0] if known else None


def named_size(x: Value, axis: int, name: str | None) -> Value:
    """x, with a name for a size that depends on values, by which later ops can refer to it.

    A name that is in use is taken as a promise that the two sizes are equal.
    """
    if name is None or isinstance(x.shape[axis], int):
        return x
    size, graph = as_dim(name), x.graph
    named = replace(x, desc=x.desc.with_shape(with_size(x.shape, axis, size)))
    if isinstance(size, Sym):
        graph._sizes.setdefault(size, (named, axis))
    return named


def require_new_size(name: str | None, beside: Value) -> None:
    """For a count that only the elements tell. Under a name in use, it would read as the other size."""
    if not isinstance(name, str | None):
        raise BuildError(f"the name of a size must be a word such as 'found', not {name!r}")
    if name is not None and _holder(Sym.named(name), beside):
        raise BuildError(f"the graph already has a size {name!r}, which this one need not equal; rename it")
