"""How large and how small each activation and gradient is in float32, to see if a half float holds it."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import torch

from .results import Mode
from .runs import Runner


def measure_ranges(runner: Runner, mode: Mode) -> list[dict[str, Any]]:
    """One entry for each tensor of Dynamo's graphs, in the order in which they are computed."""
    found: list[dict[str, Any]] = []
    half, numbers = getattr(torch, str(mode.autocast)), itertools.count()

    def note(graph: int, name: str, is_gradient: bool, tensor: Any) -> None:
        if tensor is not None and (sizes := _sizes(tensor, half)):
            found.append({"graph": graph, "name": name, "is_gradient": is_gradient} | sizes)

    def backend(module: Any, inputs: Any) -> Any:
        return _Observer(module, partial(note, next(numbers))).run

    torch.compiler.reset()
    runner.run(torch.compile(runner.script.model, backend=backend), Mode(mode.backward, None))
    return found


class _Observer(torch.fx.Interpreter):  # type: ignore[misc]
    def __init__(self, module: Any, note: Any) -> None:
        super().__init__(module)
        self.note = note

    def run_node(self, node: Any) -> Any:
        result = super().run_node(node)
        if node.op.startswith("call") and isinstance(result, torch.Tensor) and result.is_floating_point():
            self.note(node.name, False, result)
            if result.requires_grad:
                result.register_hook(partial(self.note, node.name, True))
        return result


def _sizes(tensor: Any, half: Any) -> dict[str, float] | None:
    """Of its finite elements that are not zero. `flushed` is the share of its norm that rounds to zero."""
    values = tensor.detach().to_dense().double()
    values = values[values.isfinite() & (values != 0)].abs()
    if not values.numel():
        return None
    return {
        "largest": values.max().item(),
        "typical": values.square().mean().sqrt().item(),
        "flushed": (values[values.to(half) == 0].norm() / values.norm()).item(),
    }
