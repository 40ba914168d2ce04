"""The user's file, which defines `model` and `inputs`."""

from __future__ import annotations

import ast
import inspect
import random
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...workers.child.scripts import blamed, run_file
from .calls import ScriptError, as_arguments, leaves

MORE_INPUTS = "more_inputs"  # the arguments of further calls
NOT_CAPTURED = "not_captured"  # in a script that `capture` has written: what it leaves out
GRAPHS = "captured_graphs"  # and how many it holds
INPUT_NAMES = "captured_inputs"  # and what each input is

Arguments = tuple[Any, ...]


class Script:
    def __init__(self, path: str, folder: str) -> None:
        """It runs in `folder`, as the user's own command would."""
        self.path, self.folder = Path(path), folder
        self.exported: Any = None  # of a .pt2
        self.not_captured: list[str] = []
        self.captured_graphs, self._input_names = 0, list[str]()
        self.more_inputs: list[Arguments] | None = None
        sys.path.insert(0, str(self.path.parent))  # for what a .pt2 unpickles
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(0)  # so that another worker gets the same weights
        with self.blamed():
            self.given, self.inputs = (
                self._loaded() if self.path.suffix.lower() == ".pt2" else self._defined()
            )
        self.model = getattr(self.given, "_orig_mod", self.given)  # the script may have compiled it

    def _defined(self) -> tuple[Any, Arguments]:
        names = run_file(str(self.path))
        model, inputs = names.get("model"), as_arguments(names.get("inputs"))
        self.not_captured = list(map(str, names.get(NOT_CAPTURED, ())))
        self.captured_graphs, self._input_names = names.get(GRAPHS, 0), names.get(INPUT_NAMES, [])
        self.more_inputs = _more_inputs(names.get(MORE_INPUTS), self.path.name)
        if not callable(model):
            raise ScriptError(f"{self.path.name} must define `model`, a torch.nn.Module or a function")
        if inputs is None:
            raise ScriptError(f"{self.path.name} must define `inputs`, a tuple of the arguments of `model`")
        return model, inputs

    def _loaded(self) -> tuple[Any, Arguments]:
        self.exported = torch.export.load(self.path)
        args, kwargs = self.exported.example_inputs or (None, {})
        if args is None:
            raise ScriptError(f"{self.path.name} must hold example inputs")
        module = self.exported.module()
        return _ByPosition(module, list(kwargs)) if kwargs else module, (*args, *kwargs.values())

    def blamed(self) -> AbstractContextManager[None]:
        return blamed(str(self.path), self.folder)

    @property
    def line(self) -> str:
        """The one that defines `model`."""
        with suppress(SyntaxError, ValueError):
            for node in ast.walk(ast.parse(self.path.read_bytes())):
                if isinstance(node, ast.Name) and node.id == "model" and isinstance(node.ctx, ast.Store):
                    return f"{self.path.name}:{node.lineno}"
        return ""

    def named(self, arguments: Arguments) -> dict[str, Any]:
        names: list[str] = []
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(self.model, "forward", self.model)).parameters.values()
            names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        names = self._input_names or names
        return {names[i] if i < len(names) else str(i): each for i, each in enumerate(arguments)}

    @property
    def inputs_need_gradients(self) -> bool:
        return any(getattr(value, "requires_grad", False) for _, value in leaves("", self.inputs))


def _more_inputs(given: object, file: str) -> list[Arguments] | None:
    if given is None:
        return None
    calls = list(map(as_arguments, given)) if isinstance(given, list | tuple) else [None]
    if any(each is None for each in calls):
        raise ScriptError(
            f"`{MORE_INPUTS}` in {file} must be a list, with a tuple of arguments for each call"
        )
    return [each for each in calls if each is not None]


class _ByPosition(torch.nn.Module):  # type: ignore[misc]
    """Calls a module whose last arguments must be given by keyword."""

    def __init__(self, module: Any, keywords: list[str]) -> None:
        super().__init__()
        self.module, self.keywords = module, keywords

    def forward(self, *args: Any) -> Any:
        first = len(args) - len(self.keywords)
        return self.module(*args[:first], **dict(zip(self.keywords, args[first:], strict=True)))
