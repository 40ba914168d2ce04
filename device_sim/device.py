"""What is known about a chip. Each class is one table of a device file, and each field one key."""

from dataclasses import dataclass, field
from typing import Any

from compiler_core.ir import DType

KIB = 1024


def _at_least_zero(default: float) -> Any:
    return field(default=default, metadata={"may_be_zero": True})


def _share(default: float, may_be_zero: bool = False) -> Any:
    return field(default=default, metadata={"may_be_zero": may_be_zero, "most": 1})


@dataclass(frozen=True)
class Cube:
    """The matrix unit, which multiplies one pair of 16×C0 blocks a cycle."""

    cores: int
    dtypes: frozenset[DType]
    l0c_kib: int  # holds a tile's sums
    l1_kib: int  # holds operands for reuse
    l0_kib: int = 64  # L0A and L0B each, which hold a slice of the operands
    l0a_bytes_per_cycle: float = 256
    l0b_bytes_per_cycle: float = 128
    fixpipe: bool = False  # drains L0C, and can cast, apply Relu and unpack FRACTAL_NZ on the way
    packs_on_load: bool = False  # MTE2 can turn ND into FRACTAL_NZ
    startup_cycles: float = _at_least_zero(0)  # what a cube kernel needs on top of any kernel's start-up
    aipp_cycles: float = _at_least_zero(0)  # for the image preprocessor to load one pixel
    efficiency: float = _share(1)
    vector_overlap: float = _share(1, may_be_zero=True)  # how much of an epilogue hides behind the cube
    memory_overlap: float = _share(1, may_be_zero=True)  # how much of the traffic hides behind arithmetic


@dataclass(frozen=True)
class Vector:
    cores: int
    dtypes: frozenset[DType]
    ub_kib: int
    separate: bool = False  # cores of their own, and not the vector units of the cube cores
    lanes: int = 128  # 16-bit elements in one instruction
    instruction_cycles: float = 1
    sigmoid_instructions: float = 7  # an exponential and a division, which older cores refine step by step
    reduction_cycles: float = 4  # to fold the lanes of one vector into a number
    shuffle_cycles: float = 4  # to transpose one vector's worth of elements
    scalar_cycles: float = 4  # for one operation on one element, on the scalar unit


@dataclass(frozen=True)
class Memory:
    l2_mib: float
    l2_read_bytes_per_cycle: float  # for each core
    l2_write_bytes_per_cycle: float
    dram_gb_per_s: float
    l2_efficiency: float = _share(1)
    l2_usable: float = _share(1, may_be_zero=True)  # the part of L2 that keeps tensors between kernels
    # Published chains of convolutions run faster at large batches than their DRAM traffic allows. GE's L2
    # fusion, which runs such a chain on a slice of the batch at a time, would explain it.
    l2_spill: float = _share(1)  # of what overflows L2 between cube kernels, the part that DRAM is paid for
    dram_efficiency: float = _share(1)
    latency_cycles: float = _at_least_zero(0)  # until a transfer starts
    burst_cycles: float = _at_least_zero(0)  # for each contiguous run of a strided transfer


@dataclass(frozen=True)
class Host:
    gflops: float = 50
    memory_gb_per_s: float = 10
    op_us: float = _at_least_zero(5)
    link_gb_per_s: float = 12
    link_latency_us: float = _at_least_zero(10)


@dataclass(frozen=True)
class DeviceLink:
    """What joins the device to others of its kind, through a switch."""

    gb_per_s: float = 12  # in each direction
    latency_us: float = _at_least_zero(5)  # of one round of messages

    def time_us(self, nbytes: float) -> float:
        return self.latency_us + nbytes / self.gb_per_s / 1000


@dataclass(frozen=True)
class Accuracy:
    """Measured over simulated latency, for four in five networks of families that were not fitted."""

    low: float = _share(1)
    high: float = field(default=1, metadata={"least": 1})  # both are 1 if nothing was measured


@dataclass(frozen=True)
class Device:
    name: str
    clock_mhz: float
    cube: Cube
    vector: Vector
    memory: Memory
    host: Host = Host()
    description: str = ""
    launch_us: float = _at_least_zero(0)  # what a task costs on top of its cycles
    startup_cycles: float = _at_least_zero(0)  # a kernel fetches its code and works out its addresses
    streams: int = 2
    disabled_rules: frozenset[str] = frozenset()
    calibrated_kernels: frozenset[str] = frozenset()  # those that measurements of this chip cover
    link: DeviceLink = DeviceLink()
    accuracy: Accuracy = Accuracy()

    @property
    def calibrated(self) -> bool:
        return bool(self.calibrated_kernels)

    @property
    def dram_bytes_per_cycle(self) -> float:
        """What all cores together can draw."""
        return self.memory.dram_gb_per_s * self.memory.dram_efficiency * 1000 / self.clock_mhz

    @property
    def l2_bytes(self) -> float:
        """How much of L2 keeps tensors from one kernel to the next."""
        return self.memory.l2_mib * KIB * KIB * self.memory.l2_usable

    @property
    def vectors_per_cube(self) -> int:
        return max(1, self.vector.cores // self.cube.cores)

    @property
    def peak_tflops(self) -> float:
        """The cubes' rate on 16-bit floats: the flat part of the roofline."""
        return self.cube.cores * 2 * 16**3 * self.clock_mhz / 1e6

    @property
    def peak_vector_tflops(self) -> float:
        return self.vector.cores * self.vector.lanes * self.clock_mhz / 1e6
