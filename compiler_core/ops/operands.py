"""Reads and checks what ops are given, with errors that say what was expected."""

from collections.abc import Iterable

from ..ir import Array, Dim, DType, Format, Shape, Sym, TensorDesc
from ..ir.dims import format_shape, is_static, shapes_conflict, surely_differ
from ..metadef import InferenceError, Site, one_of
from ..support.limits import MOST_AXES

FLAG = one_of(0, 1)
IMAGE_FORMATS = (Format.NC1HWC0, Format.NHWC)
MATRIX_FORMATS = (Format.FRACTAL_NZ,)


def is_before(site: Site, opset: int) -> bool:
    """Whether the node still has the meaning that its op had before this opset."""
    return site.node.opset is not None and site.node.opset < opset


def image(dtype: DType, shape: Shape) -> TensorDesc:
    """A result whose second axis is known to be the channels."""
    return TensorDesc(dtype, shape, Format.NCHW if len(shape) == 4 else Format.ND)


def resized(x: TensorDesc, shape: Shape) -> TensorDesc:
    """A result whose axes mean what those of `x` do."""
    return TensorDesc(x.dtype, shape, x.format)


def with_size(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def ints(array: Array) -> tuple[int, ...]:
    return tuple(map(int, array.ravel().tolist()))


def known_ints(desc: TensorDesc) -> tuple[int, ...] | None:
    return None if desc.constant is None else ints(desc.constant)


def length_of(desc: TensorDesc, where: str) -> int | None:
    """How many entries a list of sizes or axes has."""
    if desc.rank > 1:
        require_rank(desc, where, 1)
    if desc.is_static and desc.elements > MOST_AXES:
        message = f"{where} has {desc.elements:,} entries, but a tensor has at most {MOST_AXES} axes"
        raise InferenceError(message, where=where, actual=desc.elements)
    return desc.elements if desc.is_static else None


def dtype_of(site: Site, name: str, otherwise: DType | None = None) -> DType:
    """The dtype that an attribute names by its number."""
    if not site[name] and otherwise:
        return otherwise
    try:
        return DType.from_code(site[name])
    except ValueError as error:
        raise InferenceError(str(error), where=name, expected="an element type", actual=site[name]) from None


def axis_of(axis: int, rank: int, where: str = "axis") -> int:
    """The axis counted from the front."""
    if not -rank <= axis < rank:
        expected = f"{-rank} to {rank - 1}" if rank else "no axis"
        message = f"a tensor of rank {rank} has no axis {axis}"
        raise InferenceError(message, where=where, expected=expected, actual=axis)
    return axis % rank


def axes_of(axes: Iterable[int], rank: int, where: str = "axes") -> tuple[int, ...]:
    found = tuple(axis_of(axis, rank, where) for axis in axes)
    if len(set(found)) < len(found):
        raise InferenceError(
            f"{where} names an axis twice", where=where, expected="distinct axes", actual=found
        )
    return found


def require_rank(desc: TensorDesc, where: str, *ranks: int) -> None:
    if desc.rank not in ranks:
        raise _wrong_rank(desc, where, " or ".join(map(str, ranks)))


def require_rank_from(desc: TensorDesc, where: str, least: int) -> None:
    if desc.rank < least:
        raise _wrong_rank(desc, where, f"at least {least}")


def _wrong_rank(desc: TensorDesc, where: str, expected: str) -> InferenceError:
    message = f"{where} has rank {desc.rank} but must have rank {expected}"
    return InferenceError(message, where=where, expected=f"rank {expected}", actual=format_shape(desc.shape))


def require_count(actual: int, expected: int, where: str, per: str) -> None:
    if actual != expected:
        message = f"{where} has length {actual} but must have length {expected}"
        raise InferenceError(message, where=where, expected=expected, actual=actual, hint=f"It takes {per}.")


def require_shape(desc: TensorDesc | None, where: str, shape: Shape, hint: str = "") -> None:
    if desc and shapes_conflict(desc.shape, shape):
        expected, actual = format_shape(shape), format_shape(desc.shape)
        message = f"{where} is {actual} but must be {expected}"
        raise InferenceError(message, where=where, expected=expected, actual=actual, hint=hint)


def require_scalar(desc: TensorDesc | None, where: str) -> None:
    """Exporters write a scalar with rank 0 or 1, and runtimes take both."""
    if desc and is_static(desc.shape) and desc.elements != 1:
        actual = format_shape(desc.shape)
        raise InferenceError(
            f"{where} is {actual} but must be a scalar", where=where, expected="scalar", actual=actual
        )


def require_broadcasts_to(desc: TensorDesc | None, where: str, shape: Shape) -> None:
    """For an operand that may be stretched to a shape, but may not stretch it."""
    if desc is None:
        return
    pairs = zip(reversed(desc.dims), reversed(shape), strict=False)
    if desc.rank > len(shape) or any(own != 1 and surely_differ(own, size) for own, size in pairs):
        expected, actual = format_shape(shape), format_shape(desc.shape)
        message = f"{where} is {actual}, which cannot be broadcast to {expected}"
        raise InferenceError(message, where=where, expected=expected, actual=actual)


def same_size(expected: Dim, actual: Dim, where: str, what: str, hint: str = "") -> Dim:
    """Of two sizes that must be equal, the one that says more."""
    if surely_differ(expected, actual):
        message = f"{what} is {actual} in {where} but must be {expected}"
        raise InferenceError(message, where=where, expected=expected, actual=actual, hint=hint)
    says_less = isinstance(expected, Sym) and (
        isinstance(actual, int) or (expected.is_anonymous and not actual.is_anonymous)
    )
    return actual if says_less else expected


def divided(size: Dim, divisor: Dim, where: str, what: str) -> Dim:
    """`size / divisor`, where a remainder is an error."""
    if divisor == 0 or (isinstance(size, int) and isinstance(divisor, int) and size % divisor):
        message = f"{what} is {size}, which is not a multiple of {divisor}"
        raise InferenceError(message, where=where, expected=f"a multiple of {divisor}", actual=size)
    return size // divisor
