"""Writes networks as ONNX graphs with random weights, in the form that PyTorch exports them."""

from itertools import count
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

WEIGHTS = "weights.bin"
BLOCK = 1 << 20


class Value(NamedTuple):
    name: str
    channels: int = 0  # or features


class Builder:
    """Matrices and filters are windows on one file of random numbers, which compiling never reads."""

    def __init__(self) -> None:
        self._nodes, self._inputs, self._weights = [], [], []
        self._numbers = count()
        self._random = np.random.default_rng(0)
        self._largest = 0

    def input(self, name: str, shape: tuple[int, ...], dtype: int = TensorProto.FLOAT) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return Value(name, shape[1])

    def op(self, op: str, *inputs: Any, channels: int | None = None, **attrs: Any) -> Value:
        """Inputs that are not values become constants; None leaves one out."""
        values = [each if isinstance(each, Value) else self.constant(each) for each in inputs]
        name = f"{op}_{next(self._numbers)}"
        self._nodes.append(helper.make_node(op, [each.name for each in values], [name], name, **attrs))
        return Value(name, channels or values[0].channels)

    def constant(self, value: Any) -> Value:
        if value is None:
            return Value("")
        array = np.asarray(value)
        name = f"constant_{next(self._numbers)}"
        array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self._weights.append(numpy_helper.from_array(array, name))
        return Value(name)

    def vector(self, size: int) -> Value:
        return self.constant(self._random.uniform(0.5, 1.5, size))

    def weight(self, *shape: int) -> Value:
        number = next(self._numbers)
        tensor = TensorProto(name=f"weight_{number}", data_type=TensorProto.FLOAT, dims=shape)
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in {"location": WEIGHTS, "offset": 4 * number, "length": 4 * prod(shape)}.items():
            tensor.external_data.add(key=key, value=str(value))
        self._weights.append(tensor)
        self._largest = max(self._largest, number + prod(shape))
        return Value(tensor.name)

    def conv(
        self, x: Value, channels: int, size: Any, stride: int = 1, groups: int = 1, pad: Any = None
    ) -> Value:
        window = (size, size) if isinstance(size, int) else size
        pads = [each // 2 if pad is None else pad for each in window] * 2
        weights = self.weight(channels, x.channels // groups, *window), self.vector(channels)
        attrs = {"kernel_shape": window, "strides": [stride] * 2, "pads": pads, "group": groups}
        return self.op("Conv", x, *weights, channels=channels, **attrs)

    def batch_norm(self, x: Value) -> Value:
        return self.op("BatchNormalization", x, *(self.vector(x.channels) for _ in range(4)))

    def relu(self, x: Value) -> Value:
        return self.op("Relu", x)

    def silu(self, x: Value) -> Value:
        return self.op("Mul", x, self.op("Sigmoid", x))

    def gelu(self, x: Value) -> Value:
        gate = self.op("Add", self.op("Erf", self.op("Div", x, 2**0.5)), 1.0)
        return self.op("Mul", self.op("Mul", x, gate), 0.5)

    def pool(
        self, x: Value, size: int, stride: int, pad: int = 0, op: str = "MaxPool", **attrs: Any
    ) -> Value:
        return self.op(op, x, kernel_shape=[size] * 2, strides=[stride] * 2, pads=[pad] * 4, **attrs)

    def concat(self, *parts: Value) -> Value:
        return self.op("Concat", *parts, axis=1, channels=sum(part.channels for part in parts))

    def gemm(self, x: Value, features: int) -> Value:
        weights = self.weight(features, x.channels), self.vector(features)
        return self.op("Gemm", x, *weights, channels=features, transB=1)

    def linear(self, x: Value, features: int) -> Value:
        product = self.op("MatMul", x, self.weight(x.channels, features), channels=features)
        return self.op("Add", product, self.vector(features))

    def layer_norm(self, x: Value) -> Value:
        return self.op("LayerNormalization", x, self.vector(x.channels), self.vector(x.channels), axis=-1)

    def classifier(self, x: Value) -> Value:
        return self.gemm(self.op("Flatten", self.op("GlobalAveragePool", x)), 1000)

    def save(self, outputs: list[Value], path: Path) -> Path:
        results = [helper.make_tensor_value_info(each.name, TensorProto.FLOAT, None) for each in outputs]
        graph = helper.make_graph(self._nodes, path.stem, self._inputs, results, self._weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
        block = self._random.normal(0, 0.02, BLOCK).astype(np.float32).tobytes()
        with path.with_name(WEIGHTS).open("ab") as file:
            while file.tell() < 4 * self._largest:
                file.write(block)
        return path
