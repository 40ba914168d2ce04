"""Finds the nodes that float16 would spoil, from the graph alone.

Float16 holds magnitudes from 6e-5 to 65504. We take it that ordinary activations fit, and follow the
tensors that may not: a mask of -3.4e38, a square, a sum. Such a tensor stays in float32 until an op brings
it back into range, as Softmax does:

    keep ─ Mul(-3.4e38) ─ Add ─ Softmax ─ MatMul
           └───── float32 ──────────┘
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ..ir import CONSTANT, INPUT, DType, Graph, Node, Ref, Weight
from ..metadef import Family, Registry, Trait
from .mixlist import data_ports
from .overrides import BLACK, GREY, WHITE

LARGEST, SMALLEST = float(np.finfo(np.float16).max), float(np.finfo(np.float16).smallest_normal)
TINY, HUGE = SMALLEST / 16, LARGEST / 16  # a factor beyond these takes an ordinary activation out of range
# Embeddings set the scale of a residual stream, whose outliers grow ten thousand times larger. Most have a
# root mean square near 0.1. T5's have 13 to 23, and Flan-T5's stream passes 100,000.
LARGE_EMBEDDING = 5
LARGE_FACTOR = 256  # an ordinary activation times this still fits

# Compile time must not grow with the weights. So in all but a small model, large filters and embedding tables
# are not read: they were trained, and are taken to fit. Both limits count elements.
SMALL_WEIGHT, SMALL_MODEL = 1 << 14, 1 << 20

SUMS = {"Add", "Sum", "AddLayerNormalization"}
PRODUCTS = {"Mul", "MulAdd"}
CLAMPS = {"Clip", "Min", "Max"}
SOFTMAXES = {"Softmax", "LogSoftmax", "Exp"}  # the last for one that is spelled out
BOUNDED = {"Sigmoid", "HardSigmoid", "Tanh", "Erf", "Softsign", "Sign", "Sin", "Cos", "Softmax", "Hardmax"}
COPIES = Trait.VIEW | Trait.MOVES_DATA


class Range(IntEnum):
    UNIT = 0  # within ±1, so a product with it does not grow
    ORDINARY = 1
    DOUBTFUL = 2  # it might not fit
    UNFIT = 3  # a constant says that it does not


class Extent(NamedTuple):
    range: Range
    cause: str = ""
    pins: bool = False  # the node that meets it must stay in float32, whatever becomes of the result


UNIT, ORDINARY = Extent(Range.UNIT), Extent(Range.ORDINARY)


class Hazards:
    """`reasons` says, for each node that should stay in float32, why."""

    def __init__(self, graph: Graph, registry: Registry, list_of: Callable[[Node], str]) -> None:
        self.reasons: dict[int, str] = {}
        self._registry, self._list_of = registry, list_of
        self._extents: dict[Ref, Extent] = {}
        self._exposed: set[int] = set()  # nodes whose result matters in float32
        self._scores: set[int] = set()  # nodes whose result goes into a Softmax, and so may hold a mask
        self._is_small = sum(n.desc().elements for n in graph.walk() if n.op == CONSTANT) <= SMALL_MODEL
        self._follow(graph)

    def _follow(self, graph: Graph) -> None:
        for node in reversed(list(graph)):
            self._look_back(node, graph)
        for node in graph.operators:
            result = self._enter(node, graph) if node.bodies else self._judge(node, graph)
            for index, desc in enumerate(node.outputs or ()):
                if desc and desc.dtype.is_float:
                    self._extents[Ref(node.id, index)] = Extent(result.range, result.cause)

    def _look_back(self, node: Node, graph: Graph) -> None:
        """What reaches the cube at its full size is rounded there anyway, so it is no use to keep it."""
        colour = self._list_of(node)
        if colour == BLACK or (
            colour == GREY and (node.id in self._exposed or self._may_shrink(node, graph))
        ):
            self._exposed.update((node.id, *node.predecessors))
        sources: Iterable[Ref | None] = ()
        if colour == WHITE and self._family(node) is Family.ATTENTION:
            sources = node.inputs[3:4]  # the mask
        elif node.op in SOFTMAXES or (node.id in self._scores and not self._settles(node)):
            sources = node.inputs[2:] if colour == WHITE else node.inputs
        self._scores.update(ref.node for ref in sources if ref)
        self._exposed.update(ref.node for ref in sources if ref)

    def _enter(self, node: Node, graph: Graph) -> Extent:
        """Follows nested graphs. What is carried round a loop may come out at any of its outputs."""
        given = [self._extent(ref, node, 0, graph) if ref else ORDINARY for ref in node.inputs]
        own = len(given) - node.captures
        results = [carried := _worst([ORDINARY, *given[:own]])]
        for body in node.bodies.values():
            extents = [carried] * (len(body.inputs) - node.captures) + given[own:]
            self._extents.update(zip(map(Ref, body.inputs), extents, strict=True))
            self._follow(body)
            results += [self._extent(ref, node, 0, body) for ref in body.results]
        return _worst(results)

    def _judge(self, node: Node, graph: Graph) -> Extent:
        """Notes whether the node must stay in float32, and gives the extent of its result."""
        ports = data_ports(node, graph.input_descs(node), self._registry)
        operands = [
            self._extent(ref, node, i, graph) for i, ref in enumerate(node.inputs) if ref and i in ports
        ]
        growth = self._growth(node, graph, operands)
        found = [*operands, growth]
        if self._list_of(node) == WHITE:  # the cube takes its chance, except with a mask that it adds
            addends = operands[2:] if node.id in self._scores else []
            found = [each for each in found if each.range is Range.UNFIT or each.pins] + addends
        worst = _worst([*found, UNIT] if found else [])
        matters = node.id in self._exposed and worst.range is Range.DOUBTFUL
        if matters or worst.range is Range.UNFIT or any(each.pins for each in found):
            self.reasons[node.id] = f"its values may not fit float16, because of {worst.cause}"
        if node.op in SUMS and worst.range is Range.UNFIT and node.id not in self._scores:
            # What is added to a large residual stream is what makes it large.
            for id in node.predecessors:
                if self._list_of(graph[id]) == WHITE:
                    self.reasons.setdefault(id, self.reasons[node.id])
        if node.op in BOUNDED:
            return UNIT
        if node.op == "Exp":  # it turns a mask into zeros
            return growth
        is_copy = node.op == "Cast" or self._registry.traits(node) & COPIES
        return ORDINARY if self._settles(node) or (worst.range is Range.UNIT and not is_copy) else worst

    def _family(self, node: Node) -> Family:
        return self._registry.of(node).op.family

    def _settles(self, node: Node) -> bool:
        """Whether its result is of ordinary size whatever its input."""
        normalizes = self._family(node) is Family.NORMALIZATION and node.op != "BatchNormalization"
        return node.op in BOUNDED or node.op == "Log" or (normalizes and not any(node.tensor_names[1:]))

    def _may_shrink(self, node: Node, graph: Graph) -> bool:
        if node.op == "Mul":
            return any(graph[id].op == CONSTANT for id in node.predecessors)
        keeps_size = node.op in ("Add", "Cast") or self._family(node) is Family.ACTIVATION
        return (
            self._settles(node)
            or node.op in CLAMPS
            or not (keeps_size or self._registry.traits(node) & COPIES)
        )

    def _growth(self, node: Node, graph: Graph, operands: list[Extent]) -> Extent:
        """What the node itself may do to the range."""
        variables = [ref for ref in node.inputs[:2] if ref and graph[ref.node].op != CONSTANT]
        if isinstance(fill := node.attrs.get("value"), Weight):  # ConstantOfShape
            return _extent_of(fill, node, is_factor=False)
        if node.op == "Cast" and not operands and (source := graph.input_descs(node)[0]):
            wide = Extent(Range.DOUBTFUL, f"the integers in {node.name}")
            return UNIT if source.dtype is DType.BOOL else wide if source.dtype.bits > 8 else ORDINARY
        if self._list_of(node) == BLACK:
            return Extent(Range.DOUBTFUL, f"the {node.op} {node.name}")
        if node.op == "Div" and node.inputs[1] in variables:
            return Extent(Range.DOUBTFUL, f"the quotient {node.name}")
        if len(variables) == 2 and node.op in PRODUCTS and UNIT not in operands[:2]:
            return Extent(Range.DOUBTFUL, f"the product {node.name}")
        is_product = len(variables) == 2 and self._family(node) is Family.MATRIX
        if is_product and self._source(variables[0], graph) == self._source(variables[1], graph):
            return Extent(Range.DOUBTFUL, f"the sums of squares in {node.name}", pins=True)
        return UNIT if operands else ORDINARY

    def _source(self, ref: Ref, graph: Graph) -> Ref:
        """The tensor of which this is a reshaped or transposed copy."""
        while (node := graph[ref.node]).op == "Transpose" or Trait.VIEW in self._registry.traits(node):
            assert node.inputs[0] is not None
            ref = node.inputs[0]
        return ref

    def _extent(self, ref: Ref, reader: Node, index: int, graph: Graph) -> Extent:
        producer, colour = graph[ref.node], self._list_of(reader)
        weight = producer.weight if producer.op == CONSTANT else None
        extent = self._extents.get(ref, ORDINARY)
        if producer.op == INPUT:
            weight = producer.attrs.get("default")
            if producer.id in self._scores and (colour != WHITE or index > 1):
                extent = _worst(
                    [extent, Extent(Range.DOUBTFUL, f"the input {producer.name}, which may be a mask")]
                )
        if weight is None or not weight.desc.dtype.is_float or weight.desc.dtype is DType.FLOAT16:
            return extent
        is_large = weight.desc.elements > SMALL_WEIGHT
        if reader.op == "Gather" and is_large and (size := _typical(weight)) > LARGE_EMBEDDING:
            return Extent(Range.UNFIT, f"the large values in {producer.name}, typically {size:.3g}")
        is_trained = producer.id not in self._scores and (
            colour != GREY or self._family(reader) is Family.INDEXING
        )
        if is_trained and is_large and not self._is_small:
            return extent
        if reader.op == "Div" and index == 1:
            return _worst([extent, _extent_of_divisor(weight, reader)])
        return _worst(
            [extent, _extent_of(weight, reader, index < 2 and (reader.op in PRODUCTS or colour == WHITE))]
        )


def _extent_of(weight: Weight, reader: Node, is_factor: bool) -> Extent:
    most = _magnitudes(weight)[1]
    cause = f"the constant {most:.3g} of {reader.name}"
    if most > LARGEST and reader.op not in CLAMPS:  # a huge limit is never reached
        return Extent(Range.UNFIT, cause)
    if is_factor and not TINY <= most <= HUGE:  # it takes the result with it, where an addend does not
        return Extent(Range.UNFIT, cause)
    is_epsilon = most < SMALLEST and weight.desc.elements == 1
    return Extent(Range.DOUBTFUL, cause) if is_epsilon or most > LARGE_FACTOR else ORDINARY


def _extent_of_divisor(weight: Weight, reader: Node) -> Extent:
    least, most = _magnitudes(weight)
    cause = f"the divisor {most if most > LARGEST else least:.3g} of {reader.name}"
    if least < 1 / LARGEST or most > 1 / TINY:
        return Extent(Range.UNFIT, cause)
    if most > LARGEST or least < 1 / LARGE_FACTOR:
        return Extent(Range.DOUBTFUL, cause, pins=most > LARGEST)
    return ORDINARY


def _magnitudes(weight: Weight) -> tuple[float, float]:
    """The least and the greatest magnitude, but for zeros and infinities, which float16 keeps as they are."""
    with np.errstate(over="ignore"):
        values = np.abs(weight.load(keep=False).astype(np.float32, copy=False))
    values = values[np.isfinite(values) & (values > 0)]
    return (float(values.min()), float(values.max())) if values.size else (1.0, 1.0)


def _typical(weight: Weight) -> float:
    """The root mean square of a sample; zero if there is none to be had cheaply."""
    sample = weight.sample()
    values = np.zeros(0) if sample is None else sample.astype(np.float64)
    values = values[np.isfinite(values)]
    return float(np.sqrt(np.square(values).mean())) if values.size else 0.0


def _worst(extents: list[Extent]) -> Extent:
    return max(extents, key=lambda extent: (extent.range, extent.pins), default=ORDINARY)
