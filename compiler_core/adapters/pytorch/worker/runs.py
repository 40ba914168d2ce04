"""A run is a few calls of a script's model, one after the other. Each run starts from the same state."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any

import torch

from .calls import copied, leaves, widen
from .internals import uncompiled
from .results import Mode, Results, results_of_call
from .scripts import Arguments, Script
from .state import State


class Runner:
    def __init__(self, script: Script) -> None:
        self.script = script
        self.has_drawn = False  # whether a run has used torch's random numbers
        self._obstacles: dict[Mode, str] = {}

    def run(
        self, function: Callable[..., Any], mode: Mode, seed: int = 0, until: Collection[str] = ()
    ) -> Results:
        """Of the model, or of what it was compiled to. It ends early once it has the results in `until`."""
        return self._run(function, self._calls(mode), mode, seed, until)

    def run_eagerly(self, mode: Mode, seed: int = 0) -> Results:
        with self.script.blamed(), uncompiled():
            return self.run(self.script.model, mode, seed)

    def run_in_float64(self, mode: Mode) -> Results:
        """It raises if the model insists on another type."""
        calls, default = copied(self._calls(mode)), torch.get_default_dtype()
        for _, value in leaves("", calls):
            widen(value)
        self._state.widen()
        torch.set_default_dtype(torch.float64)
        try:
            with uncompiled():
                return self._run(self.script.model, calls, mode._replace(autocast=None))
        finally:
            torch.set_default_dtype(default)

    def _calls(self, mode: Mode) -> tuple[Arguments, ...]:
        """Without `more_inputs` the first call is repeated, to see what it has left behind."""
        if self.script.more_inputs is not None:
            return (self.script.inputs, *self.script.more_inputs)
        return (self.script.inputs,) * (1 if self.why_not_repeated(mode) else 2)

    def why_not_repeated(self, mode: Mode) -> str:
        """What a second call raises in eager mode, if it does."""
        if mode not in self._obstacles and self.script.more_inputs is None:
            with uncompiled():
                try:
                    self._run(self.script.model, (self.script.inputs, self.script.inputs), mode)
                    self._obstacles[mode] = ""
                except Exception as error:
                    self._obstacles[mode] = f"{type(error).__name__}: {error}"
        return self._obstacles.get(mode, "")

    def _run(
        self,
        function: Callable[..., Any],
        calls: Sequence[Arguments],
        mode: Mode,
        seed: int = 0,
        until: Collection[str] = (),
    ) -> Results:
        os.chdir(self.script.folder)
        torch.manual_seed(seed)
        results, generators, state = Results(), _generator_states(), self._state
        try:
            for number, arguments in enumerate(calls, 1):
                gradients = mode.backward and (number == 1 or self.script.more_inputs is not None)
                inputs = self.script.named(copied(arguments))
                found = results_of_call(function, inputs, state, mode, gradients)
                results |= {name + f" (call {number})" * (number > 1): x for name, x in found.items()}
                if until and results.keys() >= set(until):
                    break
        finally:
            state.restore()
        self.has_drawn |= not all(map(torch.equal, generators, _generator_states()))
        return results

    @cached_property
    def _state(self) -> State:
        state = State(self.script.model)
        if any(map(torch.nn.parameter.is_lazy, state.tensors().values())):  # a call gives them their shapes
            self.script.model(*copied(self.script.inputs))
            return State(self.script.model)
        return state


def _generator_states() -> list[Any]:
    return [torch.get_rng_state(), *(torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else ())]
