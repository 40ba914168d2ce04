"""All that a plug-in file needs. It stays compatible. See docs/how-to/plugins.md."""

from compiler_core.context import Context
from compiler_core.ir import UNKNOWN, DType, Node, Ref, TensorDesc
from compiler_core.metadef import Attribute, Family, InferenceError, Op, Port, Site, Trait, at_least, one_of
from compiler_core.passes.base import Pass
from compiler_core.rewrite import (
    Builder,
    Editor,
    Reason,
    Tensor,
    any_of,
    constant,
    either,
    op,
    optional,
    require,
    rule,
)
from device_sim import ElementwiseKernel, VectorKernel

__all__ = [
    "UNKNOWN", "Attribute", "Builder", "Context", "DType", "Editor", "ElementwiseKernel", "Family",
    "InferenceError", "Node", "Op", "Pass", "Port", "Reason", "Ref", "Site", "Tensor", "TensorDesc", "Trait",
    "VectorKernel", "any_of", "at_least", "constant", "either", "one_of", "op", "optional", "require", "rule",
]  # fmt: skip
