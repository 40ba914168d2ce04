"""A PyTorch model as a graph for our own compiler, by way of PyTorch's ONNX exporter."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from compiler_core.ir import Graph
from compiler_core.metadef import Value
from compiler_core.onnx import read_graph, read_outline
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.source_lines import describe_exception

from ..workers.process import Interpreter
from ..workers.scratch import Scratch
from ..workers.values import StoredValues
from .session import TorchSession

STACK_TRACE = "pkg.torch.onnx.stack_trace"


@dataclass(frozen=True)
class Export:
    graph: Graph
    inputs: Mapping[str, Value]
    expected: Mapping[str, Value]  # what eager mode gives for them
    scratch: Scratch  # which holds the graph's weights


def export_file(path: Path, interpreter: Interpreter) -> Export:
    session = TorchSession(interpreter)
    model, values = session.scratch.new_path(".onnx"), session.scratch.new_path()
    files = {"path": path.absolute(), "folder": Path.cwd(), "out": model, "values": values}
    session.call("export", CancelToken(), tool="torch_onnx", **{name: str(x) for name, x in files.items()})
    return _read(model, values, session.scratch)


def export_module(module: Any, inputs: object) -> Export:
    """In this process, which has torch already."""
    from .worker.calls import ScriptError, as_arguments
    from .worker.onnx_export import export_model

    if (arguments := as_arguments(inputs)) is None:
        raise PasslensError("a torch.nn.Module needs inputs=, a tuple of the arguments to call it with")
    scratch = Scratch()
    model, values = scratch.new_path(".onnx"), scratch.new_path()
    try:
        export_model(module, arguments, str(model), str(values))
    except Exception as error:
        raise PasslensError(
            str(error) if isinstance(error, ScriptError) else describe_exception(error)
        ) from error
    return _read(model, values, scratch)


def _read(model: Path, values: Path, scratch: Scratch) -> Export:
    stored = StoredValues(values, scratch)
    inputs, expected = (
        {name.removeprefix(side): stored[name] for name in stored if name.startswith(side)}
        for side in ("inputs/", "expected/")
    )
    lines = {node.name: _line(node.metadata_props) for node in read_outline(model).graph.node}
    graph = read_graph(model)
    nodes = {node.id: replace(node, line=lines.get(node.name, "")) for node in graph}
    return Export(replace(graph, nodes=nodes), inputs, expected if inputs else {}, scratch)


def _line(properties: Sequence[Any]) -> str:
    """The innermost one that is not torch's own, nor that of the module in which we wrap a function."""
    trace = next((each.value for each in properties if each.key == STACK_TRACE), "")
    frames = re.findall(r'File "([^"]+)", line (\d+)', trace)
    own = [(file, n) for file, n in frames if not re.search(r"-packages/torch/|/pytorch/worker/|^<", file)]
    return f"{Path(own[-1][0]).name}:{own[-1][1]}" if own else ""
