"""What a device tells the compiler. Placement, precision, layout and fusion all ask the same cost model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .ir import DType, Format, Node, TensorDesc
from .program import Program

Inputs = Sequence[TensorDesc | None]
CUBE, VECTOR, SCALAR, HOST, VIEW = "cube", "vector", "scalar", "host", "view"
LINK = "link"  # the unit of a collective


@dataclass(frozen=True)
class KernelChoice:
    """The fastest kernel for a node, and its time when it has the device to itself."""

    name: str
    unit: str
    time_us: float
    workspace_bytes: int = 0
    shares: Mapping[str, float] = field(default_factory=dict)  # of each pool of cores, the part that it holds


@dataclass(frozen=True)
class NoKernel:
    reason: str


@dataclass(frozen=True)
class OperandLayout:
    """One way to store a node's operands."""

    inputs: tuple[Format, ...]
    output: Format


class Target(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def disabled_rules(self) -> frozenset[str]:
        """In lower case."""

    @property
    def streams(self) -> int:
        """How many streams a program may use for kernels."""

    def kernel_for(self, node: Node, inputs: Inputs) -> KernelChoice | NoKernel:
        """For exactly these input descriptors and `node.outputs`. A FusedKernel is judged by its body."""

    def kernels_by_unit(self, node: Node, inputs: Inputs) -> Sequence[KernelChoice]:
        """The fastest kernel of each unit that has one. A pinned placement gets its unit's."""

    def latency_us(self, program: Program) -> float:
        """By the simulator."""

    def layouts(self, node: Node, inputs: Inputs) -> Sequence[OperandLayout]:
        """The layouts in which some kernel takes the node, in its present dtypes."""

    def rate(self, unit: str, dtype: DType) -> float:
        """How fast the unit works on this dtype, as a share of its rate on 16 bits; 0 if it lacks it."""

    def host_time_us(self, node: Node, inputs: Inputs) -> float: ...

    def copy_time_us(self, nbytes: int) -> float:
        """Between the host and the device."""

    def prefetch_gain_us(
        self, node: Node, inputs: Inputs, index: int, during: Node, during_inputs: Inputs
    ) -> float:
        """What is won, net of the bandwidth spent, by loading weight `index` into L2 while `during` runs."""
