"""Ops that are defined by their decomposition into standard ops.

One `expand` method gives such an op its inferer, its evaluation and its export, depending on the `call`
that it is handed. So the three cannot disagree.
"""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from ..ir import UNKNOWN, Array, Node, Ref, Sym, TensorDesc
from ..metadef import InferenceError, Op, Site
from ..metadef.evaluation import evaluate
from ..metadef.validation import validate_node
from . import builtin_registry

Operand = Any  # whatever `call` uses for a tensor


class ApplyOp(Protocol):
    def __call__(self, op: str, /, *inputs: Operand | Array | None, **attrs: Any) -> Operand:
        """Applies a standard op of the current opset. An array is a constant; None is left out."""


class Composite(Op):
    def expand(self, site: Site, call: ApplyOp, /, *inputs: Any, **unused: Any) -> Operand:
        """The op's one result. `site.inputs` has the descriptors of the operands."""
        raise NotImplementedError

    def infer(self, site: Site, *inputs: TensorDesc | None) -> TensorDesc:
        def call(op: str, /, *operands: Any, **attrs: Any) -> TensorDesc:
            descs = [TensorDesc.of(each) if isinstance(each, np.ndarray) else each for each in operands]
            return _known_sizes(_inferred(op, descs, attrs).desc())

        result: TensorDesc = self.expand(site, call, *inputs)
        return result

    def evaluate(self, site: Site, *inputs: Array | None) -> Array:
        result: Array = self.expand(site, compute, *inputs)
        return result


def compute(op: str, /, *operands: Any, **attrs: Any) -> Any:
    """The `ApplyOp` for arrays."""
    descs = [None if each is None else TensorDesc.of(each) for each in operands]
    node = _inferred(op, descs, attrs)
    metadef = builtin_registry().of(node)
    return evaluate(metadef, metadef.site(node, descs), operands)[0]


_PART = -(10**9)  # the id of a part; no real node has it


def _inferred(op: str, inputs: Sequence[TensorDesc | None], attrs: dict[str, Any]) -> Node:
    refs = tuple(Ref(0) if desc else None for desc in inputs)
    given = {name: value for name, value in attrs.items() if value is not None}
    node, found = validate_node(Node(_PART, op, op, refs, given, ("y",)), inputs, builtin_registry())
    for failure in found[:1] if node.outputs is None else ():
        raise InferenceError(
            failure.message, where=failure.where, expected=failure.expected, actual=failure.actual
        )
    return node


def _known_sizes(desc: TensorDesc) -> TensorDesc:
    """All parts have the same id, so the symbols that they invent must not be taken for equal."""
    invented = [isinstance(size, Sym) and f"?{_PART}" in repr(size) for size in desc.shape or ()]
    if not any(invented):
        return desc
    return desc.with_shape(
        tuple(UNKNOWN if new else size for size, new in zip(desc.dims, invented, strict=True))
    )
