"""What `capture` leaves in its folder: the recording, and a script that calls each graph on its inputs."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from . import CAPTURED_SCRIPT, RECORDING_FILE, excerpts, internals
from .frozen import FrozenGraph
from .internals import Function
from .recorder import Recorder
from .results import Mode
from .scripts import NOT_CAPTURED

MOST_GRAPHS = 64
TOLERANCE = 1e-2  # of the script when it is run alone


@dataclass
class _Call:
    name: str
    graph: FrozenGraph
    inputs: dict[str, Any]
    context: str  # the items of a `with`, for grad mode and autocast


class CapturingRecorder(Recorder):
    def __init__(self, most_bytes: int) -> None:
        super().__init__()
        self._room = most_bytes
        self._calls: list[_Call] = []
        self._options: dict[str, Any] = {}
        self._left_out: list[str] = []
        self._failure: dict[str, Any] | None = None

    def compile(self, module: Any, inputs: list[Any], options: dict[str, Any], compile: Function) -> Function:
        if len(self.segments) == MOST_GRAPHS:
            self._left_out.append(f"all graphs after the first {MOST_GRAPHS} were left out")
            self._segment = None
            return compile()  # type: ignore[no-any-return]
        self._options |= options

        def keep_and_compile() -> Any:
            self._keep(f"graph_{len(self.segments)}", self._changes[-1].graph, inputs)
            return compile()

        try:
            return super().compile(module, inputs, options, keep_and_compile)
        except Exception as error:
            if not internals.is_restart(error):
                self._failure = self._failure or self.failure(error)
            raise

    def _keep(self, name: str, graph: FrozenGraph, inputs: list[Any]) -> None:
        size = sum(x.numel() * x.element_size() for x in inputs if isinstance(x, torch.Tensor))
        if not all(map(_is_plain, inputs)) or any(x.kind in ("get_attr", "call_module") for x in graph):
            self._left_out.append(f"{name} can only be shown: it has a nested graph, or an unusual input")
        elif size > self._room:
            self._left_out.append(f"{name} can only be shown: its {size / 1e6:,.1f} MB are beyond --max-mb")
        else:
            self._room -= size
            names = (node.name for node in graph if node.kind == "placeholder")
            values = dict(zip(names, map(_copy, inputs), strict=True))
            self._calls.append(_Call(name, graph, values, _context(inputs)))
            if any(isinstance(each, torch.SymInt) for each in inputs):
                self._left_out.append(
                    f"{name} was compiled for open sizes, but only its first ones were kept"
                )

    def write(self, folder: Path) -> None:
        left_out = list(dict.fromkeys(self._left_out))
        try:
            if self.segments:
                recording = self.to_json(self._failure) | {"left_out": left_out}
                (folder / RECORDING_FILE).write_text(json.dumps(recording, separators=(",", ":")), "utf-8")
            if self._calls:
                self._write_script(folder / CAPTURED_SCRIPT, left_out)
        except Exception as error:  # the script's own exit status must stand
            print(f"passlens: {folder} is not whole: {type(error).__name__}: {error}", file=sys.stderr)

    def _write_script(self, path: Path, left_out: list[str]) -> None:
        settings = "\n".join(f"torch._inductor.config.{key} = {x!r}" for key, x in self._options.items())
        parts, body, inputs = [f"{settings}\n{NOT_CAPTURED} = {left_out!r}"], [], dict[str, Any]()
        for call in self._calls:
            nodes = {node.name for node in call.graph if node.kind.startswith("call")}
            parts.append(excerpts.function_text(call.name, call.graph, nodes, list(call.inputs), False))
            arguments = f"*args[{len(inputs)}:{len(inputs) + len(call.inputs)}]"
            body.append(f"    with {call.context}:\n        outputs += {call.name}({arguments})\n")
            inputs |= {f"{call.name}: {name}": value for name, value in call.inputs.items()}
        calls = "    torch._dynamo.graph_break()\n".join(body)
        parts.append(f"def model(*args):\n    outputs = ()\n{calls}    return outputs")
        title = "The graphs that a script has compiled, each with its first inputs."
        excerpts.write_script(path, title, parts, inputs, Mode(False, None), TOLERANCE)


def _is_plain(value: Any) -> bool:
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        return bool(value.layout == torch.strided and not value.is_quantized and not value.is_meta)
    return isinstance(value, int | float | torch.SymInt)


def _copy(value: Any) -> Any:
    """Training goes on to change the parameters."""
    if isinstance(value, torch.Tensor):
        return value.detach().clone().requires_grad_(value.requires_grad)
    return internals.size_hint(value) if isinstance(value, torch.SymInt) else value


def _context(inputs: list[Any]) -> str:
    devices = sorted({each.device.type for each in inputs if isinstance(each, torch.Tensor)})
    casts = [
        f'torch.autocast("{device}", {torch.get_autocast_dtype(device)})'
        for device in devices
        if torch.is_autocast_enabled(device)
    ]
    return ", ".join(["torch.enable_grad()" if torch.is_grad_enabled() else "torch.no_grad()", *casts])
