"""Builds graphs in Python, staged onto the same IR and MetaDefs as a model that is read.

Start with `graph.py`, which holds the nodes, and `staging.py`, which adds one. The rest are families of ops.
"""

from . import elementwise
from .errors import BuildError
from .graph import Graph
from .types import TensorType
from .value import Value

__all__ = ["BuildError", "Graph", "TensorType", "Value", "elementwise"]
