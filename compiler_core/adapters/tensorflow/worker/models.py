"""TensorFlow's three kinds of file. Each tells tf2onnx what to convert, and runs by its own runtime."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import text_format  # type: ignore[import-untyped]
from tensorflow.lite.tools import flatbuffer_utils
from tf2onnx import tf_loader

from ...workers.child.scripts import ScriptError
from .hybrid import dequantize_weights, keep_activations_in_float

NO_RESULTS = ("NoOp", "Const", "Placeholder", "PlaceholderWithDefault", "Assert", "SaveV2", "ReadVariableOp")
VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
# tf2onnx reads calls and lowered control flow only after TensorFlow's optimiser has tidied them.
NEED_OPTIMISER = ("PartitionedCall", "StatefulPartitionedCall", "Switch")
DEFAULT_SIGNATURE = "serving_default"

Values = Mapping[str, Any]


class FrozenGraph:
    """Its inputs are its placeholders, and its outputs whatever nothing reads."""

    def __init__(self, path: Path, signature: str | None) -> None:
        self.signatures = _chosen_first([], signature, path)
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
        self.inputs = [op.outputs[0].name for op in operations if op.type == "Placeholder" and _is_read(op)]
        self.outputs = [each.name for op in _ends(operations) for each in _results(op)]
        if not self.outputs:
            raise ScriptError(f"{path.name} is a TensorFlow graph that computes nothing")

    def source(self, scratch: Path) -> dict[str, Any]:
        """The arguments of tf2onnx's `process_tf_graph`. It may write the file `scratch` for them."""
        graph = self.stored
        if any(node.op in NEED_OPTIMISER for node in graph.node):
            with tf.Graph().as_default():  # it does not work in eager mode
                graph = tf_loader.tf_optimize(self.inputs, self.outputs, graph)
        return {"tf_graph": imported(graph), "input_names": self.inputs, "output_names": self.outputs}

    def run(self, inputs: Values) -> Values:
        return self.record(inputs, self.outputs)

    def record(self, inputs: Values, names: Sequence[str]) -> Values:
        return _fetch(self.graph, inputs, names)


class SavedModel:
    def __init__(self, path: Path, signature: str | None) -> None:
        self.path = str(path)
        signatures = [name for name in self.loaded.signatures if not name.startswith("_")]
        if not signatures:
            raise ScriptError(
                f"{path.name} has no signature. Save it with `signatures=`, or Keras's `export`."
            )
        chosen, *others = _chosen_first(signatures, signature, path)
        self._function = self.loaded.signatures[chosen]
        own = _called_by(self._function)  # Keras saves one function under two names
        self.signatures = [
            chosen,
            *(x for x in others if not own or _called_by(self.loaded.signatures[x]) != own),
        ]

    @cached_property
    def loaded(self) -> Any:
        return tf.saved_model.load(self.path, tags=["serve"])

    @cached_property
    def frozen(self) -> Any:
        more = {"return_initialized_tables": True, "return_tensors_to_rename": True}
        *rest, renamed = tf_loader.from_saved_model(
            self.path, None, None, "serve", self.signatures[:1], **more
        )
        return *rest, {old: self._output_name(new) if old in rest[2] else new for old, new in renamed.items()}

    def _output_name(self, key: str) -> str:
        """A signature may have an output with the name of an input, as for a key that it passes on."""
        return f"{key}:output" if key in self._function.structured_input_signature[1] else key

    def source(self, scratch: Path) -> dict[str, Any]:
        graph, inputs, outputs, tables, renamed = self.frozen
        names = {"input_names": inputs, "output_names": outputs, "tensors_to_rename": renamed}
        return {"tf_graph": imported(graph), "initialized_tables": tables, **names}

    def run(self, inputs: Values) -> Values:
        """Not the frozen graph, as freezing is a part of the conversion that is to be checked."""
        results = self._function(**{name: tf.constant(x) for name, x in inputs.items()})
        return {self._output_name(name): each.numpy() for name, each in results.items()}

    def record(self, inputs: Values, names: Sequence[str]) -> Values:
        graph, *_, renamed = self.frozen
        own = {new: old for old, new in renamed.items()}
        return _fetch(imported(graph), {own.get(name, name): x for name, x in inputs.items()}, names)


class LiteModel:
    def __init__(self, path: Path, signature: str | None) -> None:
        tf.lite.Interpreter(model_path=str(path))  # it verifies the file, and tf2onnx does not
        model = flatbuffer_utils.read_model_from_bytearray(bytearray(path.read_bytes()))
        graphs = {each.signatureKey.decode(): each.subgraphIndex for each in model.signatureDefs or ()}
        self.signatures = _chosen_first(list(graphs), signature, path)
        if graphs:  # tf2onnx and the interpreter both take the first graph
            model.subgraphs[0], model.signatureDefs = model.subgraphs[graphs[self.signatures[0]]], None
        keep_activations_in_float(model)
        self._to_convert = _serialized(model)
        self.is_hybrid = dequantize_weights(model)
        self._to_run = _serialized(model) if self.is_hybrid else self._to_convert

    def source(self, scratch: Path) -> dict[str, Any]:
        scratch.write_bytes(self._to_convert)
        return {"tf_graph": None, "tflite_path": str(scratch)}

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
        interpreter = tf.lite.Interpreter(
            model_content=self._to_run,
            experimental_op_resolver_type=resolver,
            experimental_preserve_all_tensors=keeps_all,
        )
        ports = {each["index"]: inputs[each["name"]] for each in interpreter.get_input_details()}
        for index, value in ports.items():
            interpreter.resize_tensor_input(index, value.shape)
        interpreter.allocate_tensors()
        for index, value in ports.items():
            interpreter.set_tensor(index, value)
        interpreter.invoke()
        return interpreter


def _chosen_first(signatures: list[str], wanted: str | None, path: Path) -> list[str]:
    if wanted and wanted not in signatures:
        has = f"its signatures are {', '.join(signatures)}" if signatures else "it has only one graph"
        raise ScriptError(f"{path.name} has no signature {wanted!r}; {has}")
    return sorted(signatures, key=lambda name: name != (wanted or DEFAULT_SIGNATURE))


def _called_by(function: Any) -> list[str]:
    calls = (op for op in function.graph.get_operations() if op.type.endswith("PartitionedCall"))
    return [op.get_attr("f").name for op in calls]


def _serialized(lite_model: Any) -> bytes:
    return bytes(flatbuffer_utils.convert_object_to_bytearray(lite_model))


def imported(graph_def: Any) -> Any:
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    return graph


def _is_read(op: Any) -> bool:
    return any(each.consumers() for each in op.outputs)


def _ends(operations: Sequence[Any]) -> list[Any]:
    """Lowered control flow leaves ends that are no results: a branch's pivot, and a loop's counter."""
    awaited = {each for op in operations for each in op.control_inputs}
    ends = [op for op in operations if op.outputs and op.type not in NO_RESULTS and not _is_read(op)]
    results = [op for op in ends if op not in awaited and all(x.op.type != "Switch" for x in op.inputs)]
    return results or [op for op in ends if op.type == "Exit"]


def _results(op: Any) -> Any:
    """The further outputs of a batch norm are only for training."""
    return op.outputs[:1] if op.type.startswith("FusedBatchNorm") else op.outputs


def _fetch(graph: Any, inputs: Values, names: Sequence[str]) -> Values:
    """Those of the tensors that the graph has."""
    tensors = {each.name: each for op in graph.get_operations() for each in op.outputs}
    with tf.compat.v1.Session(graph=graph) as session:
        found = session.run({name: tensors[name] for name in names if name in tensors}, dict(inputs))
    return {name: np.asarray(value) for name, value in found.items()}
