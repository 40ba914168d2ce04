"""Collectives: ops that move tensors between devices.

Their operands come in groups, of one tensor for each device. `from_devices` says where the inputs of a
group are, and `to_devices` where the outputs go.
"""

from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from ..ir import Array, Dim, DType, TensorDesc
from ..ir.devices import FROM, MOST_DEVICES, TO
from ..ir.dtypes import FLOATS
from ..metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait
from ..metadef.schema import AttributeRange
from .operands import axis_of, divided, require_count, require_shape, with_size

T = TypeVar("T")

_DEVICE = AttributeRange(f"from 0 to {MOST_DEVICES - 1}", lambda device: 0 <= device < MOST_DEVICES)
DEVICES = dict.fromkeys((FROM, TO), Attribute(int, is_list=True, required=True, range=_DEVICE))
SUMMABLE = FLOATS | {dtype for dtype in DType if dtype.is_integer and dtype.bits >= 8}


def groups(site: Site, operands: Sequence[T]) -> list[Sequence[T]]:
    size = len(site[FROM])
    return [operands[start : start + size] for start in range(0, len(operands), size)]


def require_alike(descs: Sequence[TensorDesc], what: str, but_for_axis: int | None = None) -> None:
    first = descs[0]
    for index, desc in enumerate(descs):
        where = f"{what} {index}"
        if desc.dtype is not first.dtype:
            message = f"{where} is {desc.dtype}, but {what} 0 is {first.dtype}"
            raise InferenceError(message, where=where, expected=first.dtype, actual=desc.dtype)
        shape = first.dims
        if but_for_axis is not None and desc.rank == first.rank:
            shape = with_size(shape, but_for_axis, desc.dims[but_for_axis])
        require_shape(desc, where, shape)


def gathered(site: Site, shards: Sequence[TensorDesc]) -> TensorDesc:
    axis = axis_of(site["axis"], shards[0].rank)
    require_alike(shards, "shard", but_for_axis=axis)
    size: Dim = sum(each.dims[axis] for each in shards)
    return TensorDesc(shards[0].dtype, with_size(shards[0].dims, axis, size))


def scattered(site: Site, addends: Sequence[TensorDesc]) -> list[TensorDesc]:
    """Where the size does not divide, the first devices get one more."""
    x, count = addends[0], len(addends)
    axis = axis_of(site["axis"], x.rank)
    require_alike(addends, "addend")
    sizes = [(x.dims[axis] + (count - 1 - rank)) // count for rank in range(count)]
    return [TensorDesc(x.dtype, with_size(x.dims, axis, size)) for size in sizes]


def total(addends: Sequence[Array]) -> Array:
    """In the order of the devices, so that each gets the same bits."""
    return np.asarray(sum(addends[1:], addends[0]))


class _Collective(Op):
    family = Family.COMMUNICATION
    inputs = (Port("X", variadic=True),)
    outputs = (Port("Y", variadic=True),)
    attributes = DEVICES
    has_one_source: ClassVar[bool] = False  # otherwise each device both sends and receives
    input_groups: ClassVar[int | None] = 1  # None: any number

    def infer(self, site: Site, *inputs: TensorDesc) -> Sequence[TensorDesc]:
        self._check_devices(site)
        count = len(site[FROM])
        wanted = self.input_groups or max(1, len(inputs) // count)
        require_count(len(inputs), wanted * count, "X", f"tensor of each of {count} devices")
        return self.results(site, *groups(site, inputs))

    def results(self, site: Site, /, *inputs: Any, **unused: Any) -> Sequence[TensorDesc]:
        """The outputs' descriptors, from the groups of inputs."""
        raise NotImplementedError

    def _check_devices(self, site: Site) -> None:
        sources, targets = site[FROM], site[TO]
        if not targets or len(set(targets)) < len(targets):
            message = f"it needs one device or more, each of them once, but has the devices {list(targets)}"
            hint = "Give one tensor for each device; `transfer_to` moves a tensor to another."
            raise InferenceError(message, where=TO, actual=list(targets), hint=hint)
        if (len(sources) != 1) if self.has_one_source else (sources != targets):
            expected = "one device" if self.has_one_source else f"the same as {TO}"
            raise InferenceError(f"{FROM} must be {expected}", where=FROM, expected=expected, actual=sources)


class DistributedBroadcast(_Collective):
    """Gives each device a copy of a tensor."""

    traits = Trait.MOVES_DATA
    has_one_source = True

    def results(self, site: Site, x: Sequence[TensorDesc]) -> list[TensorDesc]:
        return [x[0]] * len(site[TO])

    def evaluate(self, site: Site, x: Array) -> tuple[Array, ...]:
        return (x,) * len(site[TO])


class Transfer(DistributedBroadcast):
    """Copies a tensor to another device."""

    def results(self, site: Site, x: Sequence[TensorDesc]) -> list[TensorDesc]:
        require_count(len(site[TO]), 1, TO, "result")
        return [x[0]]


class DistributedScatter(_Collective):
    """Hands out chunks from one device. With more devices than chunks, neighbours get the same one."""

    traits = Trait.MOVES_DATA
    has_one_source, input_groups = True, None

    def results(self, site: Site, *chunks: Sequence[TensorDesc]) -> list[TensorDesc]:
        divided(len(site[TO]), len(chunks), TO, "the number of devices")
        return [chunk for [chunk] in chunks for _ in range(len(site[TO]) // len(chunks))]

    def evaluate(self, site: Site, *chunks: Array) -> tuple[Array, ...]:
        return tuple(chunk for chunk in chunks for _ in range(len(site[TO]) // len(chunks)))


class ShardAndStack(_Collective):
    """Cuts each input into a shard for each device. A device gets its shards stacked on a new first axis."""

    traits = Trait.MOVES_DATA
    attributes = {**DEVICES, "axis": Attribute(int, 0)}
    has_one_source, input_groups = True, None

    def results(self, site: Site, *inputs: Sequence[TensorDesc]) -> list[TensorDesc]:
        require_alike([each for [each] in inputs], "input")
        x, count = inputs[0][0], len(site[TO])
        axis = axis_of(site["axis"], x.rank)
        shard = with_size(x.dims, axis, divided(x.dims[axis], count, "X", f"axis {axis}"))
        return [TensorDesc(x.dtype, (len(inputs), *shard))] * count

    def evaluate(self, site: Site, *inputs: Array) -> tuple[Array, ...]:
        return tuple(np.split(np.stack(inputs), len(site[TO]), axis_of(site["axis"], inputs[0].ndim) + 1))


class AllReduce(_Collective):
    """Gives each device the sum of all devices' tensors. A bundle of several sums shares one exchange."""

    types = {"T": SUMMABLE}
    input_groups = None

    def results(self, site: Site, *bundle: Sequence[TensorDesc]) -> list[TensorDesc]:
        for addends in bundle:
            require_alike(addends, "addend")
        return [addends[0] for addends in bundle for _ in addends]

    def evaluate(self, site: Site, *inputs: Array) -> tuple[Array, ...]:
        return tuple(each for addends in groups(site, inputs) for each in [total(addends)] * len(addends))


class AllGather(_Collective):
    """Gives each device all devices' shards, joined along an axis."""

    traits = Trait.MOVES_DATA
    attributes = {**DEVICES, "axis": Attribute(int, 0)}

    def results(self, site: Site, shards: Sequence[TensorDesc]) -> list[TensorDesc]:
        return [gathered(site, shards)] * len(shards)

    def evaluate(self, site: Site, *shards: Array) -> tuple[Array, ...]:
        return (np.concatenate(shards, site["axis"]),) * len(shards)


class ReduceScatter(_Collective):
    """Sums all devices' tensors, and gives each device its shard of the sum along an axis."""

    types = {"T": SUMMABLE}
    attributes = {**DEVICES, "axis": Attribute(int, -1)}

    def results(self, site: Site, addends: Sequence[TensorDesc]) -> list[TensorDesc]:
        return scattered(site, addends)

    def evaluate(self, site: Site, *addends: Array) -> tuple[Array, ...]:
        return tuple(np.array_split(total(addends), len(addends), site["axis"]))
