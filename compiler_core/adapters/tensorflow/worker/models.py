"""TensorFlow's three kinds of file. Each tells tf2onnx what to convert, and runs by its own runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format  # type: ignore[import-untyped]
from tf2onnx import tf_loader

from ...workers.child.scripts import ScriptError
from .hybrid import with_float_weights

NO_RESULTS = ("NoOp", "Const", "Placeholder", "PlaceholderWithDefault", "Assert", "SaveV2", "ReadVariableOp")
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")

Values = Mapping[str, Any]


class FrozenGraph:
    """Its inputs are its placeholders, and its outputs whatever nothing reads."""

    def __init__(self, path: Path) -> None:
        self.stored = tf.compat.v1.GraphDef()
        if path.suffix.lower() == ".pbtxt":
            text_format.Parse(path.read_text("utf-8-sig"), self.stored)
        else:
            self.stored.ParseFromString(path.read_bytes())
        if any(node.op in VARIABLES for node in self.stored.node):
            raise ScriptError(
                f"{path.name} is not frozen: it lacks its variables' values. Open the SavedModel."
            )
        self.graph = imported(self.stored)
        operations = self.graph.get_operations()
        self.inputs = [op.outputs[0].name for op in operations if op.type == "Placeholder"]
        ends = (op for op in operations if op.outputs and not any(each.consumers() for each in op.outputs))
        self.outputs = [each.name for op in ends if op.type not in NO_RESULTS for each in _results(op)]
        if not self.outputs:
            raise ScriptError(f"{path.name} is a TensorFlow graph that computes nothing")

    def source(self) -> dict[str, Any]:
        """The arguments of tf2onnx's `process_tf_graph`."""
        names = {"input_names": self.inputs, "output_names": self.outputs}
        inlined = (
            tf_loader.tf_optimize(self.inputs, self.outputs, self.stored) if self._calls else self.stored
        )
        return {"tf_graph": imported(inlined), **names}

    @property
    def _calls(self) -> bool:
        return any(node.op.endswith("PartitionedCall") for node in self.stored.node)

    def run(self, inputs: Values) -> Values:
        return self.record(inputs, self.outputs)

    def record(self, inputs: Values, names: Sequence[str]) -> Values:
        return _fetch(self.graph, inputs, names)


class SavedModel:
    """Its signature `serving_default`, or else its first."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        signatures = [name for name in self.loaded.signatures if not name.startswith("_")]
        if not signatures:
            raise ScriptError(
                f"{path.name} has no signature. Save it with `signatures=`, or Keras's `export`."
            )
        self.key = "serving_default" if "serving_default" in signatures else signatures[0]

    @cached_property
    def loaded(self) -> Any:
        return tf.saved_model.load(self.path, tags=["serve"])

    @cached_property
    def frozen(self) -> Any:
        more = {"return_initialized_tables": True, "return_tensors_to_rename": True}
        return tf_loader.from_saved_model(self.path, None, None, "serve", [self.key], **more)

    def source(self) -> dict[str, Any]:
        graph, inputs, outputs, tables, renamed = self.frozen
        names = {"input_names": inputs, "output_names": outputs, "tensors_to_rename": renamed}
        return {"tf_graph": imported(graph), "initialized_tables": tables, **names}

    def run(self, inputs: Values) -> Values:
        """Not the frozen graph, as freezing is a part of the conversion that is to be checked."""
        results = self.loaded.signatures[self.key](**{name: tf.constant(x) for name, x in inputs.items()})
        return {name: each.numpy() for name, each in results.items()}

    def record(self, inputs: Values, names: Sequence[str]) -> Values:
        graph, *_, renamed = self.frozen
        own = {new: old for old, new in renamed.items()}
        return _fetch(imported(graph), {own.get(name, name): x for name, x in inputs.items()}, names)


class LiteModel:
    def __init__(self, path: Path) -> None:
        self.path = str(path)
        tf.lite.Interpreter(model_path=self.path)  # it verifies the file, and tf2onnx does not
        self._dequantized = with_float_weights(path.read_bytes())
        self.is_hybrid = self._dequantized is not None

    def source(self) -> dict[str, Any]:
        return {"tf_graph": None, "tflite_path": self.path}

    def run(self, inputs: Values) -> Values:
        interpreter = self._invoked(inputs, keeps_all=False)
        return {x["name"]: interpreter.get_tensor(x["index"]) for x in interpreter.get_output_details()}

    def record(self, inputs: Values, names: Sequence[str]) -> Values:
        interpreter = self._invoked(inputs, keeps_all=True)
        details = (each for each in interpreter.get_tensor_details() if each["name"] in names)
        return {each["name"]: interpreter.get_tensor(each["index"]) for each in details}

    def _invoked(self, inputs: Values, keeps_all: bool) -> Any:
        """On TFLite's own kernels, which define its results, and not on those of a delegate."""
        resolver = tf.lite.experimental.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        model = {"model_content": self._dequantized} if self.is_hybrid else {"model_path": self.path}
        interpreter = tf.lite.Interpreter(
            **model, experimental_op_resolver_type=resolver, experimental_preserve_all_tensors=keeps_all
        )
        ports = {each["index"]: inputs[each["name"]] for each in interpreter.get_input_details()}
        for index, value in ports.items():
            interpreter.resize_tensor_input(index, value.shape)
        interpreter.allocate_tensors()
        for index, value in ports.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return interpreter


def imported(graph_def: Any) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def _results(op: Any) -> Any:
    """The further outputs of a batch norm are only for training."""
    return op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs


def _fetch(graph: Any, inputs: Values, names: Sequence[str]) -> Values:
    """Those of the tensors that the graph has."""
    tensors = {each.name: each for op in graph.get_operations() for each in op.outputs}
    with tf.compat.v1.Session(graph=graph) as session:
        found = session.run({name: tensors[name] for name in names if name in tensors}, dict(inputs))
    return {name: np.asarray(value) for name, value in found.items()}
