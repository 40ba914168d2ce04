"""The arguments and results of a call of a model, however they are nested."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from ...workers.child.scripts import ScriptError as ScriptError

DEEPEST = 8  # of the containers in which tensors are looked for


def as_arguments(inputs: object) -> tuple[Any, ...] | None:
    """One tensor may stand for a tuple of one. None for what is neither."""
    if isinstance(inputs, tuple | list):
        return tuple(inputs)
    return (inputs,) if isinstance(inputs, torch.Tensor) else None


def copied(inputs: tuple[Any, ...]) -> Any:
    """A deep copy keeps strides, and keeps inputs that overlap overlapping. It takes only leaf tensors."""
    tensors = (x for _, x in leaves("", inputs) if isinstance(x, torch.Tensor) and not x.is_leaf)
    return copy.deepcopy(inputs, {id(x): x.detach().clone().requires_grad_() for x in tensors})


def leaves(name: str, value: Any, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """What is in containers, and in the fields of objects such as a KV cache."""
    if isinstance(value, torch.Tensor | type) or depth > DEEPEST:
        yield name, value
    elif isinstance(value, list | tuple):
        for index, each in enumerate(value):
            yield from leaves(f"{name}[{index}]", each, depth + 1)
    elif isinstance(value, Mapping) or (getattr(value, "__dict__", None) and not callable(value)):
        for key, each in (value if isinstance(value, Mapping) else vars(value)).items():
            yield from leaves(f"{name}.{key}", each, depth + 1)
    else:
        yield name, value


def widen(value: Any) -> None:
    """Makes a tensor of floats one of float64, in place."""
    if isinstance(value, torch.Tensor) and value.is_floating_point():
        value.data = value.data.double()
