"""The host: a plain roofline for the ops that fall back to it, and the link to the device."""

from compiler_core.ir import Node, TensorDesc
from compiler_core.target import Inputs

from .device import Host

FLOPS_PER_ELEMENT = 4  # a guess, for an op that no kernel describes


def known_bytes(desc: TensorDesc | None) -> int:
    """Nothing is counted for a size that depends on values."""
    return desc.nbytes if desc and desc.is_static else 0


def host_time_us(node: Node, inputs: Inputs, flops: float | None, host: Host) -> float:
    operands = [desc for desc in (*inputs, *(node.outputs or ())) if desc and desc.is_static]
    if flops is None:
        flops = FLOPS_PER_ELEMENT * max((desc.elements for desc in operands), default=0)
    nbytes = sum(desc.nbytes for desc in operands)
    return host.op_us + max(flops / host.gflops, nbytes / host.memory_gb_per_s) / 1000


def copy_time_us(nbytes: int, host: Host) -> float:
    return host.link_latency_us + nbytes / host.link_gb_per_s / 1000
