"""The built-in passes, in order."""

from .base import Pass
from .deduplicate import Deduplicate
from .fold_constants import FoldConstants
from .fold_shapes import FoldShapes
from .fuse_int8 import FuseInt8
from .fuse_ops import FuseOps
from .lowering import DEVICE_PASSES
from .normalize import Normalize
from .prune import Prune
from .quantize import Quantize
from .recognize import Recognize
from .simplify import Simplify
from .specialize import Specialize
from .validate import Validate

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

PASSES = (*GRAPH_PASSES, Quantize(), FuseInt8(), Specialize(), FoldShapes(), *DEVICE_PASSES)
