"""The built-in passes, in order."""

from .base import Pass
from .lowering import DEVICE_PASSES
from .normalize import Normalize
from .specialize import Specialize
from .validate import Validate

# These know nothing of the device.
GRAPH_PASSES: tuple[Pass, ...] = (Normalize(), Validate(), Specialize())

PASSES = (*GRAPH_PASSES, *DEVICE_PASSES)
