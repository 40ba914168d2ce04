"""Writes a script that needs only torch, with functions of Dynamo's graphs and the tensors that reach them.

The script defines `model` and `inputs`, so passlens can open it too.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from . import functions, internals, stored
from .frozen import FrozenGraph, Use
from .results import Mode

HEAD = '''\
"""{title} Written with torch {version}."""

import copy
import functools
from math import inf, nan
from pathlib import Path

import numpy
import torch
import torch._inductor.config
import torch.utils.checkpoint
from torch import device
'''
CHECK = '''\
def results(function):
    """The outputs, the inputs after the call, and which of them share memory."""
    args = copy.deepcopy(inputs)
    torch.manual_seed(0)
    with torch.set_grad_enabled({backward}){autocast}:
        outputs = function(*args)
    theirs = {{x.untyped_storage().data_ptr() for x in args if torch.is_tensor(x)}}
    shared = {{i for i, x in enumerate(outputs) if x.numel() and x.untyped_storage().data_ptr() in theirs}}
{gradients}    return (outputs, args), shared


if __name__ == "__main__":
    (compiled, shared), (eager, shared_in_eager) = results(torch.compile(model)), results(model)
    torch.testing.assert_close(compiled, eager, rtol={rtol:g}, atol={atol:g}, equal_nan=True)
    assert shared <= shared_in_eager, "a compiled output shares its memory with an input"
    print("torch.compile agrees with eager.")
'''
GRADIENTS = """\
    ends, leaves = ([x for x in each if getattr(x, "requires_grad", False)] for each in (outputs, args))
    torch.manual_seed(0)
    weights = [torch.randn(x.shape).to(x) for x in ends]
    outputs += torch.autograd.grad(ends, leaves, weights, allow_unused=True)  # the gradients too
"""


def with_random_weights(values: Mapping[str, Any]) -> dict[str, Any]:
    """Each parameter gives way to normal noise of its own size."""
    torch.manual_seed(0)
    return {
        name: torch.randn_like(x) * x.detach().square().mean().sqrt()
        if isinstance(x, torch.nn.Parameter) and x.is_floating_point()
        else x
        for name, x in values.items()
    }


def write_excerpt(
    path: Path,
    graph: FrozenGraph,
    names: Collection[str],
    values: Mapping[str, Any],
    mode: Mode,
    tolerance: float,
) -> None:
    """`values` has what these nodes read."""
    reads = functions.reads_of(graph, names)
    sizes = functions.sizes_among(reads)
    inputs = {
        x.name: stored.Input(_leaf(values[x.name], mode), x.example) for x in reads if x.name not in sizes
    }
    nodes, results = [x for x in graph if x.name in names], functions.results_of(graph, names, True)
    function = functions.function_text("model", nodes, list(inputs), tuple(map(Use, results)), sizes)
    device = next((x.device.type for x, _ in inputs.values() if isinstance(x, torch.Tensor)), "cpu")
    parts = [function, stored.inputs_text(stored.expressions(inputs, path.parent, may_inline=True))]
    write_script(path, "torch.compile and eager disagree on this function.", parts, mode, tolerance, device)


def write_script(
    path: Path, title: str, parts: Sequence[str], mode: Mode, tolerance: float, device: str = "cpu"
) -> None:
    check = CHECK.format(
        backward=mode.backward,
        autocast=f', torch.autocast("{device}", torch.{mode.autocast})' if mode.autocast else "",
        gradients=GRADIENTS * mode.backward,
        rtol=tolerance,
        atol=tolerance / 10,
    )
    head = HEAD.format(title=title, version=torch.__version__) + "\n" + internals.changed_settings()
    path.write_text("\n\n\n".join(part.strip() for part in (head, *parts, check)) + "\n", "utf-8")


def _leaf(value: Any, mode: Mode) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().requires_grad_(mode.backward and value.is_floating_point())
