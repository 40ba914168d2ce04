"""A cycle-approximate model of an NPU: device files, kernels, and the simulator that runs a program."""

from .device import Device
from .device_file import device_names, load_device
from .kernels import ElementwiseKernel, KernelFactory, KernelRegistry, VectorKernel, builtin_kernels
from .target import DeviceTarget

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
]
