"""A TensorFlow model as a graph for our own compiler, and the framework as the check on that graph."""

import re
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compiler_core.ir import Graph, Node
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Code, Diagnostic, Severity, Value
from compiler_core.onnx import read_graph
from compiler_core.support.errors import CancelToken, PasslensError

from ..protocols import Conversion, RunError
from ..workers.process import Interpreter
from ..workers.session import Framework, Session
from ..workers.values import write_inputs

TENSORFLOW = Framework("TensorFlow with tf2onnx", "tensorflow", "tensorflow tf2onnx")
DOMAIN = "tf."  # of the ops that tf2onnx has failed on, which may have the name of one of ONNX's
HYBRID = (
    "TFLite quantises this model's activations as it runs, and the conversion leaves them in float32. "
    "The results are those of its dequantised weights, and so differ from the device's"
)
_INSERTED = re.compile(r"__\d+$")  # how tf2onnx names the nodes that it adds


@dataclass(frozen=True)
class TensorFlowOriginal:
    """protocols.py describes the methods."""

    session: Session
    file: Mapping[str, Any]
    engine: str

    def run(self, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        return self._values(inputs, None, cancel)

    def record(self, graph: Graph, inputs: Mapping[str, Value], cancel: CancelToken) -> Mapping[str, Value]:
        names = {node.name for node in graph}
        ends = {x.tensor_names[0]: end for x in graph.operators if (end := _result_of(x, graph, names))}
        values = self._values(inputs, list(ends), cancel)
        return {
            ends[name].tensor_names[0]: values[name] for name in values if _fits(values[name], ends[name])
        }

    def _values(
        self, inputs: Mapping[str, Value], names: list[str] | None, cancel: CancelToken
    ) -> Mapping[str, Value]:
        path = self.session.scratch.new_path()
        write_inputs(path, inputs)
        return self.session.values("run", cancel, **self.file, inputs=str(path), names=names)


def convert(kind: str, path: Path, signature: str | None, interpreter: Interpreter) -> Conversion:
    """`kind` is "saved_model", "graph" or "lite". The `signature` is by default the one for serving."""
    session = Session(TENSORFLOW, interpreter)
    file: dict[str, Any] = {"kind": kind, "path": str(path.absolute()), "signature": signature}
    model = session.scratch.new_path(".onnx")
    try:
        answer = session.call("convert", CancelToken(), **file, out=str(model))
    except RunError as error:
        raise PasslensError(f"{path.name} cannot be converted with tf2onnx: {error}") from None
    graph, failed = read_graph(model), answer["failed"]
    nodes = {x.id: replace(x, op=DOMAIN + x.op) if x.name in failed else x for x in graph}
    warnings = tuple(
        Diagnostic(Code.UNKNOWN_OP, f"tf2onnx cannot convert {name}: {why}", name, severity=Severity.WARNING)
        for name, why in failed.items()
    )
    if answer["is_hybrid"]:
        warnings += (Diagnostic(Code.RUNTIME_RISK, HYBRID, severity=Severity.WARNING),)
    if not signature and len(found := answer["signatures"]) > 1:
        message = f"only the signature {found[0]} is opened, and not {', '.join(found[1:])}"
        hint = "Choose another with --graph."
        warnings += (Diagnostic(Code.OTHER_GRAPHS, message, hint=hint, severity=Severity.WARNING),)
    original = TensorFlowOriginal(session, file, answer["engine"])
    return Conversion(replace(graph, name=path.stem, nodes=nodes), original, warnings, signature)


def _result_of(node: Node, graph: Graph, names: Container[str]) -> Node | None:
    """The node that gives what TensorFlow's node of this name did. None if there is no telling.

    tf2onnx leaves a result's name on its main op, and may then add a Transpose or an activation, which it
    names for that op. What it adds before an op is named for that one.
    """
    end = node
    while True:
        users = {_INSERTED.sub("", graph[id].name): graph[id] for id in graph.users[end.id]}
        if node.name not in users or not users[node.name].is_operator:
            return end if all(stem in names for stem in users) else None
        end = users[node.name]


def _fits(value: Value, node: Node) -> bool:
    desc = node.outputs[0] if node.outputs else None
    return bool(desc and desc.dtype.numpy == value.dtype and not shapes_conflict(desc.shape, value.shape))
