"""Ops that move values between devices. Most take and give a list, with one value for each device."""

from collections.abc import Callable, Iterable, Sequence
from functools import update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar

from compiler_core.builder.errors import BuildError
from compiler_core.builder.staging import common_device, stage_node, tensor
from compiler_core.builder.types import as_device, as_int
from compiler_core.builder.value import Value
from compiler_core.ir.devices import FROM, TO

P = ParamSpec("P")
R = TypeVar("R")


class _Summing(Generic[P, R]):
    """A function that also answers to `.sum`, which is how max.graph names its reductions."""

    def __init__(self, function: Callable[P, R]) -> None:
        self.sum = function
        update_wrapper(self, function)

    def __call__(self, *arguments: P.args, **keywords: P.kwargs) -> R:
        return self.sum(*arguments, **keywords)


def transfer_to(x: Value, device: int) -> Value:
    """The value on another device. If it is there already, nothing is moved."""
    if tensor(x, "transfer_to").device == as_device(device):
        return x
    return _from_one("Transfer", "transfer_to", [x], [device])[0]


def distributed_broadcast(input: Value, devices: Iterable[int]) -> list[Value]:
    """A copy of the value on each of the devices."""
    return _from_one("DistributedBroadcast", "distributed_broadcast", [input], devices)


def distributed_scatter(input_chunks: Sequence[Value], devices: Iterable[int]) -> list[Value]:
    """Chunks that are on one device, each on a device of its own.

    With a multiple of as many devices, each chunk goes to a group of neighbours in `devices`.
    """
    return _from_one("DistributedScatter", "distributed_scatter", input_chunks, devices)


def shard_and_stack(inputs: Sequence[Value], devices: Iterable[int], axis: int = 0) -> list[Value]:
    """Cuts each input along `axis` into one shard a device. Each device gets its shards, stacked."""
    return _from_one("ShardAndStack", "shard_and_stack", inputs, devices, axis=as_int(axis, "an axis"))


@_Summing
def allreduce(inputs: Sequence[Value]) -> list[Value]:
    """The sum of the values, on each of their devices."""
    return exchange("AllReduce", "allreduce", [inputs], 1)[0]


@_Summing
def bundled_allreduce(inputs: Sequence[Sequence[Value]] | Sequence[Value]) -> list[Any]:
    """Several sums in one exchange, which pays the links' latency once.

    Each device gives a list of values, or a single one, and gets its sums in the same form.
    """
    bundles = [list(each) for each in inputs if isinstance(each, list | tuple)] if _is_list(inputs) else []
    if not bundles:
        return exchange("AllReduce", "bundled_allreduce", [inputs], 1)[0]
    if len(bundles) != len(inputs) or len(set(map(len, bundles))) > 1 or not bundles[0]:
        raise BuildError("bundled_allreduce needs a list of equally many values from each device")
    sums = exchange("AllReduce", "bundled_allreduce", list(zip(*bundles, strict=True)), len(bundles[0]))
    return [list(own) for own in zip(*sums, strict=True)]


def allgather(inputs: Sequence[Value], axis: int = 0) -> list[Value]:
    """The values joined along `axis`, on each of their devices."""
    return exchange("AllGather", "allgather", [inputs], 1, axis=as_int(axis, "an axis"))[0]


@_Summing
def reducescatter(inputs: Sequence[Value], axis: int = -1) -> list[Value]:
    """The sum of the values, cut along `axis` into one shard for each of their devices."""
    return exchange("ReduceScatter", "reducescatter", [inputs], 1, axis=as_int(axis, "an axis"))[0]


def ep_dispatch(
    tokens: Sequence[Value], expert_ids: Sequence[Value], num_experts: int, capacity: int | None = None
) -> tuple[list[Value], list[Value], list[Value]]:
    """Sends tokens [T, H] to the devices of the experts [T, K] that they chose.

    Gives each device's rows [its experts, capacity, H], how many of each expert's are in use, and the slots
    that `ep_combine` needs. Tokens beyond `capacity` are dropped; without one there is room for all.
    """
    attrs = {
        "experts": as_int(num_experts, "num_experts", 1),
        "capacity": None if capacity is None else as_int(capacity, "capacity", 1),
    }
    rows, counts, slots = exchange("ExpertDispatch", "ep_dispatch", [tokens, expert_ids], 3, **attrs)
    return rows, counts, slots


def ep_combine(rows: Sequence[Value], slots: Sequence[Value], weights: Sequence[Value]) -> list[Value]:
    """Brings the experts' rows back to their tokens' devices, and sums them with the weights [T, K]."""
    return exchange("ExpertCombine", "ep_combine", [rows, slots, weights], 1)[0]


def exchange(op: str, name: str, groups: Sequence[Any], outputs: int, **attrs: Any) -> list[list[Value]]:
    """Stages an op among the devices of the first group. Gives `outputs` groups of results."""
    lists = [listed(group, name) for group in groups]
    devices = [each.device for each in lists[0]]
    for group in lists[1:]:
        if (others := [each.device for each in group]) != devices:
            raise BuildError(f"one list given to {name} is on the devices {devices}, and another on {others}")
    attrs |= {FROM: devices, TO: devices}
    inputs, count = [each for group in lists for each in group], len(devices)
    results = stage_node(
        op, inputs, attrs, outputs * count, device=devices[0], result_devices=devices * outputs
    )
    return [results[start : start + count] for start in range(0, len(results), count)]


def listed(values: Any, name: str) -> list[Value]:
    if not _is_list(values) or not values:
        raise BuildError(f"{name} needs a list of one value or more, not {values!r}")
    return [tensor(each, name) for each in values]


def _is_list(values: object) -> bool:
    return isinstance(values, list | tuple)


def _from_one(
    op: str, name: str, inputs: Sequence[Value], devices: Iterable[int], **attrs: Any
) -> list[Value]:
    if not isinstance(devices, Iterable):
        raise BuildError(f"{name} needs a list of devices, such as range(4), not {devices!r}")
    source, targets = common_device(name, listed(inputs, name)), list(map(as_device, devices))
    if not targets:
        raise BuildError(f"{name} needs one device or more, such as range(4)")
    attrs |= {FROM: [source], TO: targets}
    return stage_node(op, inputs, attrs, len(targets), device=source, result_devices=targets)
