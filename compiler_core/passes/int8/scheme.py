"""A choice of int8 layers, and how it is written into a graph as QuantizeLinear and DequantizeLinear."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from compiler_core.ir import DType, Graph, Node, Ref, Weight
from compiler_core.metadef import Value
from compiler_core.rewrite import Editor, Rule

from .layers import BIAS, DATA, RESIDUAL, WEIGHT, IntegerWeight, Layer
from .ranges import Grid

_PORTS = {DATA: "x", WEIGHT: "w", RESIDUAL: "z"}


@dataclass(frozen=True)
class Scheme:
    graph: Graph
    layers: Mapping[int, Layer]  # by node, in the graph's order
    grids: Mapping[Ref, Grid]  # for what the layers read
    shares_residuals: bool = True

    def without(self, ids: Collection[int]) -> "Scheme":
        return replace(self, layers={id: layer for id, layer in self.layers.items() if id not in ids})

    def only(self, ids: Collection[int]) -> "Scheme":
        return self.without(self.layers.keys() - set(ids))

    def rounds_residual(self, layer: Layer) -> bool:
        """Whether int8 layers alone read its residual branch, and one of them needs it as integers."""
        ref = layer.residual
        if ref is None or not self.shares_residuals:
            return False
        readers = [self.layers.get(id) for id in self.graph.users[ref.node] if ref in self.graph[id].inputs]
        return all(readers) and any(reader and reader.data == ref for reader in readers)

    def rounded(self, layer: Layer, inputs: list[Value]) -> list[Value]:
        """A layer's float inputs, as int8 leaves them."""
        inputs = list(inputs)
        inputs[DATA] = self.grids[layer.data].rounded(inputs[DATA])
        if layer.weight:
            inputs[WEIGHT] = layer.weight.restored().astype(inputs[WEIGHT].dtype, copy=False)
        if layer.bias:
            inputs[BIAS : BIAS + 1] = [layer.bias.load()]
        if layer.residual and self.rounds_residual(layer):
            inputs[RESIDUAL] = self.grids[layer.residual].rounded(inputs[RESIDUAL])
        return inputs

    def install(self, editor: Editor) -> None:
        writer = _Writer(editor, self.grids)
        for id, layer in self.layers.items():
            quantize_layer(writer, layer)
            editor.commit(QUANTIZE.name, QUANTIZE.source, id)
            if layer.bias:
                correct_bias(writer, layer.node, layer.bias)
                editor.commit(BIASES.name, BIASES.source, id)
        for id, layer in self.layers.items():
            if layer.residual and self.rounds_residual(layer):
                quantize_residual(writer, layer.node, layer.residual)
                editor.commit(RESIDUALS.name, RESIDUALS.source, id)


class _Writer:
    """Each tensor is quantised once. Each reader restores it for itself, and later takes that step in."""

    def __init__(self, editor: Editor, grids: Mapping[Ref, Grid]) -> None:
        self._editor, self._grids = editor, grids
        self._made: dict[Ref | IntegerWeight, list[Ref]] = {}  # the inputs of a DequantizeLinear

    def feed_tensor(self, reader: Node, port: int, ref: Ref) -> None:
        producer = self._editor[ref.node]
        if ref not in self._made:
            grid, near = self._grids[ref], producer if producer.is_operator else reader
            scale = self._constant(
                Weight.of(np.array(grid.scale, np.float32)), f"{producer.name}/scale", near
            )
            zero = self._constant(Weight.of(np.array(grid.zero, np.int8)), f"{producer.name}/zero", near)
            note = "{} reads {} as int8, from {:.4g} to {:.4g}.".format(
                reader.name, producer.name, *grid.ends
            )
            steps = self._editor.add(
                "QuantizeLinear", [ref, scale, zero], near=near, name=rounder_name(producer), note=note
            )
            self._made[ref] = [Ref(steps.id), scale, zero]
        self._feed(reader, port, self._made[ref])

    def feed_weight(self, reader: Node, weight: IntegerWeight) -> None:
        if weight not in self._made:
            name = self._editor[reader.predecessors[WEIGHT]].name
            steps = self._constant(weight.steps, f"{name}/int8", reader)
            self._made[weight] = [steps, self._constant(weight.scales, f"{name}/scales", reader)]
        self._feed(reader, WEIGHT, self._made[weight], axis=weight.axis)

    def feed_bias(self, reader: Node, bias: Weight) -> None:
        inputs = list(self._editor[reader.id].inputs)
        inputs[BIAS : BIAS + 1] = [self._constant(bias, f"{reader.name}/bias", reader)]
        self._editor.update(reader.id, inputs=tuple(inputs))

    def _constant(self, weight: Weight, name: str, near: Node) -> Ref:
        return Ref(self._editor.add_constant(weight, near=near, name=name).id)

    def _feed(self, reader: Node, port: int, quantized: list[Ref], **attrs: int) -> None:
        if (dtype := reader.desc().dtype) is not DType.FLOAT32:
            attrs["output_dtype"] = dtype.code
        name = f"{reader.name}/Dequantize_{_PORTS[port]}"
        inputs = list(self._editor[reader.id].inputs)
        inputs[port] = Ref(self._editor.add("DequantizeLinear", quantized, attrs, near=reader, name=name).id)
        self._editor.update(reader.id, inputs=tuple(inputs))


def rounder_name(producer: Node) -> str:
    return f"{producer.name}/Quantize"


def quantize_layer(writer: _Writer, layer: Layer) -> None:
    """Rounds a layer's input to int8 within its calibrated range, and its weight with a scale for each
    output channel."""
    writer.feed_tensor(layer.node, DATA, layer.data)
    if layer.weight:
        writer.feed_weight(layer.node, layer.weight)


def correct_bias(writer: _Writer, reader: Node, bias: Weight) -> None:
    """A layer's bias takes back what its rounded weights add to each channel, on the average input."""
    writer.feed_bias(reader, bias)


def quantize_residual(writer: _Writer, reader: Node, residual: Ref) -> None:
    """A residual branch reads the int8 copy that another layer needs, so that no float one is stored."""
    writer.feed_tensor(reader, RESIDUAL, residual)


QUANTIZE, BIASES, RESIDUALS = Rule.of(quantize_layer), Rule.of(correct_bias), Rule.of(quantize_residual)
