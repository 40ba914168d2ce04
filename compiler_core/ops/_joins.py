"""What is known of a tensor that may come from one place or another."""

from collections.abc import Iterable
from dataclasses import replace

from ..ir import UNKNOWN, Sym, TensorDesc
from ..metadef import InferenceError


def join(a: TensorDesc, b: TensorDesc, what: str) -> TensorDesc:
    """The descriptor that holds for both. A tensor or sequence may stand where an optional one does."""
    if a.dtype is not b.dtype or present(a).container != present(b).container:
        raise InferenceError(f"{what} is now {a} and now {b}, but must keep its type", expected=a, actual=b)
    container = max(a.container, b.container, key=len)
    if a.shape is None or b.shape is None or len(a.shape) != len(b.shape):
        return TensorDesc(a.dtype, None, container=container)
    shape = tuple(x if x == y else UNKNOWN for x, y in zip(a.shape, b.shape, strict=True))
    return with_sizes(replace(a, container=container), shape)


def with_sizes(desc: TensorDesc, shape: tuple[int | Sym, ...] | None) -> TensorDesc:
    """A plain tensor with another shape, and no known value."""
    origin = desc.lowered_from and replace(desc.lowered_from, shape=shape)
    return TensorDesc(desc.dtype, shape, lowered_from=origin, container=desc.container)


def present(desc: TensorDesc) -> TensorDesc:
    """What an optional holds."""
    return replace(desc, container=desc.container[1:]) if desc.container[:1] == ("optional",) else desc


def seen_from_outside(desc: TensorDesc, outside: Iterable[TensorDesc | None] = ()) -> TensorDesc:
    """Forgets the sizes that may differ between trips of a loop, or between elements of a sequence."""
    tensors = [each for each in outside if each and not each.container]
    sizes = [size for each in tensors for size in (*(each.shape or ()), *(each.integers or ()))]
    known = {symbol for size in sizes if isinstance(size, Sym) for symbol in size.symbols}

    def varies(size: int | Sym) -> bool:
        return isinstance(size, Sym) and any("?" in symbol for symbol in size.symbols - known)

    return with_sizes(desc, desc.shape and tuple(UNKNOWN if varies(size) else size for size in desc.shape))
