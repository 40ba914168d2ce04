"""Interpreters for checks: as the step's graph says, in float64 as a reference, and with fewer digits."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from ..ir import Array, DType, Node, TensorDesc, Weight
from ..ir.dims import format_shape, shapes_conflict
from ..ir.dtypes import FLOATS
from ..metadef import Registry, Tier, Value
from ..support.errors import CancelToken, PasslensError
from .buffers import Buffers
from .distances import float_info, floats
from .interpreter import Interpreter

Descs = Sequence[TensorDesc | None]
Rounding = Callable[[Array], Array]


class MismatchError(PasslensError):
    """A tensor is not what its descriptor says."""

    def __init__(self, node: Node, output: int, value: Value) -> None:
        given, inferred = format_shape(value.shape), node.desc(output)
        super().__init__(f"{node.name} ({node.op}) gives {given}, but {inferred} was inferred")
        self.node, self.output = node, output


def check_shapes(node: Node, outputs: Sequence[Value]) -> None:
    for index, (value, desc) in enumerate(zip(outputs, node.outputs or (), strict=False)):
        if desc and not desc.container and value is not None and shapes_conflict(value.shape, desc.shape):
            raise MismatchError(node, index, value)


def loaded(weight: Weight) -> Array:
    """Only a lowered weight is kept: it is slow to make, small, and read by each later run."""
    return weight.load(keep=weight.desc.lowered_from is not None and weight.desc.dtype.bits < 32)


def unpacked(value: Value, desc: TensorDesc | None) -> Value:
    return value if desc is None or desc.container or value is None else desc.unpack(value)


def restored(value: Value, have: TensorDesc | None, want: TensorDesc | None) -> Value:
    """The same tensor, stored as `want` says."""
    if have is None or want is None or want.container or same_storage(have, want):
        return value
    with np.errstate(all="ignore"):
        return want.pack(have.unpack(value).astype(want.dtype.numpy, order="C", copy=False))


def same_storage(a: TensorDesc, b: TensorDesc) -> bool:
    both_plain = a.format.is_plain and b.format.is_plain
    return a.dtype is b.dtype and (both_plain or (a.format, a.groups) == (b.format, b.groups))


def widened(value: Value) -> Value:
    if isinstance(value, list):
        return [widened(each) for each in value]
    is_float = isinstance(value, np.ndarray) and DType.from_numpy(value.dtype) in FLOATS
    return value.astype(np.float64, copy=False) if is_float else value


class StepInterpreter(Interpreter):
    """Computes in the true dtypes and formats. It keeps few weights, so that a large model fits in memory."""

    _buffers_before: Mapping[int, Buffers] = {}

    def recalling(self, buffers_before: Mapping[int, Buffers]) -> Self:
        """Makes each of these nodes find its own buffers, whatever ran before it."""
        self._buffers_before = buffers_before
        return self

    def compute_node(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
        if node.id not in (recalled := self._buffers_before):
            return super().compute_node(node, descs, inputs)
        self.buffers, self._buffers_before = dict(recalled[node.id]), {}  # its nested graphs run in order
        try:
            return super().compute_node(node, descs, inputs)
        finally:
            self._buffers_before = recalled

    def take(self, value: Value, have: TensorDesc | None, want: TensorDesc | None) -> Value:
        """A stored value, as this interpreter's nodes read it."""
        return restored(value, have, want)

    def load(self, weight: Weight) -> Value:
        return self.take(loaded(weight), weight.desc, weight.desc)

    def run_node(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
        outputs = self.compute_node(node, descs, inputs)
        check_shapes(node, outputs)
        return outputs


class Float64Interpreter(StepInterpreter):
    """Computes in float64, on plain tensors. A Cast still rounds, unless its type is among `unrounded`."""

    def __init__(
        self, registry: Registry, seed: int, cancel: CancelToken, unrounded: frozenset[DType] = frozenset()
    ) -> None:
        super().__init__(registry, seed, cancel)
        self._unrounded = {dtype.code for dtype in unrounded}

    def take(self, value: Value, have: TensorDesc | None, want: TensorDesc | None) -> Value:
        return widened(unpacked(value, have))

    def run_node(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
        if node.outputs is not None and self.registry.of(node).tier is Tier.NATIVE:
            wide = replace(node, outputs=tuple(map(_wide, node.outputs)))
            if node.op == "Cast" and node.attrs.get("to") in self._unrounded:
                wide = wide.with_attrs(to=DType.FLOAT64.code)
            try:
                return self.compute_node(wide, [_wide(desc) for desc in descs], inputs)
            except PasslensError:
                if node.bodies:
                    raise
        return self._in_own_dtype(node, descs, inputs)

    def _in_own_dtype(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
        """The host has float64 kernels for few ops."""
        stored = [restored(value, _wide(desc), desc) for value, desc in zip(inputs, descs, strict=True)]
        outputs = self.compute_node(node, descs, stored)
        return [self.take(value, desc, desc) for value, desc in zip(outputs, node.outputs or (), strict=True)]


class RoundingInterpreter(StepInterpreter):
    """Rounds each float that it reads or computes, as a device with fewer digits would."""

    def __init__(self, registry: Registry, seed: int, cancel: CancelToken, rounded: Rounding) -> None:
        super().__init__(registry, seed, cancel)
        self._rounding = rounded

    def take(self, value: Value, have: TensorDesc | None, want: TensorDesc | None) -> Value:
        return self._rounded(super().take(value, have, want))

    def run_node(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
        return list(map(self._rounded, super().run_node(node, descs, inputs)))

    def _rounded(self, value: Value) -> Value:
        if not isinstance(value, np.ndarray) or DType.from_numpy(value.dtype) not in FLOATS:
            return value
        with np.errstate(all="ignore"):
            return np.asarray(self._rounding(value)).astype(value.dtype, copy=False)


def stored_as(dtype: DType, value: Array) -> Array:
    return value.astype(dtype.numpy)


def with_digits_of(dtype: DType, value: Array, fewer: int = 0) -> Array:
    """Rounded to the type's significant bits, but neither too large nor too small for it."""
    fraction, exponent = np.frexp(floats(value))
    bits = float_info(dtype).nmant + 1 - fewer
    rounded = np.ldexp(np.rint(np.ldexp(fraction, bits)), exponent - bits)
    return np.where(np.isfinite(rounded), rounded, value)


def _wide(desc: TensorDesc | None) -> TensorDesc | None:
    if desc is None or desc.dtype not in FLOATS:
        return desc and desc.logical
    return TensorDesc(DType.FLOAT64, desc.logical.shape, container=desc.container)


class LeastAccurateInterpreter(StepInterpreter):
    """Rounds wherever a node permits a runtime to, as MatMulNBits does with its `accuracy_level`."""

    def compute_node(self, node: Node, descs: Descs, inputs: list[Value]) -> list[Value]:
        if rounded := permitted_rounding(node, self.registry):
            inputs = [rounded(inputs[0]), *inputs[1:]]
        return super().compute_node(node, descs, inputs)


def permitted_rounding(node: Node, registry: Registry) -> Rounding | None:
    metadef = registry.find(node.op, node.opset)
    return metadef.op.permitted_rounding(metadef.site(node)) if metadef else None
