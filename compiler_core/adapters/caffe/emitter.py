"""What a layer's translation works with: its input tensors, its weights, and a way to add nodes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from compiler_core.ir import (
    CONSTANT,
    INPUT,
    UNKNOWN,
    Array,
    DType,
    Format,
    Node,
    Ref,
    Shape,
    TensorDesc,
    Weight,
)
from compiler_core.ir.dims import format_shape, is_static
from compiler_core.ir.external_weights import ExternalWeight
from compiler_core.ir.graph import input_descs
from compiler_core.ir.names import Names
from compiler_core.metadef.validation import validate_node
from compiler_core.ops import builtin_registry
from compiler_core.support.errors import MissingWeightsError
from compiler_core.support.limits import MOST_ELEMENTS

from .blobs import Blobs
from .definition import Layer

OPSET = 22  # from which ONNX rounds the size of a pool as Caffe does


class Tensor(NamedTuple):
    ref: Ref
    shape: Shape  # after a layer that we do not know, that of an image of unknown sizes


@dataclass
class Draft:
    """The graph so far. Its nodes are inferred as they come, as a weight's shape follows from its input's."""

    names: Names
    nodes: dict[int, Node] = field(default_factory=dict)
    _inferred: dict[int, Node] = field(default_factory=dict)

    def add(self, node: Node) -> list[Tensor]:
        node = self.nodes[len(self.nodes)] = replace(node, id=len(self.nodes), origins=(node.name,))
        inferred, _ = validate_node(node, input_descs(node, self._inferred), builtin_registry())
        self._inferred[node.id] = inferred
        descs = inferred.outputs or [None] * len(node.tensor_names)
        shapes = [desc.shape if desc and desc.shape is not None else (UNKNOWN,) * 4 for desc in descs]
        return [Tensor(Ref(node.id, index), shape) for index, shape in enumerate(shapes)]

    def input(self, name: str, shape: Shape) -> Tensor:
        desc = TensorDesc(DType.FLOAT32, shape, Format.NCHW if len(shape) == 4 else Format.ND)
        return self.add(
            Node(0, self.names.take(name, True), INPUT, (), {"name": name, "desc": desc}, (name,))
        )[0]


@dataclass
class Emitter:
    """For one layer."""

    layer: Layer
    bottoms: list[Tensor]
    draft: Draft
    trained: Blobs | None
    blobs_used: int = 0

    @property
    def x(self) -> Tensor:
        """The input of a layer that takes one."""
        return self.exactly(1)[0]

    def exactly(self, count: int) -> list[Tensor]:
        if len(self.bottoms) != count:
            raise self.layer.error(f"takes {count} `bottom`, but has {len(self.bottoms)}")
        return self.bottoms

    def axis(self, index: int) -> int:
        """Of its first input, counted from the start."""
        rank = len(self.bottoms[0].shape)
        if not -rank <= index < rank:
            raise self.layer.error(f"needs an axis {index}, but reads {format_shape(self.bottoms[0].shape)}")
        return index % rank

    def op(self, op: str, *inputs: Tensor | None, part: str = "", **attrs: Any) -> Tensor:
        """The node without a `part` is the layer's main one, and has its name."""
        return self.ops(op, inputs, 1, part, attrs)[0]

    def ops(self, op: str, inputs: Any, outputs: int, part: str, attrs: dict[str, Any]) -> list[Tensor]:
        name = self.draft.names.take(f"{self.layer.name}_{part}" if part else self.layer.name, not part)
        block, refs = self.layer.block, tuple(each and each.ref for each in inputs)
        tensors = tuple(f"{name}:{index}" if index else name for index in range(outputs))
        scope = tuple(filter(None, self.layer.name.split("/")[:-1]))
        line = f"{block.file.name}:{block.file.line(block.offset)}"
        return self.draft.add(Node(0, name, op, refs, attrs, tensors, opset=OPSET, scope=scope, line=line))

    def constant(self, part: str, value: Any, dtype: type = np.float32) -> Tensor:
        with np.errstate(all="ignore"):
            return self._constant(part, Weight.of(np.array(value, dtype)))

    def filled(self, part: str, shape: tuple[int, ...], value: float) -> Tensor:
        return self._constant(part, Weight(TensorDesc(DType.FLOAT32, shape), lambda: np.full(shape, value)))

    def weight(
        self, part: str, shape: Shape, ones: int = 0, factor: float = 1, is_filter: bool = False
    ) -> Tensor:
        """The layer's next blob, times `factor`, and with `ones` more axes so that it broadcasts."""
        blob = self.next_blob(shape)
        if blob is not None and not is_static(shape):
            shape = (1,) * (len(shape) - blob.ndim) + blob.shape[max(blob.ndim - len(shape), 0) :]
        shape = (*shape, *(1,) * ones)
        if not is_static(shape):  # it follows a layer that we do not know
            return self.draft.input(f"{self.layer.name}.{part}", shape)
        if not 0 < prod(shape) <= MOST_ELEMENTS:
            raise self.layer.error(f"would need weights of {format_shape(shape)}")
        desc = TensorDesc(DType.FLOAT32, shape, Format.NCHW if is_filter and len(shape) == 4 else Format.ND)
        if blob is None:
            return self._constant(part, ExternalWeight(f"{self.layer.name}.{part}", desc, 1))
        if blob.size != desc.elements:
            raise self._mismatch(
                f"a blob of {format_shape(blob.shape)}, where it needs {format_shape(shape)}"
            )
        return self._constant(
            part, Weight(desc, lambda: (blob if factor == 1 else blob * factor).reshape(shape))
        )

    def next_blob(self, shape: Shape) -> Array | None:
        """Older files give each blob four axes, so those of size 1 do not count."""
        self.blobs_used += 1
        blob = self.blob(self.blobs_used - 1)
        if (
            blob is not None
            and is_static(shape)
            and blob.squeeze().shape != tuple(x for x in shape if x != 1)
        ):
            raise self._mismatch(
                f"a blob of {format_shape(blob.shape)}, where it needs {format_shape(shape)}"
            )
        return blob

    def blob(self, index: int) -> Array | None:
        if self.trained is None:
            return None
        if index >= len(blobs := self.trained.of_layer.get(self.layer.name, [])):
            raise self._mismatch(f"only {len(blobs)} of its blobs" if blobs else "no weights")
        return blobs[index]

    def require_all_blobs_used(self) -> None:
        stored = len(self.trained.of_layer.get(self.layer.name, [])) if self.trained else 0
        if stored > self.blobs_used:
            raise self._mismatch(f"{stored} blobs, where it takes {self.blobs_used}")

    def _mismatch(self, has: str) -> MissingWeightsError:
        assert self.trained
        return MissingWeightsError(
            str(self.layer.error(f"does not fit {self.trained.file}, which gives it {has}"))
        )

    def _constant(self, part: str, weight: Weight) -> Tensor:
        name = self.draft.names.take(f"{self.layer.name}.{part}")
        return self.draft.add(Node(0, name, CONSTANT, (), {"value": weight}, (name,)))[0]
