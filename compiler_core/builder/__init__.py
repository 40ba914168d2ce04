"""Builds graphs in Python, staged onto the same IR and MetaDefs as a model that is read.

Start with `graph.py`, which holds the nodes, and `staging.py`, which adds one. The rest are families of ops.
"""

# Values and graphs look these modules up when they are called, as the modules import them in turn.
from . import buffers, collectives, elementwise, reductions, shapes, slicing
from .buffers import BufferType, BufferValue
from .errors import BuildError
from .graph import Graph
from .types import TensorType
from .value import Value

__all__ = [
    "BufferType", "BufferValue", "BuildError", "Graph", "TensorType", "Value",
    "buffers", "collectives", "elementwise", "reductions", "shapes", "slicing",
]  # fmt: skip
