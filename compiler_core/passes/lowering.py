"""The passes that lower a graph onto a device, in order."""

from .assign_layout import AssignLayout
from .assign_precision import AssignPrecision
from .base import Pass
from .fuse_kernels import FuseKernels
from .place import Place
from .plan_memory import PlanMemory
from .schedule import Schedule

DEVICE_PASSES: tuple[Pass, ...] = (
    AssignPrecision(),
    Place(),
    AssignLayout(),
    FuseKernels(),
    Schedule(),
    PlanMemory(),
)
