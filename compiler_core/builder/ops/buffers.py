"""Buffers: tensors that a graph may change, and that keep their contents between runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from compiler_core.builder.errors import BuildError
from compiler_core.builder.graph import current
from compiler_core.builder.promotion import ValueLike, weak
from compiler_core.builder.sizes import size_value
from compiler_core.builder.staging import stage, stage_node, tensor
from compiler_core.builder.types import TensorType, as_device, as_int, is_whole
from compiler_core.builder.value import Value
from compiler_core.ir import Sym, TensorDesc
from compiler_core.ir.dims import is_static
from compiler_core.ir.handles import BUFFER, IN_PLACE, buffer_of, is_buffer
from compiler_core.metadef import InferenceError, Op
from compiler_core.ops.buffers import shape_of_part

from .custom import op_name
from .shapes import broadcast_to


class BufferType(TensorType):
    """The dtype, shape and device of a buffer. Its sizes are numbers, as it outlives a run."""

    @property
    def desc(self) -> TensorDesc:
        return buffer_of(super().desc)


@dataclass(frozen=True, eq=False, repr=False)
class BufferValue(Value):
    """A buffer. `buffer[index]` loads it, and `buffer[index] = x` stores into it."""

    @property
    def type(self) -> BufferType:
        return BufferType(self.dtype, self.shape, self.device)

    def __getitem__(self, index: Any) -> Value:
        return buffer_load(self)[index]

    def __setitem__(self, index: Any, source: ValueLike) -> None:
        buffer_store_slice(self, source, index if isinstance(index, tuple) else [index])


def buffer_create(type: BufferType, *, name: str | None = None) -> BufferValue:
    """A buffer that holds zeros at first. In a subgraph, each prefix has one of its own."""
    if not isinstance(type, TensorType):
        raise BuildError(f"buffer_create needs a BufferType(dtype, shape), not {type!r}")
    if any(isinstance(size, Sym) for size in type.shape):
        raise BuildError(f"a buffer outlives a run, so its sizes must be numbers, not those of {type}")
    if name is not None and not (isinstance(name, str) and name):
        raise BuildError(f"a buffer's name is a string, not {name!r}")
    graph, contents = current(), TensorDesc(type.dtype, type.shape)
    wish = name and "/".join([*graph._shared.region.scope, name])
    node = graph._add(BUFFER, wish, (), {}, [buffer_of(contents)], type.device)
    graph._nodes[node.id] = node.with_attrs(name=node.name, desc=contents)
    value = graph._value(node)
    assert isinstance(value, BufferValue)
    return value


def buffer_load(x: BufferValue) -> Value:
    """What the buffer holds at this point. Later stores do not change the result."""
    return stage("BufferLoad", _buffer(x, "buffer_load"))


def buffer_store(destination: BufferValue, source: ValueLike) -> None:
    """Replaces the buffer's contents with a tensor of its dtype and shape, or fills it with a number."""
    stored = _stored(source, _buffer(destination, "buffer_store"), [":"] * destination.rank)
    stage_node("BufferStore", [destination, stored], outputs=0)


def buffer_store_slice(destination: BufferValue, source: ValueLike, indices: Sequence[Any]) -> None:
    """`destination[indices] = source`. An index, or a slice's start or stop, may be a scalar of the graph."""
    rank = _buffer(destination, "buffer_store_slice").rank
    indices = list(indices) if isinstance(indices, list | tuple) else [indices]
    dots = [place for place, index in enumerate(indices) if index is Ellipsis]
    if len(dots) > 1 or len(indices) - len(dots) > rank:
        raise BuildError(f"a buffer of rank {rank} takes at most {rank} indices, and one `...`")
    at = dots[0] if dots else len(indices)
    indices[at : at + 1] = [slice(None)] * (rank - len(indices) + len(dots))
    bounds: list[Value] = []

    def text(bound: Any) -> str:
        if is_whole(bound):
            return str(bound)
        if not isinstance(bound, Value | Sym):
            raise BuildError(f"a buffer is indexed by whole numbers, scalars and slices, not by {bound!r}")
        bounds.append(bound if isinstance(bound, Value) else size_value(bound, destination))
        return "?"

    def entry(index: Any) -> str:
        if not isinstance(index, slice):
            return text(index)
        ends = ":".join("" if each is None else text(each) for each in (index.start, index.stop))
        if index.step is not None and not as_int(index.step, "a slice's step"):
            raise BuildError("a slice's step cannot be zero")
        return ends if index.step is None else f"{ends}:{index.step}"

    entries = [entry(index) for index in indices]
    operands = [destination, _stored(source, destination, entries), *bounds]
    stage_node("BufferStoreSlice", operands, {"index": entries}, outputs=0)


def inplace_custom(
    name: str | type[Op],
    device: int | None,
    values: Sequence[Value],
    out_types: Sequence[TensorType] | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> list[Value]:
    """A plug-in's op that may change the buffers among `values`: its `evaluate` gets them as arrays."""
    name = op_name(name)
    if not isinstance(values, list | tuple) or not any(is_buffer(tensor(each, name).desc) for each in values):
        raise BuildError(
            f"inplace_custom needs a list of values with a buffer in it; else use custom for {name}"
        )
    if device is not None and any(each.device != as_device(device) for each in values):
        raise BuildError(f"{name} is to run on device {device}, but not all its operands are there")
    if not all(type(each) is TensorType for each in out_types or ()):
        raise BuildError(f"out_types holds TensorTypes, not {out_types!r}")
    declared = [each.desc for each in out_types or ()]
    return stage_node(name, values, {**(parameters or {}), IN_PLACE: 1}, len(declared), declared=declared)


def _buffer(operand: object, op: str) -> BufferValue:
    if not isinstance(operand, BufferValue):
        raise BuildError(f"{op} needs a buffer, not {operand!r}; make one with ops.buffer_create")
    return operand


def _stored(source: ValueLike, buffer: BufferValue, entries: Sequence[str]) -> Value:
    if isinstance(source, BufferValue):
        raise BuildError("a buffer cannot be stored in another; load it first, with ops.buffer_load")
    if isinstance(source, Value):
        return source
    value = weak(source, buffer.dtype, buffer)
    with suppress(InferenceError):  # the store reports an index that is out of range
        part = shape_of_part(buffer.desc.sizes, entries, [])
        if not value.rank and is_static(part):
            return broadcast_to(value, part)
    return value
