"""TFLite's hybrid kernels take float activations and int8 weights, and quantise the former as they run.

ONNX has no such kernels, so the conversion dequantises the weights instead, and must agree with that model.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from tensorflow.lite.python import schema_py_generated as schema


def keep_activations_in_float(model: Any) -> None:
    """tf2onnx would quantise those of some layers, though not as TFLite does."""
    for op in (op for graph in model.subgraphs for op in graph.operators or ()):
        if getattr(op.builtinOptions, "asymmetricQuantizeInputs", False):
            op.builtinOptions.asymmetricQuantizeInputs = False


def dequantize_weights(model: Any) -> bool:
    """Whether the model has had a hybrid kernel."""
    weights = {id(x): x for graph in model.subgraphs for x in _hybrid_weights(model, graph)}
    for tensor in weights.values():
        buffer = schema.BufferT()
        buffer.data = _dequantized(tensor, model.buffers[tensor.buffer].data).ravel().view(np.uint8)
        tensor.type, tensor.quantization, tensor.buffer = schema.TensorType.FLOAT32, None, len(model.buffers)
        model.buffers.append(buffer)
    return bool(weights)


def _hybrid_weights(model: Any, graph: Any) -> list[Any]:
    found = []
    for op in graph.operators or ():
        opcode = model.operatorCodes[op.opcodeIndex]
        code = max(opcode.builtinCode, opcode.deprecatedBuiltinCode)  # older files have only the second
        gives_floats = any(graph.tensors[each].type == schema.TensorType.FLOAT32 for each in op.outputs)
        if gives_floats and code != schema.BuiltinOperator.DEQUANTIZE:
            found += [graph.tensors[each] for each in op.inputs if each >= 0]
    quantized = (x for x in found if x.type == schema.TensorType.INT8 and x.quantization)
    return [
        x for x in quantized if x.quantization.scale is not None and model.buffers[x.buffer].data is not None
    ]


def _dequantized(tensor: Any, data: Any) -> Any:
    """Their zero point is always 0."""
    sizes = [1] * len(tensor.shape)
    sizes[tensor.quantization.quantizedDimension] = -1
    integers = np.asarray(data, np.uint8).view(np.int8).reshape(tensor.shape)
    return (integers * np.reshape(tensor.quantization.scale, sizes)).astype(np.float32)
