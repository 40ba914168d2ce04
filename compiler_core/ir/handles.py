"""Handles: edges that name a buffer or a subgraph, and carry no tensor. Nothing copies or converts them."""

from __future__ import annotations

from dataclasses import dataclass, replace

from .dtypes import DType
from .tensor_desc import TensorDesc

BUFFER, SUBGRAPH, CALL_SUBGRAPH = "Buffer", "Subgraph", "CallSubgraph"  # ops
IN_PLACE = "_in_place"  # the attribute that lets a plug-in's op write to the buffers that it is given


@dataclass(frozen=True, slots=True)
class SubgraphDesc(TensorDesc):
    """All that a call needs to know of a subgraph, so that checking a call never looks at the body."""

    takes: tuple[TensorDesc, ...] = ()
    gives: tuple[TensorDesc, ...] = ()

    @staticmethod
    def between(takes: tuple[TensorDesc, ...], gives: tuple[TensorDesc, ...]) -> SubgraphDesc:
        return SubgraphDesc(DType.BOOL, (), container=("subgraph",), takes=takes, gives=gives)

    def __str__(self) -> str:
        return "subgraph"


def buffer_of(contents: TensorDesc) -> TensorDesc:
    return TensorDesc(contents.dtype, contents.shape, container=("buffer",))


def contents_of(buffer: TensorDesc) -> TensorDesc:
    return replace(buffer, container=())


def is_buffer(desc: TensorDesc | None) -> bool:
    return desc is not None and desc.container == ("buffer",)


def is_handle(desc: TensorDesc | None) -> bool:
    return is_buffer(desc) or isinstance(desc, SubgraphDesc)


def opened(desc: TensorDesc | None) -> TensorDesc | None:
    """An operand as an op or a kernel sees it: a buffer is the tensor that it holds."""
    return contents_of(desc) if desc and is_buffer(desc) else desc
