"""Finds the nodes whose values may not fit float16, from the graph alone.

Float16 holds magnitudes from 6e-5 to 65504. We take it that ordinary activations fit, and follow the
tensors that may not: a mask of -3.4e38, a square, a sum. Such a tensor stays in float32 until an op brings
it back into range, as Softmax does:

    keep ─ Mul(-3.4e38) ─ Add ─ Softmax ─ MatMul
           └───── float32 ──────────┘

A backward sweep finds where precision matters, and a forward sweep gives each tensor its range.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from compiler_core.ir import CONSTANT, INPUT, DType, Graph, Node, Ref, Weight
from compiler_core.metadef import Family, Registry, Trait

from .mixlist import data_ports
from .overrides import BLACK, GREY, WHITE
from .value_ranges import (
    CLAMPS,
    ORDINARY,
    UNIT,
    Magnitude,
    ValueRange,
    of_constant,
    of_divisor,
    of_embeddings,
    widest,
)

# Compile time must not grow with the weights. So in all but a small model, large filters and embedding tables
# are not read: they were trained, and are taken to fit. Both limits count elements.
SMALL_WEIGHT, SMALL_MODEL = 1 << 14, 1 << 20

SUMS = {"Add", "Sum", "AddLayerNormalization"}
PRODUCTS = {"Mul", "MulAdd"}
SOFTMAXES = {"Softmax", "LogSoftmax", "Exp"}  # the last for one that is decomposed
BOUNDED = {"Sigmoid", "HardSigmoid", "Tanh", "Erf", "Softsign", "Sign", "Sin", "Cos", "Softmax", "Hardmax"}
PERIODIC = {"Sin", "Cos"}
COPIES = Trait.VIEW | Trait.MOVES_DATA


class RangeAnalysis:
    """`reasons` says, for each node that should stay in float32, why."""

    def __init__(self, graph: Graph, registry: Registry, list_of: Callable[[Node], str]) -> None:
        self.reasons: dict[int, str] = {}
        self.unfit: set[int] = set()  # those that a constant puts out of range, whatever the inputs
        self._registry, self._list_of = registry, list_of
        self._ranges: dict[Ref, ValueRange] = {}
        self._exposed: set[int] = set()  # nodes whose result matters in float32
        self._scores: set[int] = set()  # nodes whose result goes into a Softmax, and so may hold a mask
        self._angles: set[int] = set()  # nodes whose result goes into a Sin or a Cos
        self._logged: dict[int, str] = {}  # nodes whose result goes into a Log, and its name
        self._is_small = sum(n.desc().elements for n in graph.walk() if n.op == CONSTANT) <= SMALL_MODEL
        self._follow(graph)

    def _follow(self, graph: Graph) -> None:
        for node in reversed(list(graph)):
            self._look_back(node, graph)
            self._look_back_from_angle(node)
            self._look_back_from_log(node)
        for node in graph.operators:
            result = self._enter(node, graph) if node.bodies else self._analyse(node, graph)
            for index, desc in enumerate(node.outputs or ()):
                if desc and desc.dtype.is_float:
                    self._ranges[Ref(node.id, index)] = ValueRange(result.magnitude, result.cause)

    def _look_back(self, node: Node, graph: Graph) -> None:
        """What reaches the cube at its full size is rounded there anyway, so it is no use to keep it."""
        colour = self._list_of(node)
        matters = node.id in self._exposed or self._may_shrink(node, graph)
        if colour == BLACK or (colour == GREY and matters):
            self._exposed.update((node.id, *node.predecessors))
        sources: Iterable[Ref | None] = ()
        if colour == WHITE and self._family(node) is Family.ATTENTION:
            sources = node.inputs[3:4]  # the mask
        elif node.op in SOFTMAXES or (node.id in self._scores and not self._settles(node)):
            sources = node.inputs[2:] if colour == WHITE else node.inputs
        self._scores.update(ref.node for ref in sources if ref)
        self._exposed.update(ref.node for ref in sources if ref)

    def _look_back_from_angle(self, node: Node) -> None:
        """An angle such as position × frequency needs all its digits, even where a MatMul makes it."""
        carries = self._list_of(node) != WHITE or self._family(node) is Family.MATRIX
        if node.op in PERIODIC or (node.id in self._angles and carries and not self._settles(node)):
            self._angles.update(node.predecessors)
            self._exposed.update(node.predecessors)

    def _look_back_from_log(self, node: Node) -> None:
        """Log tells apart the small probabilities that float16 flushes to zero."""
        reader = self._logged.get(node.id)
        if reader and node.is_operator and self._list_of(node) == GREY:
            self.reasons[node.id] = f"float16 would flush to zero the small values that {reader} reads"
        hands_on = node.op in ("Add", "Sub", "Cast", *CLAMPS) or self._registry.traits(node) & COPIES
        if node.op == "Log" or (reader and hands_on):
            self._logged.update(dict.fromkeys(node.predecessors, reader or node.name))

    def _enter(self, node: Node, graph: Graph) -> ValueRange:
        """Follows nested graphs. What is carried round a loop may come out at any of its outputs."""
        given = [self._range_of(ref, node, 0, graph) if ref else ORDINARY for ref in node.inputs]
        own = len(given) - node.captures
        results = [carried := widest([ORDINARY, *given[:own]])]
        for body in node.bodies.values():
            ranges = [carried] * (len(body.inputs) - node.captures) + given[own:]
            self._ranges.update(zip(map(Ref, body.inputs), ranges, strict=True))
            self._follow(body)
            results += [self._range_of(ref, node, 0, body) for ref in body.results]
        return widest(results)

    def _analyse(self, node: Node, graph: Graph) -> ValueRange:
        """Notes whether the node must stay in float32, and gives the range of its result."""
        ports = set(data_ports(node, graph.input_descs(node), self._registry))
        operands = [
            self._range_of(ref, node, i, graph) for i, ref in enumerate(node.inputs) if ref and i in ports
        ]
        growth = self._growth(node, graph, operands)
        found = [*operands, growth]
        is_angle = node.id in self._angles and self._family(node) is Family.MATRIX
        if self._list_of(node) == WHITE and not is_angle:  # the cube takes its chance, but not with a mask
            addends = operands[2:] if node.id in self._scores else []
            found = [each for each in found if each.magnitude is Magnitude.UNFIT or each.pins] + addends
        worst = widest([*found, UNIT] if found else [])
        matters = node.id in self._exposed and worst.magnitude is Magnitude.DOUBTFUL
        if matters or worst.magnitude is Magnitude.UNFIT or any(each.pins for each in found):
            self.reasons[node.id] = f"its values may not fit float16, because of {worst.cause}"
        if worst.magnitude is Magnitude.UNFIT:
            self.unfit.add(node.id)
        if node.op in SUMS and worst.magnitude is Magnitude.UNFIT and node.id not in self._scores:
            # What is added to a large residual stream is what makes it large.
            for id in node.predecessors:
                if self._list_of(graph[id]) == WHITE:
                    self.reasons.setdefault(id, self.reasons[node.id])
        if node.op in BOUNDED:
            return UNIT
        if node.op == "Exp":  # it turns a mask into zeros
            return growth
        is_copy = node.op == "Cast" or self._registry.traits(node) & COPIES
        return (
            ORDINARY if self._settles(node) or (worst.magnitude is Magnitude.UNIT and not is_copy) else worst
        )

    def _family(self, node: Node) -> Family:
        return self._registry.of(node).op.family

    def _settles(self, node: Node) -> bool:
        """Whether its result is of ordinary size whatever its input."""
        normalizes = self._family(node) is Family.NORMALIZATION and node.op != "BatchNormalization"
        return node.op in BOUNDED or node.op == "Log" or (normalizes and not any(node.tensor_names[1:]))

    def _may_shrink(self, node: Node, graph: Graph) -> bool:
        if node.op == "Mul":
            return any(graph[id].op == CONSTANT for id in node.predecessors)
        if self._settles(node) or node.op in CLAMPS:
            return True
        keeps_size = node.op in ("Add", "Cast") or self._family(node) is Family.ACTIVATION
        return not keeps_size and not self._registry.traits(node) & COPIES

    def _growth(self, node: Node, graph: Graph, operands: list[ValueRange]) -> ValueRange:
        """What the node itself may do to the range."""
        variables = [ref for ref in node.inputs[:2] if ref and graph[ref.node].op != CONSTANT]
        if isinstance(fill := node.attrs.get("value"), Weight):  # ConstantOfShape
            return of_constant(fill, node, is_factor=False)
        if node.op == "Cast" and not operands and (source := graph.input_descs(node)[0]):
            wide = ValueRange(Magnitude.DOUBTFUL, f"the integers in {node.name}")
            return UNIT if source.dtype is DType.BOOL else wide if source.dtype.bits > 8 else ORDINARY
        if self._list_of(node) == BLACK:
            return ValueRange(Magnitude.DOUBTFUL, f"the {node.op} {node.name}")
        if node.op == "Div" and node.inputs[1] in variables:
            return ValueRange(Magnitude.DOUBTFUL, f"the quotient {node.name}")
        if len(variables) == 2 and node.op in PRODUCTS and UNIT not in operands[:2]:
            return ValueRange(Magnitude.DOUBTFUL, f"the product {node.name}")
        is_product = len(variables) == 2 and self._family(node) is Family.MATRIX
        if is_product and self._source(variables[0], graph) == self._source(variables[1], graph):
            return ValueRange(Magnitude.DOUBTFUL, f"the sums of squares in {node.name}", pins=True)
        return UNIT if operands else ORDINARY

    def _source(self, ref: Ref, graph: Graph) -> Ref:
        """The tensor of which this is a reshaped or transposed copy."""
        while (node := graph[ref.node]).op == "Transpose" or Trait.VIEW in self._registry.traits(node):
            assert node.inputs[0] is not None
            ref = node.inputs[0]
        return ref

    def _range_of(self, ref: Ref, reader: Node, index: int, graph: Graph) -> ValueRange:
        """The range of one of a node's operands."""
        producer = graph[ref.node]
        found = [self._ranges.get(ref, ORDINARY)]
        is_added = self._list_of(reader) != WHITE or index > 1
        if producer.op == INPUT and producer.id in self._scores and is_added:
            found.append(ValueRange(Magnitude.DOUBTFUL, f"the input {producer.name}, which may be a mask"))
        weight = None if producer.is_operator else producer.attrs.get("value", producer.attrs.get("default"))
        if weight and weight.desc.dtype.is_float and weight.desc.dtype is not DType.FLOAT16:
            found.append(self._inspect(weight, producer, reader, index))
        return widest(found)

    def _inspect(self, weight: Weight, producer: Node, reader: Node, index: int) -> ValueRange:
        colour = self._list_of(reader)
        if weight.desc.elements > SMALL_WEIGHT and producer.id not in self._scores:
            if reader.op == "Gather" and (of_table := of_embeddings(weight, producer.name)) != ORDINARY:
                return of_table
            is_trained = colour != GREY or self._family(reader) is Family.INDEXING
            if is_trained and not self._is_small:
                return ORDINARY
        if reader.op == "Div" and index == 1:
            return of_divisor(weight, reader)
        return of_constant(weight, reader, is_factor=index < 2 and (reader.op in PRODUCTS or colour == WHITE))
