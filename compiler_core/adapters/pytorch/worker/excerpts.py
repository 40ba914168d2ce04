"""Writes nodes of Dynamo's graphs as a script that needs only torch, with the tensors that reach them.

The script defines `model` and `inputs`, so passlens can open it too. Large tensors go beside it as raw bytes.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import torch

from . import internals
from .frozen import WRITTEN_AT, FrozenGraph, FrozenNode
from .results import Mode

MOST_INLINE = 512  # elements of all inputs
INPUTS_FILE = "inputs.bin"

HEAD = '''\
"""{title} Written with torch {version}."""

import copy
import math
from math import inf, nan
from pathlib import Path

import torch
import torch._inductor.config
from torch import device
'''
STORED = f'''\
def stored(start, end, dtype, shape, strides, device):
    data = bytearray(DATA[start:end])
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)
    return tensor.copy_(torch.frombuffer(data, dtype=dtype).view(shape)) if data else tensor


DATA = Path(__file__).with_name("{INPUTS_FILE}").read_bytes()
'''
CHECK = '''\
def results(function):
    """The outputs, and the inputs after the call."""
    args = copy.deepcopy(inputs)
    with torch.set_grad_enabled({backward}){autocast}:
        outputs = function(*args)
{gradients}    return outputs, args


if __name__ == "__main__":
    compiled, eager = results(torch.compile(model)), results(model)
    torch.testing.assert_close(compiled, eager, rtol={rtol:g}, atol={atol:g}, equal_nan=True)
    print("torch.compile agrees with eager.")
'''
GRADIENTS = """\
    ends, leaves = ([x for x in each if getattr(x, "requires_grad", False)] for each in (outputs, args))
    torch.manual_seed(0)
    weights = [torch.randn(x.shape).to(x) for x in ends]
    outputs += torch.autograd.grad(ends, leaves, weights, allow_unused=True)  # the gradients too
"""


def reads_of(graph: FrozenGraph, names: Collection[str]) -> list[str]:
    """What these nodes read from outside themselves."""
    inside = [node for node in graph if node.name in names]
    return list(dict.fromkeys(name for node in inside for name in node.inputs if name not in names))


def with_random_weights(values: Mapping[str, Any]) -> dict[str, Any]:
    """Each parameter gives way to normal noise of its own size."""
    torch.manual_seed(0)
    return {
        name: torch.randn_like(x) * x.detach().square().mean().sqrt()
        if isinstance(x, torch.nn.Parameter)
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
    """`values` are those of `reads_of`."""
    inputs = {name: _leaf(value, mode.backward) for name, value in values.items()}
    function = function_text("model", graph, names, list(inputs), True)
    write_script(
        path, "torch.compile and eager disagree on this function.", [function], inputs, mode, tolerance
    )


def write_script(
    path: Path, title: str, functions: Sequence[str], inputs: Mapping[str, Any], mode: Mode, tolerance: float
) -> None:
    device = next((x.device.type for x in inputs.values() if isinstance(x, torch.Tensor)), "cpu")
    check = CHECK.format(
        backward=mode.backward,
        autocast=f', torch.autocast("{device}", torch.{mode.autocast})' if mode.autocast else "",
        gradients=GRADIENTS * mode.backward,
        rtol=tolerance,
        atol=tolerance / 10,
    )
    head = HEAD.format(title=title, version=torch.__version__) + "\n" + internals.changed_settings()
    parts = [head, *functions, _inputs_text(inputs, path.with_name(INPUTS_FILE)), check]
    path.write_text("\n\n\n".join(part.strip() for part in parts) + "\n", "utf-8")


def function_text(
    name: str, graph: FrozenGraph, names: Collection[str], reads: Sequence[str], gives_unread: bool
) -> str:
    """Each line says where the user had written it."""
    new, inside = torch.fx.Graph(), [node for node in graph if node.name in names]
    made = {each: new.placeholder(each) for each in reads}
    for node in inside:
        made[node.name] = new.create_node(
            node.kind, node.target, *node.arguments(made.__getitem__), node.name
        )
    new.output(tuple(made[node.name] for node in _results(graph, inside, gives_unread)))
    code = new.python_code("self").src
    code = re.sub(r"def forward\(self(, )?", f"def {name}(", re.sub(r"(?m);  \w+( = \w+)* = None$", "", code))
    places = {made[node.name].name: WRITTEN_AT + node.line for node in inside if node.line}
    return "\n".join(line + places.get(line.split()[0], "") for line in code.splitlines() if line.strip())


def _results(graph: FrozenGraph, inside: Sequence[FrozenNode], gives_unread: bool) -> list[FrozenNode]:
    """The tensors that are read outside, and perhaps those that are not read at all."""
    own = set(inside)
    read_inside, read_outside = (
        {x for n in graph if (n in own) is where for x in n.inputs} for where in (True, False)
    )
    tensors = (node for node in inside if isinstance(node.example, torch.Tensor))
    return [
        node
        for node in tensors
        if node.name in read_outside or (gives_unread and node.name not in read_inside)
    ]


def _leaf(value: Any, backward: bool) -> Any:
    if not isinstance(value, torch.Tensor):
        return value
    return value.detach().clone().requires_grad_(backward and value.is_floating_point())


def _inputs_text(inputs: Mapping[str, Any], path: Path) -> str:
    tensors = [each for each in inputs.values() if isinstance(each, torch.Tensor)]
    is_plain = all(each.is_contiguous() and not each.is_complex() for each in tensors)
    if is_plain and sum(each.numel() for each in tensors) <= MOST_INLINE:
        return _tuple_text(inputs, None)
    with path.open("wb") as file:
        return STORED + _tuple_text(inputs, file)


def _tuple_text(inputs: Mapping[str, Any], file: IO[bytes] | None) -> str:
    return (
        "inputs = (\n"
        + "".join(f"    {_value_text(x, file)},  # {name}\n" for name, x in inputs.items())
        + ")"
    )


def _value_text(value: Any, file: IO[bytes] | None) -> str:
    if not isinstance(value, torch.Tensor):
        return repr(value)
    text = _stored(value.detach(), file) if file else _literal(value)
    return text + ".requires_grad_()" * bool(value.requires_grad)


def _stored(tensor: Any, file: IO[bytes]) -> str:
    start = file.tell()
    file.write(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    layout = f"{tensor.dtype}, {list(tensor.shape)}, {list(tensor.stride())}"
    return f'stored({start}, {file.tell()}, {layout}, "{tensor.device}")'


def _literal(tensor: Any) -> str:
    digits = 17 if tensor.dtype == torch.float64 else 9  # enough to give the same bits again
    numbers = (
        repr(float(f"{x:.{digits}g}") if isinstance(x, float) else x) for x in tensor.flatten().tolist()
    )
    device = "" if tensor.device.type == "cpu" else f', device="{tensor.device}"'
    return f"torch.tensor([{', '.join(numbers)}], dtype={tensor.dtype}{device}).reshape({list(tensor.shape)})"
