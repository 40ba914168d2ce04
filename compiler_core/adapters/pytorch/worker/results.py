"""Makes one call of a model, and gives all that a caller could see of it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any, NamedTuple

import torch

from .calls import ScriptError, leaves
from .state import State
from .tensors import SharedWith, overlaps

Results = dict[str, Any]  # by a name for people, such as "the gradient of fc.bias"


class Mode(NamedTuple):
    backward: bool
    autocast: str | None  # the name of a dtype


def results_of_call(
    function: Callable[..., Any], inputs: dict[str, Any], state: State, mode: Mode, gradients: bool
) -> Results:
    sources = _tensors_in(inputs) | state.tensors() if gradients else {}
    with torch.set_grad_enabled(mode.backward), _autocast(mode.autocast, _tensors_in(inputs)):
        outputs = dict(leaves("output", function(*inputs.values())))
    kept = state.tensors() | _tensors_in(inputs)
    results = {name: _copy(value) for name, value in outputs.items()}
    for name, value in kept.items():
        if not isinstance(value, torch.nn.Parameter):
            results[f"{name} after the call"] = _copy(value)
        elif not state.is_unchanged(value):  # they are too large to be compared for nothing
            results[f"the update of {name}"] = _copy(value)
    for name, value in outputs.items():
        if isinstance(value, torch.Tensor):
            results[f"the memory of {name}"] = SharedWith(
                key for key, x in kept.items() if overlaps(value, x)
            )
    found = _gradients(outputs, sources) if gradients else {}
    return results | {f"the gradient of {name}": value for name, value in found.items()}


def _tensors_in(inputs: dict[str, Any]) -> Results:
    found = (each for name, value in inputs.items() for each in leaves(f"the input {name}", value))
    return {name: value for name, value in found if isinstance(value, torch.Tensor)}


def _copy(value: Any) -> Any:
    """The next call may overwrite it."""
    return value.detach().clone() if isinstance(value, torch.Tensor) else value


def _autocast(dtype: str | None, inputs: Results) -> Any:
    device = next((each.device.type for each in inputs.values()), "cpu")
    return torch.autocast(device, getattr(torch, dtype)) if dtype else nullcontext()


def _gradients(outputs: Results, sources: Results) -> Results:
    """Of a random sum of the outputs. A plain sum would hide mistakes, as its gradient is level.

    A single number is taken for the loss, and is left as it is.
    """
    ends = [x for x in outputs.values() if isinstance(x, torch.Tensor) and x.requires_grad]
    sources = {name: x for name, x in sources.items() if x.requires_grad and x.is_leaf}
    if not ends or not sources:
        raise ScriptError(
            "--backward needs an output that depends on a parameter, or on an input with requires_grad"
        )
    random = torch.Generator().manual_seed(0)
    weights = [
        torch.randn(x.shape, generator=random, dtype=torch.float32).to(x) if x.dim() else torch.ones_like(x)
        for x in ends
    ]
    found = torch.autograd.grad(ends, list(sources.values()), weights, materialize_grads=True)
    return dict(zip(sources, found, strict=True))
