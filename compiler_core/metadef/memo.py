"""Remembers what validation has found in a compilation. A model's layers repeat, so most of its nodes do."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from ..ir import CONSTANT, Graph, Node, Sym, TensorDesc, Weight
from .inference import Outputs
from .registry import MetaDef

_UNLISTED = (Graph, Weight, TensorDesc)
FEW = 16  # so many floats may be scales or limits, which decide a shape; more are a bias or a weight

Memo = dict[Hashable, Outputs]  # by signature

_memo: ContextVar[Memo | None] = ContextVar("validated", default=None)
current_memo = _memo.get


@contextmanager
def remembering_validation(memo: Memo) -> Iterator[None]:
    token = _memo.set(memo)
    try:
        yield
    finally:
        _memo.reset(token)


def can_remember(node: Node, metadef: MetaDef, inputs: Sequence[TensorDesc | None]) -> bool:
    """A plug-in's inferer may look at anything, and a signature holds no graph, weight or handle."""
    if not type(metadef.op).__module__.startswith("compiler_core."):
        return False
    if node.op == CONSTANT:  # its weight says it all
        return len(node.attrs) == len(node.tensor_names) == 1 and isinstance(node.attrs.get("value"), Weight)
    for value in node.attrs.values():
        if isinstance(value[0] if type(value) is tuple and value else value, _UNLISTED):
            return False
    return node.is_operator and not any(desc.container for desc in inputs if desc)


def signature(node: Node, metadef: MetaDef, inputs: Sequence[TensorDesc | None]) -> Hashable:
    """All that the checks and the inferer can depend on."""
    is_constant = all(desc.value is not None for desc in inputs if desc)
    return (
        metadef.op,
        node.opset,
        repr(node.attrs),  # 1 and 1.0 are equal, but only one of them is valid
        tuple(map(bool, node.tensor_names)),
        tuple([desc and desc.origin.dtype.code for desc in node.outputs or ()]),
        *[
            _desc_key(desc, is_constant) if desc else bool(ref)
            for ref, desc in zip(node.inputs, inputs, strict=True)
        ],
    )


def _desc_key(desc: TensorDesc, is_constant: bool) -> Hashable:
    value: Hashable = None
    if (array := desc.value) is not None:
        if array.dtype == object:
            value = tuple(array.flat)
        else:
            value = array.tobytes() if is_constant or not _is_weight(desc) else True
    origin = desc.lowered_from and _desc_key(desc.lowered_from, is_constant)
    return desc.dtype.code, desc.shape, desc.format, desc.groups, origin, value


def _is_weight(desc: TensorDesc) -> bool:
    """A signature leaves out the values of these, or no two layers would be alike."""
    return desc.value is not None and desc.value.size > FEW and desc.value.dtype.kind == "f"


def is_shareable(node: Node, inputs: Sequence[TensorDesc | None], outputs: Outputs) -> bool:
    """Not if a result's value may come from one that the signature leaves out, as CastLike's does.

    Nor if the node has invented a symbol, which stands for its own size and no other node's.
    """
    given = [desc for desc in inputs if desc]
    is_partial = any(map(_is_weight, given)) and any(desc.value is None for desc in given)
    if is_partial and any(desc.value is not None for desc in outputs if desc):
        return False
    own = f"?{node.id}."
    shapes = (desc.shape or () for desc in outputs if desc)
    return not any(isinstance(size, Sym) and own in repr(size) for shape in shapes for size in shape)
