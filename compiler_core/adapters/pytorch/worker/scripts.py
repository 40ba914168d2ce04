"""The user's file, which defines `model` and `inputs`, and all that a call of that model gives."""

from __future__ import annotations

import ast
import copy
import inspect
import os
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from .calls import ScriptError, as_arguments, copied, leaves

NOT_CAPTURED = "not_captured"  # in a script that `capture` has written: what it leaves out

Results = dict[str, Any]  # by a name for people, such as "the gradient of fc.bias"


class Mode(NamedTuple):
    backward: bool
    autocast: str | None  # the name of a dtype


class Script:
    def __init__(self, path: str, folder: str) -> None:
        """It runs in `folder`, as the user's own command would."""
        self.path, self.folder = Path(path), folder
        self.exported: Any = None  # of a .pt2
        self.not_captured: list[str] = []
        sys.argv = [path]
        sys.path.insert(0, str(self.path.parent))
        torch.manual_seed(0)  # so that another worker gets the same weights
        with self.blamed():
            self.given, self.inputs = (
                self._loaded() if self.path.suffix.lower() == ".pt2" else self._defined()
            )
        self.model = getattr(self.given, "_orig_mod", self.given)  # the script may have compiled it
        is_module = isinstance(self.model, torch.nn.Module)
        self._buffers = (
            {name: x.detach().clone() for name, x in self.model.named_buffers()} if is_module else {}
        )

    def _defined(self) -> tuple[Any, tuple[Any, ...]]:
        names = runpy.run_path(str(self.path), run_name=self.path.stem.replace(".", "_") + "_script")
        model, inputs = names.get("model"), as_arguments(names.get("inputs"))
        self.not_captured = list(map(str, names.get(NOT_CAPTURED, ())))
        if not callable(model):
            raise ScriptError(f"{self.path.name} must define `model`, a torch.nn.Module or a function")
        if inputs is None:
            raise ScriptError(f"{self.path.name} must define `inputs`, a tuple of the arguments of `model`")
        return model, inputs

    def _loaded(self) -> tuple[Any, tuple[Any, ...]]:
        self.exported = torch.export.load(self.path)
        args, kwargs = self.exported.example_inputs or (None, None)
        if args is None or kwargs:
            raise ScriptError(f"{self.path.name} must hold example inputs, and none of them by keyword")
        return self.exported.module(), tuple(args)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Gives an exception the line of the file that it has come through."""
        os.chdir(self.folder)
        try:
            yield
        except ScriptError:
            raise
        except (Exception, SystemExit) as error:
            lines = [
                x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == str(self.path)
            ]
            if isinstance(error, SyntaxError) and error.filename == str(self.path):
                lines.append(error.lineno)
            where = f"{self.path.name}:{lines[-1]}" if lines else self.path.name
            raise ScriptError(f"{where}: {type(error).__name__}: {error}") from None

    @property
    def line(self) -> str:
        """The one that defines `model`."""
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(self.path.read_bytes())):
                if isinstance(node, ast.Name) and node.id == "model" and isinstance(node.ctx, ast.Store):
                    return f"{self.path.name}:{node.lineno}"
        return ""

    @property
    def input_names(self) -> list[str]:
        names: list[str] = []
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(self.model, "forward", self.model)).parameters.values()
            names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        return [names[i] if i < len(names) else f"input_{i}" for i in range(len(self.inputs))]

    @property
    def inputs_need_gradients(self) -> bool:
        return any(getattr(value, "requires_grad", False) for _, value in leaves("", self.inputs))

    def run(self, function: Callable[..., Any], mode: Mode, seed: int = 0) -> Results:
        """One call of the model, or of what it was compiled to. Each call starts from the same state."""
        self._restore_buffers()
        return self._results(function, self.model, copied(self.inputs), mode, seed)

    def run_eagerly(self, mode: Mode, seed: int = 0) -> Results:
        with self.blamed(), torch.compiler.set_stance("force_eager"):
            return self.run(self.model, mode, seed)

    def run_in_float64(self, backward: bool) -> Results:
        """It raises if the model insists on another type."""
        self._restore_buffers()
        model = copy.deepcopy(self.model).double() if isinstance(self.model, torch.nn.Module) else self.model
        inputs, default = copied(self.inputs), torch.get_default_dtype()
        for _, value in leaves("", inputs):
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                value.data = value.data.double()
        torch.set_default_dtype(torch.float64)
        try:
            with torch.compiler.set_stance("force_eager"):
                return self._results(model, model, inputs, Mode(backward, None), 0)
        finally:
            torch.set_default_dtype(default)

    def _restore_buffers(self) -> None:
        with torch.no_grad():
            for name, value in self._buffers.items():
                if (buffer := self.model.get_buffer(name)).shape == value.shape and not buffer.equal(value):
                    buffer.copy_(value)

    def _results(self, function: Any, model: Any, inputs: Any, mode: Mode, seed: int) -> Results:
        os.chdir(self.folder)
        torch.manual_seed(seed)
        named = dict(x for pair in zip(self.input_names, inputs, strict=True) for x in leaves(*pair))
        tensors = {name: value for name, value in named.items() if isinstance(value, torch.Tensor)}
        with torch.set_grad_enabled(mode.backward), _autocast(mode.autocast, tensors):
            outputs = dict(leaves("output", function(*inputs)))
        results = outputs | {f"the input {name} after the call": value for name, value in tensors.items()}
        if isinstance(model, torch.nn.Module):
            results |= {f"the buffer {name} after the call": x for name, x in model.named_buffers()}
            tensors |= dict(model.named_parameters())
        return results | (_gradients(outputs, tensors) if mode.backward else {})


def _autocast(dtype: str | None, inputs: Results) -> Any:
    device = next((each.device.type for each in inputs.values()), "cpu")
    return torch.autocast(device, getattr(torch, dtype)) if dtype else nullcontext()


def _gradients(outputs: Results, sources: Results) -> Results:
    """Of a random sum of the outputs. A plain sum would hide mistakes, as its gradient is level.

    A single number is taken for the loss, and is left as it is.
    """
    ends = [x for x in outputs.values() if isinstance(x, torch.Tensor) and x.requires_grad]
    sources = {name: x for name, x in sources.items() if x.requires_grad}
    if not ends or not sources:
        raise ScriptError(
            "--backward needs an output that depends on a parameter, or on an input with requires_grad"
        )
    random = torch.Generator().manual_seed(0)
    weights = [
        torch.randn(x.shape, generator=random, dtype=torch.float32).to(x) if x.dim() else None for x in ends
    ]
    found = torch.autograd.grad(ends, list(sources.values()), weights, materialize_grads=True)
    return {f"the gradient of {name}": value for name, value in zip(sources, found, strict=True)}
