"""Buffers: memory that a graph may write to, and that keeps its contents from one run to the next.

An edge carries only a buffer's handle. The interpreter holds the contents, and gives an op an array to
read or to change. Effect edges (`Node.after`) keep these ops in the order in which they were written.
"""

import re
from collections.abc import Sequence

from ..ir import UNKNOWN, Array, Dim, DType, Shape, TensorDesc
from ..ir.calls import current_prefix
from ..ir.dims import format_shape, shapes_conflict
from ..ir.handles import buffer_of, is_buffer
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait
from ..support.errors import PasslensError


class Buffer(Op):
    """Names a block of the device's memory. It holds zeros until something is stored in it."""

    family = Family.BOUNDARY
    traits = Trait.RAW
    inputs = ()
    attributes = {"name": Attribute(str, required=True), "desc": Attribute(TensorDesc, required=True)}

    def infer(self, site: Site) -> TensorDesc:
        if not site["desc"].is_static:
            message = f"a buffer outlives a run, so its sizes must be numbers, not {site['desc']}"
            raise InferenceError(message, where="desc", actual=site["desc"])
        return buffer_of(site["desc"])

    def evaluate(self, site: Site) -> str:
        """A buffer that a subgraph creates is another for each prefix."""
        return f"{current_prefix() or ''}{site['name']}"


class _BufferOp(Op):
    family = Family.INDEXING
    traits = Trait.EFFECTS

    def check_buffer(self, site: Site) -> None:
        buffer = site.inputs[0]
        if buffer is None or not is_buffer(buffer):
            raise InferenceError(f"it must be given a buffer, not {buffer}", where="buffer", actual=buffer)


class BufferLoad(_BufferOp):
    """A copy of what a buffer holds now. A later store does not change it."""

    inputs = (Port("buffer"),)

    def infer(self, site: Site, buffer: TensorDesc) -> TensorDesc:
        self.check_buffer(site)
        return buffer

    def evaluate(self, site: Site, buffer: Array) -> Array:
        return buffer.copy()


class BufferStore(_BufferOp):
    """Replaces what a buffer holds."""

    inputs = (Port("buffer"), Port("X"))
    outputs = ()

    def infer(self, site: Site, buffer: TensorDesc, x: TensorDesc) -> list[TensorDesc]:
        self.check_buffer(site)
        if shapes_conflict(buffer.shape, x.shape):
            raise InferenceError(
                f"a buffer of {buffer} cannot take {x}", where="X", expected=buffer, actual=x
            )
        return []

    def evaluate(self, site: Site, buffer: Array, x: Array) -> tuple[()]:
        if x.shape != buffer.shape:
            shapes = f"{format_shape(x.shape)} in a buffer of {format_shape(buffer.shape)}"
            raise PasslensError(f"{site.node.name} cannot store {shapes}")
        buffer[...] = x
        return ()


class BufferStoreSlice(_BufferOp):
    """Replaces a part of a buffer: `buffer[index] = X`, as in NumPy, but X must have the part's very shape.

    `index` has an entry for each axis, such as "3", "2:8:2" or ":". Each "?" takes the next of the `bounds`.
    """

    inputs = (Port("buffer"), Port("X"), Port("bounds", "I", optional=True, variadic=True, mixed=True))
    outputs = ()
    attributes = {"index": Attribute(str, required=True, is_list=True)}
    types = {"I": frozenset(dtype for dtype in DType if dtype.is_integer)}

    def infer(self, site: Site, buffer: TensorDesc, x: TensorDesc, *bounds: TensorDesc) -> list[TensorDesc]:
        self.check_buffer(site)
        entries: tuple[str, ...] = site["index"]
        if len(entries) != buffer.rank or "".join(entries).count("?") != len(bounds):
            raise InferenceError("it needs an entry for each axis, and a bound for each ?", where="index")
        if any(bound.rank for bound in bounds):
            raise InferenceError("each bound must be a scalar", where="bounds")
        known = [None if each.constant is None else int(each.constant) for each in bounds]
        part = shape_of_part(buffer.sizes, entries, known)
        if shapes_conflict(part, x.shape):
            raise InferenceError(_does_not_fit(entries, part, x.dims), where="X", actual=x)
        return []

    def evaluate(self, site: Site, buffer: Array, x: Array, *bounds: Array) -> tuple[()]:
        entries = _filled(site["index"], [int(each) for each in bounds])
        try:
            part = shape_of_part(buffer.shape, entries, [])
        except InferenceError as error:
            raise PasslensError(f"{site.node.name}: {error}") from None
        if part != x.shape:  # NumPy would broadcast one row into none, and so drop it silently
            raise PasslensError(f"{site.node.name}: {_does_not_fit(entries, part, x.shape)}")
        buffer[tuple(map(_parsed, entries))] = x
        return ()


def _filled(entries: Sequence[str], bounds: Sequence[int | None]) -> list[str]:
    """The entries with those bounds that are known."""
    texts = iter("?" if bound is None else str(bound) for bound in bounds)
    return [re.sub(r"\?", lambda _: next(texts, "?"), entry) for entry in entries]


def _parsed(entry: str) -> int | slice:
    return slice(*(int(each) if each else None for each in entry.split(":"))) if ":" in entry else int(entry)


def shape_of_part(sizes: Sequence[int], entries: Sequence[str], bounds: Sequence[int | None]) -> Shape:
    shape: list[Dim] = []
    for axis, (size, entry) in enumerate(zip(sizes, _filled(entries, bounds), strict=True)):
        if "?" in entry:
            shape += [UNKNOWN] * (":" in entry)
        elif isinstance(index := _parsed(entry), slice):
            shape.append(len(range(size)[index]))
        elif not -size <= index < size:
            raise InferenceError(f"the index {index} is outside axis {axis}, of size {size}", where="index")
    return tuple(shape)


def _does_not_fit(entries: Sequence[str], part: Shape, given: Shape) -> str:
    index = ", ".join(entries)
    return f"the buffer's part [{index}] is {format_shape(part)}, and cannot take {format_shape(given)}"
