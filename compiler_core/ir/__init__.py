"""The intermediate representation: graphs, nodes, descriptors and constants."""

from .dims import UNKNOWN, Dim, Shape, Sym
from .dtypes import Array, DType
from .formats import Format
from .graph import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref
from .placement import Placement
from .tensor_desc import TensorDesc
from .weights import Weight

__all__ = [
    "CONSTANT",
    "INPUT",
    "OUTPUT",
    "UNKNOWN",
    "Array",
    "DType",
    "Dim",
    "Format",
    "Graph",
    "Node",
    "Placement",
    "Ref",
    "Shape",
    "Sym",
    "TensorDesc",
    "Weight",
]
