"""What `capture` leaves in its folder: the recording, and a script that calls each graph on its inputs."""

from __future__ import annotations

import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from . import CAPTURED_SCRIPT, RECORDING_FILE, excerpts, functions, internals, stored
from .frozen import FrozenGraph, Use
from .functions import NotWritableError
from .internals import Function
from .recorder import Recorder
from .replay import Segment
from .results import Mode
from .scripts import GRAPHS, INPUT_NAMES, MORE_INPUTS, NOT_CAPTURED

MOST_GRAPHS = 64
TOLERANCE = 1e-2  # of the script when it is run alone

MODEL = "def model(*args):\n    outputs = ()\n{calls}    return outputs"
COMPUTED = '''\
@torch.compiler.disable
def computed(tensor):
    """A graph may change an activation in place, but not a leaf that requires its gradient."""
    return tensor.clone()
'''


@dataclass
class _Call:
    segment: Segment
    name: str
    function: str  # its text
    inputs: dict[str, str]  # the text of each
    computed: list[int]  # the positions of the activations that it changes in place
    context: str  # the items of a `with`, for grad mode and autocast


class CapturingRecorder(Recorder):
    def __init__(self, folder: Path, most_bytes: int) -> None:
        super().__init__()
        self._folder, self._room = folder, most_bytes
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
            name = f"graph_{len(self.segments)}"
            try:
                self._calls.append(self._call(name, self._changes[-1].graph, inputs))
            except NotWritableError as error:
                self._left_out.append(f"{name} can only be shown: it {error}")
            except Exception as error:  # such as a full disk, which must not stop the script
                self._left_out.append(f"{name} can only be shown: {type(error).__name__}: {error}")
            return compile()

        try:
            return super().compile(module, inputs, options, keep_and_compile)
        except Exception as error:
            if not internals.is_restart(error):
                self._failure = self._failure or self.failure(error)
            raise

    def _call(self, name: str, graph: FrozenGraph, values: list[Any]) -> _Call:
        """It stores the inputs at once, as training goes on to change them."""
        if not all(map(_is_plain, values)):
            raise NotWritableError("has an input that is no plain tensor")
        reads = [node for node in graph if node.kind == "placeholder"]
        sizes = functions.sizes_among(reads)
        pairs = zip(reads, values, strict=True)
        inputs = {x.name: stored.Input(value, x.example) for x, value in pairs if x.name not in sizes}
        if (size := stored.stored_size(inputs)) > self._room:
            raise NotWritableError(f"has {size / 1e6:,.1f} MB of inputs, which are beyond --max-mb")
        nodes = [node for node in graph if node.kind not in ("placeholder", "output")]
        results = functions.results_of(graph, {node.name for node in nodes}, False)
        function = functions.function_text(name, nodes, list(inputs), tuple(map(Use, results)), sizes)
        computed = [index for index, each in enumerate(inputs.values()) if _is_changed_activation(*each)]
        self._room -= size
        texts = stored.expressions(inputs, self._folder, may_inline=False)
        return _Call(self.segments[-1], name, function, texts, computed, _context(values))

    def write(self) -> None:
        left_out = list(dict.fromkeys(self._left_out))
        trained = {
            each.segment for each in self._changes if (each.phase, each.part) == ("kernels", "backward")
        }
        backward = any(call.segment in trained for call in self._calls)
        try:
            if self.segments:
                recording = self.to_json(self._failure) | {"left_out": left_out, "backward": backward}
                text = json.dumps(recording, separators=(",", ":"))
                (self._folder / RECORDING_FILE).write_text(text, "utf-8")
            if self._calls:
                self._write_script(left_out, Mode(backward, None))
        except Exception as error:  # the script's own exit status must stand
            print(f"passlens: {self._folder} is not whole: {type(error).__name__}: {error}", file=sys.stderr)

    def _write_script(self, left_out: list[str], mode: Mode) -> None:
        settings = "\n".join(f"torch._inductor.config.{key} = {x!r}" for key, x in self._options.items())
        calls, inputs = [], dict[str, str]()
        for call in self._calls:
            calls.append(_call_text(call, len(inputs)))
            inputs |= {f"{name} of {call.name}": text for name, text in call.inputs.items()}
        facts = {GRAPHS: len(self._calls), NOT_CAPTURED: left_out, MORE_INPUTS: []}
        parts = [
            settings + "".join(f"\n{name} = {value!r}" for name, value in facts.items()),
            *(call.function for call in self._calls),
            *[COMPUTED] * any(call.computed for call in self._calls),
            MODEL.format(calls="    torch._dynamo.graph_break()\n".join(calls)),
            stored.inputs_text(inputs),
            f"{INPUT_NAMES} = {list(inputs)}",
        ]
        title = "The graphs that a script has compiled, each with its first inputs."
        excerpts.write_script(self._folder / CAPTURED_SCRIPT, title, parts, mode, TOLERANCE)


def _call_text(call: _Call, first: int) -> str:
    """Its arguments are those of `model` from `first` on."""
    changed = {index: f"changed_{first + index}" for index in call.computed}
    arguments = [changed.get(index, f"args[{first + index}]") for index in range(len(call.inputs))]
    lines = [f"{name} = computed(args[{first + index}])" for index, name in changed.items()]
    given = ", ".join(arguments) if changed else f"*args[{first}:{first + len(arguments)}]"
    lines += [f"with {call.context}:", f"    outputs += {call.name}({given})"]
    lines += [f"outputs += ({name},)" for name in changed.values()]
    return "".join(f"    {line}\n" for line in lines)


def _is_plain(value: Any) -> bool:
    if type(value) in (torch.Tensor, torch.nn.Parameter):
        return bool(value.layout == torch.strided and not value.is_quantized and not value.is_meta)
    return isinstance(value, int | float | torch.SymInt)


def _is_changed_activation(value: Any, example: Any) -> bool:
    return isinstance(value, torch.Tensor) and not value.is_leaf and internals.was_written_to(example)


def _context(inputs: list[Any]) -> str:
    devices = sorted({each.device.type for each in inputs if isinstance(each, torch.Tensor)})
    casts = [
        f'torch.autocast("{device}", {torch.get_autocast_dtype(device)})'
        for device in devices
        if torch.is_autocast_enabled(device)
    ]
    return ", ".join(["torch.enable_grad()" if torch.is_grad_enabled() else "torch.no_grad()", *casts])
