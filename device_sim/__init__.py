"""A cycle-approximate model of an NPU: device files, kernels, and the simulator that runs a program."""

from compiler_core.backend.program import Program
from compiler_core.errors import CancelToken
from compiler_core.garbage import collecting_rarely

from .breakdown import explain, tiles_of
from .device import Device
from .device_file import device_names, load_device
from .kernels import ElementwiseKernel, KernelFactory, KernelRegistry, VectorKernel, builtin_kernels
from .measured_kernels import MeasuredKernel, parse_op_summary, read_op_summary
from .op_summary import write_op_summary
from .perfetto import write_trace
from .profile import Profile, TaskRun
from .target import DeviceTarget

__all__ = [
    "Device",
    "DeviceTarget",
    "ElementwiseKernel",
    "KernelFactory",
    "KernelRegistry",
    "MeasuredKernel",
    "Profile",
    "TaskRun",
    "VectorKernel",
    "builtin_kernels",
    "device_names",
    "explain",
    "load_device",
    "parse_op_summary",
    "read_op_summary",
    "simulate",
    "tiles_of",
    "write_op_summary",
    "write_trace",
]


@collecting_rarely()
def simulate(program: Program, target: DeviceTarget, cancel: CancelToken | None = None) -> Profile:
    """Runs a program on the target's device. The same program always gives the same profile."""
    from .engine import Engine  # SimPy is loaded only for those who simulate

    return Engine(target, cancel or CancelToken()).run(program)
