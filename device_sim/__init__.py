"""A cycle-approximate model of an NPU.

device.py describes a chip, and `devices/` holds the built-in ones. `kernels/` says what work each op is, and
timing.py how long that takes. The compiler asks cost_model.py for these times, and `engine/` plays a whole
program with them, which gives a profile (`profiles/`). arena.py runs a program's numbers in its planned
memory.
"""

from .device import Device
from .device_file import device_names, load_device
from .kernels import ElementwiseKernel, KernelFactory, KernelRegistry, VectorKernel, builtin_kernels
from .target import DeviceTarget, simulate

__all__ = [
    "Device",
    "DeviceTarget",
    "ElementwiseKernel",
    "KernelFactory",
    "KernelRegistry",
    "VectorKernel",
    "builtin_kernels",
    "device_names",
    "load_device",
    "simulate",
]
