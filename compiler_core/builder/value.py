"""A tensor in a graph that is being built. Its operators and methods are short for functions in `ops`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from ..ir import DType, Ref, Shape, TensorDesc
from .errors import BuildError
from .types import DTypeLike, ShapeLike, TensorType

if TYPE_CHECKING:
    from .graph import Graph

# The functions behind the methods, by name. They import this module, so the package fills it in afterwards.
OPS: dict[str, Callable[..., Value]] = {}


def _operator(name: str, reflected: bool = False) -> Callable[[Value, Any], Value]:
    def method(self: Value, other: Any) -> Value:
        return OPS[name](other, self) if reflected else OPS[name](self, other)

    return method


@dataclass(frozen=True, eq=False, repr=False)
class Value:
    """The result of an op. It has a dtype, a shape and a device, but no elements until the graph runs."""

    graph: Graph
    ref: Ref
    desc: TensorDesc
    device: int

    __array_ufunc__ = None  # so that NumPy leaves `array + value` to us

    @property
    def dtype(self) -> DType:
        return self.desc.dtype

    @property
    def shape(self) -> Shape:
        """Numbers and symbols. Both can be calculated with, and given to `reshape` and the like."""
        if self.desc.shape is None:
            raise BuildError(f"the rank of {self!r} is not known until the graph runs")
        return self.desc.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> TensorType:
        return TensorType(self.dtype, self.shape, self.device)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", True)
    __matmul__, __rmatmul__ = _operator("matmul"), _operator("matmul", True)
    __and__, __rand__ = _operator("logical_and"), _operator("logical_and", True)
    __or__, __ror__ = _operator("logical_or"), _operator("logical_or", True)
    __xor__, __rxor__ = _operator("logical_xor"), _operator("logical_xor", True)
    __lt__, __le__ = _operator("less"), _operator("less_equal")
    __gt__, __ge__ = _operator("greater"), _operator("greater_equal")
    __eq__, __ne__ = _operator("equal"), _operator("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Value:
        return OPS["negate"](self)

    def __abs__(self) -> Value:
        return OPS["abs"](self)

    def __invert__(self) -> Value:
        return OPS["logical_not"](self)

    def __bool__(self) -> NoReturn:
        raise BuildError(
            "a value has no elements until the graph runs, so Python cannot branch on it; "
            "use ops.cond or ops.where, and & | ~ for and, or, not"
        )

    def __float__(self) -> NoReturn:
        raise BuildError(
            "a value has no elements until the graph runs, so it is no Python number; use ops.cast"
        )

    __int__ = __index__ = __float__

    def cast(self, dtype: DTypeLike) -> Value:
        return OPS["cast"](self, dtype)

    def __getitem__(self, index: Any) -> Value:
        return OPS["slice_tensor"](self, index if isinstance(index, tuple) else [index])

    def __setitem__(self, index: Any, source: Any) -> None:
        raise BuildError(
            "a value cannot be changed; make a new one with ops.scatter or ops.where, or use a buffer"
        )

    def __iter__(self) -> Iterator[Value]:
        if not self.shape or not isinstance(self.shape[0], int):
            raise BuildError(f"Python cannot loop over {self!r}, as its first size is not a number")
        return (self[index] for index in range(self.shape[0]))

    def __array__(self, *args: object, **keywords: object) -> NoReturn:
        raise BuildError(
            "a value has no elements until the graph runs, so NumPy cannot take it; use passlens.ops"
        )

    @property
    def T(self) -> Value:
        """With the last two axes swapped."""
        return self.transpose(-1, -2)

    def reshape(self, *shape: Any) -> Value:
        """Takes a list of sizes, or the sizes themselves."""
        return OPS["reshape"](self, _gathered(shape))

    def flatten(self, start_dim: int = 0, end_dim: int = -1) -> Value:
        return OPS["flatten"](self, start_dim, end_dim)

    def squeeze(self, axis: int) -> Value:
        return OPS["squeeze"](self, axis)

    def unsqueeze(self, axis: int) -> Value:
        return OPS["unsqueeze"](self, axis)

    def transpose(self, dim_1: int, dim_2: int) -> Value:
        return OPS["transpose"](self, dim_1, dim_2)

    def permute(self, *dims: Any) -> Value:
        return OPS["permute"](self, _gathered(dims))

    def broadcast_to(self, shape: ShapeLike) -> Value:
        return OPS["broadcast_to"](self, shape)

    def sum(self, axis: int | Sequence[int] = -1) -> Value:
        return OPS["sum"](self, axis)

    def mean(self, axis: int | Sequence[int] = -1) -> Value:
        return OPS["mean"](self, axis)

    def min(self, axis: int | Sequence[int] = -1) -> Value:
        return OPS["min"](self, axis=axis)

    def max(self, axis: int | Sequence[int] = -1) -> Value:
        return OPS["max"](self, axis=axis)

    def argmax(self, axis: int = -1) -> Value:
        return OPS["argmax"](self, axis)

    def to(self, device: int) -> Value:
        return OPS["transfer_to"](self, device)

    def __repr__(self) -> str:
        return f"<Value {self.desc}{f' on device {self.device}' if self.device else ''}>"


def _gathered(arguments: tuple[Any, ...]) -> Any:
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], list | tuple) else arguments
