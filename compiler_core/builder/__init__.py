"""Builds graphs in Python, staged onto the same IR and MetaDefs as a model that is read.

Start with `graph.py`, which holds the nodes, and `staging.py`, which adds one. The ops are in `ops/`.
"""

from .errors import BuildError
from .graph import Graph
from .ops import collectives, elementwise, reductions, shapes, slicing
from .ops.buffers import BufferType, BufferValue
from .types import TensorType
from .value import OPS, Value

__all__ = ["BufferType", "BufferValue", "BuildError", "Graph", "TensorType", "Value"]

OPS["BufferValue"] = BufferValue
for _family in (collectives, elementwise, reductions, shapes, slicing):
    OPS |= {
        name: each
        for name, each in vars(_family).items()
        if getattr(each, "__module__", "") == _family.__name__
    }
