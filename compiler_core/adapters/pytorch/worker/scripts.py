"""The user's file, which defines `model` and `inputs`, and the calls that triage makes of that model."""

from __future__ import annotations

import ast
import inspect
import itertools
import os
import random
import sys
import traceback
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch

from .calls import ScriptError, as_arguments, copied, leaves, widen
from .results import Mode, Results, results_of_call
from .state import State

MORE_INPUTS = "more_inputs"  # the arguments of further calls
NOT_CAPTURED = "not_captured"  # in a script that `capture` has written: what it leaves out

Arguments = tuple[Any, ...]

_numbers = itertools.count(1)


class Script:
    def __init__(self, path: str, folder: str) -> None:
        """It runs in `folder`, as the user's own command would."""
        self.path, self.folder = Path(path), folder
        self.exported: Any = None  # of a .pt2
        self.not_captured: list[str] = []
        self.more_inputs: list[Arguments] | None = None
        sys.argv = [path]
        sys.path.insert(0, str(self.path.parent))
        for seed in (torch.manual_seed, np.random.seed, random.seed):
            seed(0)  # so that another worker gets the same weights
        with self.blamed():
            self.given, self.inputs = (
                self._loaded() if self.path.suffix.lower() == ".pt2" else self._defined()
            )
        self.model = getattr(self.given, "_orig_mod", self.given)  # the script may have compiled it
        self._can_repeat: dict[Mode, bool] = {}

    @cached_property
    def _state(self) -> State:
        state = State(self.model)
        if any(map(torch.nn.parameter.is_lazy, state.tensors().values())):  # a call gives them their shapes
            self.model(*copied(self.inputs))
            return State(self.model)
        return state

    def _defined(self) -> tuple[Any, Arguments]:
        module = ModuleType(f"_script_{next(_numbers)}")
        module.__file__, names = str(self.path), vars(module)
        sys.modules[module.__name__] = module  # Dynamo imports the module of each function that it enters
        exec(compile(self.path.read_bytes(), self.path, "exec", dont_inherit=True), names)
        model, inputs = names.get("model"), as_arguments(names.get("inputs"))
        self.not_captured = list(map(str, names.get(NOT_CAPTURED, ())))
        self.more_inputs = _more_inputs(names.get(MORE_INPUTS), self.path.name)
        if not callable(model):
            raise ScriptError(f"{self.path.name} must define `model`, a torch.nn.Module or a function")
        if inputs is None:
            raise ScriptError(f"{self.path.name} must define `inputs`, a tuple of the arguments of `model`")
        return model, inputs

    def _loaded(self) -> tuple[Any, Arguments]:
        self.exported = torch.export.load(self.path)
        args, kwargs = self.exported.example_inputs or (None, None)
        if args is None:
            raise ScriptError(f"{self.path.name} must hold example inputs")
        module = self.exported.module()
        return _ByPosition(module, list(kwargs)) if kwargs else module, (*args, *kwargs.values())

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

    def _named(self, arguments: Arguments) -> dict[str, Any]:
        names: list[str] = []
        with suppress(TypeError, ValueError):
            parameters = inspect.signature(getattr(self.model, "forward", self.model)).parameters.values()
            names = [x.name for x in parameters if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD)]
        return {names[i] if i < len(names) else str(i): each for i, each in enumerate(arguments)}

    @property
    def inputs_need_gradients(self) -> bool:
        return any(getattr(value, "requires_grad", False) for _, value in leaves("", self.inputs))

    def run(
        self, function: Callable[..., Any], mode: Mode, seed: int = 0, until: Collection[str] = ()
    ) -> Results:
        """The calls of the model, or of what it was compiled to. They end early once `until` are all known."""
        return self._run(function, self._calls(mode), mode, seed, until)

    def run_eagerly(self, mode: Mode, seed: int = 0) -> Results:
        with self.blamed(), torch.compiler.set_stance("force_eager"):
            return self.run(self.model, mode, seed)

    def run_in_float64(self, mode: Mode) -> Results:
        """It raises if the model insists on another type."""
        calls, default = copied(self._calls(mode)), torch.get_default_dtype()
        for _, value in leaves("", calls):
            widen(value)
        self._state.widen()
        torch.set_default_dtype(torch.float64)
        try:
            with torch.compiler.set_stance("force_eager"):
                return self._run(self.model, calls, mode._replace(autocast=None))
        finally:
            torch.set_default_dtype(default)

    def _calls(self, mode: Mode) -> tuple[Arguments, ...]:
        """Without `more_inputs` the first call is repeated, to see what it has left behind."""
        if self.more_inputs is not None:
            return (self.inputs, *self.more_inputs)
        if mode not in self._can_repeat:
            self._can_repeat[mode] = False
            with suppress(Exception), torch.compiler.set_stance("force_eager"):
                self._run(self.model, (self.inputs, self.inputs), mode)
                self._can_repeat[mode] = True
        return (self.inputs,) * (1 + self._can_repeat[mode])

    def _run(
        self,
        function: Callable[..., Any],
        calls: Sequence[Arguments],
        mode: Mode,
        seed: int = 0,
        until: Collection[str] = (),
    ) -> Results:
        os.chdir(self.folder)
        torch.manual_seed(seed)
        results: Results = {}
        try:
            for number, arguments in enumerate(calls, 1):
                gradients = mode.backward and (number == 1 or self.more_inputs is not None)
                inputs = self._named(copied(arguments))
                found = results_of_call(function, inputs, self._state, mode, gradients)
                results |= {name + f" (call {number})" * (number > 1): x for name, x in found.items()}
                if until and results.keys() >= set(until):
                    break
        finally:
            self._state.restore()
        return results


def _more_inputs(given: object, file: str) -> list[Arguments] | None:
    if given is None:
        return None
    calls = list(map(as_arguments, given)) if isinstance(given, list | tuple) else [None]
    if any(each is None for each in calls):
        raise ScriptError(f"`{MORE_INPUTS}` in {file} must be a list, with a tuple of arguments for each call")
    return [each for each in calls if each is not None]


class _ByPosition(torch.nn.Module):  # type: ignore[misc]
    """Calls a module whose last arguments must be given by keyword."""

    def __init__(self, module: Any, keywords: list[str]) -> None:
        super().__init__()
        self.module, self.keywords = module, keywords

    def forward(self, *args: Any) -> Any:
        first = len(args) - len(self.keywords)
        return self.module(*args[:first], **dict(zip(self.keywords, args[first:], strict=True)))
