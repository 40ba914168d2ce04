"""The built-in passes, in order."""

from .base import Pass
from .device.assign_layout import AssignLayout
from .device.elide_copies import ElideCopies
from .device.fuse_kernels import FuseKernels
from .device.place import Place
from .device.plan_memory import PlanMemory
from .device.schedule import Schedule
from .graph.deduplicate import Deduplicate
from .graph.fold_constants import FoldConstants
from .graph.fold_shapes import FoldShapes
from .graph.fuse_ops import FuseOps
from .graph.normalize import Normalize
from .graph.prune import Prune
from .graph.recognize import Recognize
from .graph.simplify import Simplify
from .graph.specialize import Specialize
from .graph.validate import Validate
from .int8.fuse_int8 import FuseInt8
from .int8.quantize import Quantize
from .precision.assign_precision import AssignPrecision

# These know nothing of the device, and keep sizes symbolic.
GRAPH_PASSES: tuple[Pass, ...] = (
    Normalize(),
    Validate(),
    Prune(),
    FoldConstants(),
    Simplify(),
    Deduplicate(),
    Recognize(),
    FuseOps(),
)

# These lower a graph onto a device.
DEVICE_PASSES: tuple[Pass, ...] = (
    AssignPrecision(),
    Place(),
    AssignLayout(),
    FuseKernels(),
    ElideCopies(),
    Schedule(),
    PlanMemory(),
)

PASSES = (*GRAPH_PASSES, Quantize(), FuseInt8(), Specialize(), FoldShapes(), *DEVICE_PASSES)
