"""PyTorch's own ONNX exporter. For a module in the caller's hands, this runs in the caller's process."""

from __future__ import annotations

import importlib.util
import re
import sys
from contextlib import redirect_stdout
from typing import Any

import torch

from .calls import ScriptError, copied, leaves
from .tensors import write_results


def export_model(model: Any, inputs: tuple[Any, ...], out: str, values: str, exported: Any = None) -> None:
    """`values` gets the inputs and eager's outputs, as "inputs/NAME" and "expected/NAME".

    `exported` is the model's ExportedProgram, if it has come as one.
    """
    if importlib.util.find_spec("onnxscript") is None:
        raise ScriptError(
            f"PyTorch's ONNX exporter needs onnxscript. Run `{sys.executable} -m pip install onnxscript`"
        )
    module = model if isinstance(model, torch.nn.Module) else _Function(model).eval()
    try:
        with redirect_stdout(sys.stderr):
            program = torch.onnx.export(exported or module, copied(inputs), dynamo=True, verbose=False)
    except torch.onnx.OnnxExporterError as error:
        raise ScriptError(f"PyTorch cannot export the model to ONNX: {_first_line(error)}") from None
    program.save(out, external_data=True)
    with torch.no_grad():
        outputs = torch.func.functional_call(module, _buffer_copies(module), copied(inputs))
    graph = program.model.graph
    write_results(values, _named("inputs", graph.inputs, inputs) | _named("expected", graph.outputs, outputs))


class _Function(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any) -> Any:
        return self.function(*args)


def _buffer_copies(module: Any) -> dict[str, Any]:
    """So that our call leaves the caller's module as it was."""
    return {name: each.clone() for name, each in module.named_buffers()}


def _named(side: str, ports: Any, values: Any) -> dict[str, Any]:
    """Nothing, if the exporter has flattened them in a way that we cannot follow."""
    tensors = [each for _, each in leaves("", values) if isinstance(each, torch.Tensor)]
    pairs = zip(ports, tensors, strict=True) if len(ports) == len(tensors) else ()
    return {f"{side}/{port.name}": tensor for port, tensor in pairs}


def _first_line(error: BaseException) -> str:
    while error.__cause__:
        error = error.__cause__
    return re.sub(r"\x1b\[\d+m", "", str(error)).strip().partition("\n")[0][:300]
