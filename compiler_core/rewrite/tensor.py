"""A tensor as a rule sees it, and how a rule declines."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from ..ir import CONSTANT, Array, DType, Node, Ref, Shape, TensorDesc, Weight
from ..ir.weights import WeightPerCall
from .editor import Editor
from .records import Reason


class RefusedError(Exception):
    def __init__(self, reason: Reason, message: str, at: Tensor | Node) -> None:
        super().__init__(message)
        self.reason = reason
        self.at = at.ref.node if isinstance(at, Tensor) else at.id


def require(condition: object, reason: Reason, message: str, at: Tensor | Node) -> None:
    """Declines the rewrite unless the condition holds. `at` is the node at fault."""
    if not condition:
        raise RefusedError(reason, message, at)


@dataclass(eq=False, slots=True)
class Tensor:
    """One output of a node. Asking for what is not known, such as an input's `value`, is a refusal."""

    editor: Editor
    node: Node
    ref: Ref

    @staticmethod
    def at(editor: Editor, ref: Ref) -> Tensor:
        return Tensor(editor, editor[ref.node], ref)

    def __getitem__(self, attribute: str) -> Any:
        """An attribute of the node, or its default, or None."""
        return self.editor.registry.of(self.node).site(self.node)[attribute]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tensor) and self.ref == other.ref

    def __hash__(self) -> int:
        return hash(self.ref)

    def __str__(self) -> str:
        return self.node.name

    @property
    def op(self) -> str:
        return self.node.op

    @property
    def inputs(self) -> list[Tensor | None]:
        return [self.input(index) for index in range(len(self.node.inputs))]

    def input(self, index: int) -> Tensor | None:
        """An optional input of the node."""
        ref = self.node.inputs[index] if index < len(self.node.inputs) else None
        return None if ref is None else Tensor.at(self.editor, ref)

    def operand(self, index: int) -> Tensor:
        """An input that the node's op requires."""
        tensor = self.input(index)
        if tensor is None:
            raise IndexError(f"{self} has no input {index}")
        return tensor

    @property
    def desc(self) -> TensorDesc:
        return self.node.desc(self.ref.output)

    @property
    def dtype(self) -> DType:
        return self.desc.dtype

    @property
    def shape(self) -> Shape:
        """The logical shape."""
        shape = self.desc.origin.shape
        if shape is None:
            raise RefusedError(Reason.WRONG_SHAPE, f"the rank of {self} is unknown", self)
        return shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.node.op == CONSTANT

    @property
    def weight(self) -> Weight:
        if not self.is_constant:
            raise RefusedError(Reason.NOT_CONSTANT, f"{self} is not a constant", self)
        return self.node.weight

    @property
    def value(self) -> Array:
        """The elements. A large weight is read or computed for this, so prefer `weight` where it will do."""
        known = self.desc.constant
        if isinstance(self.node.attrs.get("value"), WeightPerCall):
            raise RefusedError(Reason.NOT_CONSTANT, f"{self} differs from call to call", self)
        return self.weight.load() if known is None else known
