"""Finds the nodes that float16 would spoil, from the graph alone.

Float16 holds magnitudes from 6e-5 to 65504. We take it that ordinary activations fit, and follow the
tensors that may not: a mask of -3.4e38, a square, a sum. Such a tensor stays in float32 until an op brings
it back into range, as Softmax does:

    keep ─ Mul(-3.4e38) ─ Add ─ Softmax ─ MatMul
           └───── float32 ──────────┘
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..ir import CONSTANT, INPUT, OUTPUT, DType, Graph, Node, Ref, TensorDesc, Weight
from ..metadef import Family, Registry, Trait
from .mixlist import WHITE_FAMILIES
from .overrides import BLACK, WHITE

LARGEST, SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
LARGE_FACTOR = 256  # an ordinary activation times this still fits

# Filters and embedding tables larger than this are trained weights: taken to fit, and never read.
LARGEST_INSPECTED = 1 << 14

PRODUCTS = {"Mul", "MulAdd"}
CLAMPS = {"Clip", "Min", "Max"}  # a huge limit is never reached
BOUNDED = {"Sigmoid", "HardSigmoid", "Tanh", "Erf", "Softsign", "Sign", "Sin", "Cos", "Softmax", "Hardmax"}
SHRINKING = {"Log", "Atan"}


class Range(IntEnum):
    UNIT = 0  # within ±1, so a product with it does not grow
    ORDINARY = 1
    DOUBTFUL = 2  # it might not fit
    UNFIT = 3  # a constant says that it does not


@dataclass(frozen=True)
class Extent:
    range: Range
    cause: str = ""


ORDINARY = Extent(Range.ORDINARY)


class Hazards:
    """`reasons` says, for each node that should stay in float32, why."""

    def __init__(self, graph: Graph, registry: Registry, list_of: Callable[[Node], str]) -> None:
        self.reasons: dict[int, str] = {}
        self._registry, self._list_of = registry, list_of
        self._extents: dict[Ref, Extent] = {}
        self._weights: dict[Ref, Weight] = {}
        self._follow(graph)

    def _follow(self, graph: Graph) -> None:
        exposed = self._exposed(graph)
        for node in graph:
            if node.op in (CONSTANT, INPUT):
                if weight := node.attrs.get("value", node.attrs.get("default")):
                    self._weights[Ref(node.id)] = weight
                continue
            result = self._enter(node) if node.bodies else self._judge(node, graph, node.id in exposed)
            for index, desc in enumerate(node.outputs or ()):
                if desc and desc.dtype.is_float:
                    self._extents[Ref(node.id, index)] = result

    def _exposed(self, graph: Graph) -> set[int]:
        """The nodes whose result matters in float32. One that only feeds the cube is rounded anyway."""
        exposed: set[int] = set()
        for node in reversed(graph.nodes.values()):
            colour = BLACK if node.op == OUTPUT else self._list_of(node)
            if colour == BLACK or (colour != WHITE and (node.id in exposed or self._settles(node))):
                exposed.update((node.id, *node.predecessors))
        return exposed

    def _enter(self, node: Node) -> Extent:
        """What goes into a nested graph may come out at any of its outputs."""
        own = node.inputs[: len(node.inputs) - node.captures]
        carried = _worst([self._extent(ref, node, 0) for ref in own if ref])
        results = [carried]
        for body in node.bodies.values():
            self._extents |= dict.fromkeys(map(Ref, body.inputs), carried)
            for id, ref in zip(body.inputs[::-1], node.inputs[len(own) :][::-1], strict=False):
                if ref in self._weights:
                    self._weights[Ref(id)] = self._weights[ref]
                elif ref:
                    self._extents[Ref(id)] = self._extents.get(ref, ORDINARY)
            self._follow(body)
            results += [self._extent(ref, node, 0) for ref in body.results]
        return _worst(results)

    def _judge(self, node: Node, graph: Graph, exposed: bool) -> Extent:
        """Notes whether the node must stay in float32, and gives the extent of its result."""
        if node.op == OUTPUT:
            return ORDINARY
        ports = main_ports(node, graph, self._registry)
        operands = [
            self._extent(ref, node, index) for index, ref in enumerate(node.inputs) if ref and index in ports
        ]
        worst = _worst([*operands, self._growth(node, graph, operands)])
        is_white = self._list_of(node) == WHITE
        if worst.range is Range.UNFIT or (worst.range is Range.DOUBTFUL and exposed and not is_white):
            self.reasons[node.id] = f"its values may not fit float16, because of {worst.cause}"
        if node.op in BOUNDED:
            return Extent(Range.UNIT)
        if self._settles(node) or (is_white and worst.range is not Range.UNFIT):
            return ORDINARY
        if worst.range is Range.UNIT and not self._registry.traits(node) & (Trait.VIEW | Trait.MOVES_DATA):
            return ORDINARY
        return worst

    def _settles(self, node: Node) -> bool:
        """Whether its result is of ordinary size whatever its input."""
        normalizes = self._registry.of(node).op.family is Family.NORMALIZATION and len(node.tensor_names) == 1
        return node.op in BOUNDED | SHRINKING or (
            normalizes and node.op not in ("BatchNormalization", "LogSoftmax")
        )

    def _growth(self, node: Node, graph: Graph, operands: list[Extent]) -> Extent:
        """What the node itself may do to the range."""
        variable = [ref is not None and ref not in self._weights for ref in node.inputs]
        if self._list_of(node) == BLACK and node.op not in BOUNDED:
            return Extent(Range.DOUBTFUL, f"the {node.op} {node.name}")
        if (
            node.op in PRODUCTS
            and all(variable[:2])
            and all(each.range > Range.UNIT for each in operands[:2])
        ):
            return Extent(Range.DOUBTFUL, f"the product {node.name}") if operands else ORDINARY
        if node.op == "Div" and variable[1]:
            return Extent(Range.DOUBTFUL, f"the quotient {node.name}")
        if node.op == "Cast" and (source := graph.input_descs(node)[0]):
            if source.dtype is DType.BOOL:
                return Extent(Range.UNIT)
            if source.dtype.is_float and node.inputs[0]:
                return self._extent(node.inputs[0], node, 0)
            return (
                Extent(Range.DOUBTFUL, f"the integers in {node.name}") if source.dtype.bits > 8 else ORDINARY
            )
        if isinstance(fill := node.attrs.get("value"), Weight):  # ConstantOfShape
            return _extent_of(fill, node, 0)
        return Extent(Range.UNIT) if operands else ORDINARY

    def _extent(self, ref: Ref, reader: Node, index: int) -> Extent:
        weight = self._weights.get(ref)
        if weight is None:
            return self._extents.get(ref, ORDINARY)
        op = self._registry.of(reader).op
        is_table = op.family is Family.INDEXING and index == 0 and weight.desc.rank == 2
        is_filter = op.family in WHITE_FAMILIES and op.family is not Family.ATTENTION
        if not weight.desc.dtype.is_float or (
            (is_table or is_filter or reader.bodies) and weight.desc.elements > LARGEST_INSPECTED
        ):
            return ORDINARY
        extent = _extent_of(weight, reader, index)
        return extent if extent.range is Range.UNFIT or not is_filter else ORDINARY


def main_ports(node: Node, graph: Graph, registry: Registry) -> list[int]:
    """The float inputs that hold the data, as against masks, scales and exponents of another type."""
    metadef = registry.of(node)
    primitive = metadef.primitive
    ports = [primitive.output_port(0), None if node.op == "OneHot" else primitive.input_port(0)]
    types = {port.type for port in ports if port}
    if metadef.op.family is Family.ATTENTION:
        types.add("T2")  # V has a type of its own
    return [
        index
        for index, desc in enumerate(graph.input_descs(node))
        if desc and desc.dtype.is_float and (port := primitive.input_port(index)) and port.type in types
    ]


def _extent_of(weight: Weight, reader: Node, index: int) -> Extent:
    least, most = _magnitudes(weight)
    if reader.op == "Div" and index == 1:
        fits = most <= LARGEST and least >= SMALLEST
        severity = Range.UNFIT if not fits else Range.DOUBTFUL if least * LARGE_FACTOR < 1 else Range.ORDINARY
        return Extent(severity, f"the divisor {most if most > LARGEST else least:.3g} of {reader.name}")
    cause = f"the constant {most:.3g} of {reader.name}"
    if most > LARGEST:
        return Extent(Range.DOUBTFUL if reader.op in CLAMPS else Range.UNFIT, cause)
    if 0 < most < SMALLEST:  # a factor takes the result with it; an epsilon only has to be added exactly
        if index < 2 and reader.op in (*PRODUCTS, "Conv", "FusedConv", "MatMul", "FusedMatMul", "Gemm"):
            return Extent(Range.UNFIT, cause)
        return Extent(Range.DOUBTFUL, cause) if weight.desc.elements == 1 else ORDINARY
    return Extent(Range.DOUBTFUL, cause) if most > LARGE_FACTOR else ORDINARY


def _magnitudes(weight: Weight) -> tuple[float, float]:
    """The least and the greatest magnitude, but for zeros and infinities, which float16 keeps as they are."""
    values = np.abs(_plain(weight.desc, weight))
    values = values[np.isfinite(values) & (values > 0)]
    return (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)


def _plain(desc: TensorDesc, weight: Weight) -> np.typing.NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return desc.unpack(weight.load(keep=False)).astype(np.float32, copy=False)


def _worst(extents: list[Extent]) -> Extent:
    return max(extents, key=lambda extent: extent.range, default=ORDINARY)
