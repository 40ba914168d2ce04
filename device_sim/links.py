"""What a collective costs.

Each device has one link to a switch, and can send and receive on it at once. A collective is one round of
messages or two. A round takes the link's latency, plus the time of the busiest direction of any link.

    AllReduce = ReduceScatter (each device collects its shard of the sum) + AllGather (and hands it round)
"""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from compiler_core.ir import Node, TensorDesc
from compiler_core.ir.devices import FROM, TO, output_device

from .device import Device
from .kernels.microscaling import quantize_cycles
from .kernels.rows import RmsNorm, fold_cycles
from .kernels.streaming import vector_cycles

COLLECTIVE = "collective"  # what stands in place of a kernel's name

Descs = Sequence[TensorDesc]


class LinkMessage(NamedTuple):
    source: int
    target: int
    nbytes: float


Rounds = list[list[LinkMessage]]


@dataclass(frozen=True)
class Exchange:
    """The work of one collective."""

    busiest: tuple[int, ...]  # for each round, the most bytes that pass one link in one direction
    moved: Mapping[int, float]  # by device, the bytes that it sends and receives
    link_us: float
    vector_us: float  # for a fused norm, on each device's vector cores once the rows are there
    note: str = ""


def exchange_of(node: Node, inputs: Descs, device: Device) -> Exchange:
    outputs = [desc for desc in node.outputs or () if desc]
    busiest, moved = [], Counter[int]()
    for messages in ROUNDS[node.op](node, inputs, outputs):
        sent, received = Counter[int](), Counter[int]()
        for source, target, nbytes in messages:
            if source != target:
                sent[source] += round(nbytes)
                received[target] += round(nbytes)
        if sent.total():
            busiest.append(max(*sent.values(), *received.values()))
        moved += sent + received
    link_us = sum(map(device.link.time_us, busiest))
    note = "Tokens are taken to choose all experts equally often." if node.op.startswith("Expert") else ""
    vector_us = _norm_us(node, inputs[0], outputs[0], device) if node.op.endswith("RMSNorm") else 0
    return Exchange(tuple(busiest), moved, link_us, vector_us, note)


def _norm_us(node: Node, sent: TensorDesc, result: TensorDesc, device: Device) -> float:
    """Only the arithmetic: a fused norm needs no launch of its own, and loads nothing again."""
    x = TensorDesc(sent.dtype, result.shape)
    length = max(1, x.sizes[-1])
    rows = max(1, x.elements // length)
    cycles = fold_cycles(rows, length, x.dtype, device) + vector_cycles(RmsNorm.instructions, x, device)
    if node.attrs.get("element"):
        cycles += quantize_cycles(x, device)
    return cycles / min(rows, device.vector.cores) / device.clock_mhz


def _each_to_each(node: Node, nbytes: Callable[[int, int], float]) -> list[LinkMessage]:
    """`nbytes` takes the places of the sender and the receiver in the node's list of devices."""
    pairs: Iterable[tuple[tuple[int, int], ...]] = product(enumerate(node.attrs[TO]), repeat=2)
    return [LinkMessage(source, target, nbytes(i, j)) for (i, source), (j, target) in pairs]


def _from_one(node: Node, inputs: Descs, outputs: Descs) -> Rounds:
    [source] = node.attrs[FROM]
    return [[LinkMessage(source, output_device(node, i), desc.nbytes) for i, desc in enumerate(outputs)]]


def _all_gather(node: Node, inputs: Descs, outputs: Descs) -> Rounds:
    return [_each_to_each(node, lambda sender, _: inputs[sender].nbytes)]


def _reduce_scatter(node: Node, inputs: Descs, outputs: Descs) -> Rounds:
    return [_each_to_each(node, lambda _, receiver: outputs[receiver].elements * inputs[0].dtype.bits / 8)]


def _all_reduce(node: Node, inputs: Descs, outputs: Descs) -> Rounds:
    shard = sum(desc.nbytes for desc in inputs) / len(node.attrs[TO]) ** 2
    return [_each_to_each(node, lambda *_: shard)] * 2


def _dispatch(node: Node, inputs: Descs, outputs: Descs) -> Rounds:
    count = len(node.attrs[TO])
    shares = _token_shares(inputs[:count], inputs[count:])
    return [_each_to_each(node, lambda sender, _: shares[sender])]


def _combine(node: Node, inputs: Descs, outputs: Descs) -> Rounds:
    count = len(node.attrs[TO])
    shares = _token_shares(outputs, inputs[count : 2 * count])
    return [_each_to_each(node, lambda _, receiver: shares[receiver])]


def _token_shares(tokens: Descs, choices: Descs) -> list[float]:
    """For each device, the bytes of its tokens that belong to any one device's experts."""
    return [own.nbytes * chosen.sizes[1] / len(tokens) for own, chosen in zip(tokens, choices, strict=True)]


ROUNDS: Mapping[str, Callable[[Node, Descs, Descs], Rounds]] = {
    "Transfer": _from_one,
    "DistributedBroadcast": _from_one,
    "DistributedScatter": _from_one,
    "ShardAndStack": _from_one,
    "AllGather": _all_gather,
    "AllGatherRMSNorm": _all_gather,
    "ReduceScatter": _reduce_scatter,
    "ReduceScatterRMSNorm": _reduce_scatter,
    "AllReduce": _all_reduce,
    "ExpertDispatch": _dispatch,
    "ExpertCombine": _combine,
}
