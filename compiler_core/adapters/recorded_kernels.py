"""One run on a device, as each kernel recorded what it read and wrote."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..ir import Array, DType, Ref
from ..support.errors import PasslensError

KEEP_DTYPE, FUSION_SWITCHES = "keep_dtype", "fusion_switch_file"  # the options that take a file to try
IN_PLACE = ("Concat", "Split")  # GE runs no kernel for these if the parts can lie inside the whole


class UnreadableTensorError(PasslensError):
    """The record is sound, but its dtype or its format is not one that we can undo."""


class KernelTensor(Protocol):
    @property
    def dtype(self) -> DType: ...

    def read(self, shape: Sequence[int] | None = None) -> Array:
        """In the source's order. `shape` is the source's, in case the record does not have it."""


@dataclass(frozen=True)
class Pairing:
    """Which tensor of the source an output holds."""

    tensor: Ref
    is_certain: bool  # the compiler has said so; otherwise it follows from the kernel's name


@dataclass(frozen=True, eq=False)
class RecordedKernel:
    name: str
    type: str
    inputs: Sequence[KernelTensor]  # empty if only outputs were recorded
    outputs: Sequence[KernelTensor]
    pairings: Mapping[int, Pairing]  # by output
    members: Sequence[int]  # the source's nodes that it is known to stand for
    has_overflowed: bool = False  # by the device's own status flags
    # For a kernel that the compiler inserted to change a tensor's dtype or format:
    converts: bool = False
    both_ends: Callable[[], tuple[Array, Array]] | None = None  # its input and output, in the same order
    converted: "tuple[str, int] | Ref | None" = None  # if known: a kernel's output, or an input of the source
    unfused: str = ""  # a file of switches, with which its ops stay apart


@dataclass(frozen=True)
class DeviceRecords:
    kernels: Sequence[RecordedKernel]  # in the order in which they ran
    own_names: Mapping[str, str]  # what the device's compiler calls each node of the source
    is_quantized: bool = False  # it computes in integers
    prepares_inputs: bool = False  # it is given raw images, and crops and normalises them itself
