"""Writes nodes of Dynamo's graphs as a Python function. Each line says where the user had written it."""

from __future__ import annotations

import operator
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from . import NESTED, internals
from .frozen import WRITTEN_AT, FrozenGraph, FrozenNode, Use

TORCH_NAMESPACES = ("aten", "prims", "quantized", "quantized_decomposed")
SYMBOLIC = (torch.SymInt, torch.SymFloat)


class NotWritableError(Exception):
    """The function would need more than torch. The message goes on from the graph's name."""


def whole_ops(graph: FrozenGraph, names: Collection[str]) -> set[str]:
    """These nodes, such that each op has its nested graphs and its modes, and gives tensors and no tuple."""
    found = {name.partition(NESTED)[0] for name in names}
    nested = {node.name for node in graph if node.body}
    for node in graph:
        if found.intersection(nested, node.inputs):
            found.add(node.name)
    tuples = {node.name for node in graph if node.name in found and not _is_plain(node.example)}
    for node in graph:
        if node.name in found:
            found |= nested.intersection(node.inputs)
        elif node.target is operator.getitem and node.inputs[0] in tuples:
            found.add(node.name)
    return found | _mode_switches(graph)


def _mode_switches(graph: FrozenGraph) -> set[str]:
    """The calls that enter and leave autocast, no_grad or vmap. Half a pair would outlast the function."""
    data = {
        node.name for node in graph if isinstance(node.example, torch.Tensor | torch.SymBool | tuple | list)
    }
    calls = (node for node in graph if node.kind == "call_function" and node.name not in data)
    return {x.name for x in calls if not isinstance(x.example, SYMBOLIC) and data.isdisjoint(x.inputs)}


def reads_of(graph: FrozenGraph, names: Collection[str]) -> list[FrozenNode]:
    """What these nodes read from outside themselves."""
    read = {name for node in graph if node.name in names for name in node.inputs}
    return [node for node in graph if node.name in read and node.name not in names]


def results_of(graph: FrozenGraph, names: Collection[str], unread_too: bool) -> list[str]:
    """Of these nodes' tensors, those that are read outside, and perhaps those that are not read at all."""
    inside, outside = (
        {x for node in graph if (node.name in names) is where for x in node.inputs} for where in (True, False)
    )
    tensors = (node.name for node in graph if node.name in names and internals.can_be_returned(node.example))
    return [name for name in tensors if name in outside or (unread_too and name not in inside)]


def sizes_among(reads: Sequence[FrozenNode]) -> dict[str, tuple[str, int]]:
    """The integers that are an open size of one of the tensors, each with that tensor and its axis."""
    tensors = (node for node in reads if isinstance(node.example, torch.Tensor))
    places = {str(size): (x.name, axis) for x in tensors for axis, size in enumerate(x.example.shape)}
    integers = (node for node in reads if isinstance(node.example, torch.SymInt))
    return {node.name: places[str(node.example)] for node in integers if str(node.example) in places}


def function_text(
    name: str,
    nodes: Sequence[FrozenNode],
    arguments: Sequence[str],
    results: Any,
    sizes: Mapping[str, tuple[str, int]] = {},
) -> str:
    """With the imports and the nested functions that it needs. `results` are made of `Use`s."""
    graph, parts, places = torch.fx.Graph(), [], {}
    made: dict[str, Any] = {each: graph.placeholder(_local(each)) for each in arguments}
    for each, (tensor, axis) in sizes.items():
        made[each] = graph.create_node("call_method", "size", (made[tensor], axis), name=each)
    for node in nodes:
        if node.body:
            made[node.name] = Use(f"{name}_{_local(node.name)}")  # FX writes it as that name
            parts.append(_nested_text(made[node.name].name, node))
        else:
            args, kwargs = node.arguments(made.__getitem__)
            made[node.name] = graph.create_node(node.kind, _target(node), args, kwargs, _local(node.name))
            places[made[node.name].name] = WRITTEN_AT + node.line if node.line else ""
    graph.output(torch.fx.node.map_aggregate(results, lambda x: made[x.name] if isinstance(x, Use) else x))
    code = graph.python_code("self")
    text = re.sub(r"(?m);  \w+( = \w+)* = None$", "", code.src[code.src.index("def forward(") :])
    lines = re.sub(r"def forward\(self(, )?", f"def {name}(", text).splitlines()
    function = "\n".join(line + places.get(line.split()[0], "") for line in lines if line.strip())
    return "\n\n\n".join(filter(None, [_imports(code.globals), *parts, function]))


def _nested_text(name: str, holder: FrozenNode) -> str:
    if internals.has_recomputation_policy(holder.target):
        raise NotWritableError("has a checkpoint with a policy of its own")
    *nodes, output = holder.body
    arguments = [node.name for node in nodes if node.kind == "placeholder"]
    return function_text(name, [x for x in nodes if x.kind != "placeholder"], arguments, output.args[0])


def _target(node: FrozenNode) -> Any:
    target = internals.public_form(node.target)
    if node.kind == "call_method":
        return target
    namespace = internals.namespace_of(target)
    if node.kind != "call_function" or namespace not in (None, *TORCH_NAMESPACES):
        raise NotWritableError(f"needs {node.name}, which a script cannot make from torch alone")
    return target


def _imports(names: Mapping[str, Any]) -> str:
    """Of the functions that FX's code calls by names of its own, such as math_sqrt."""
    lines = []
    for name, value in names.items():
        if name not in torch.fx.Graph().python_code("self").globals:
            module = str(getattr(value, "__module__", ""))
            if module.partition(".")[0] not in ("torch", *sys.stdlib_module_names):
                raise NotWritableError(f"calls {name}, which is not torch's")
            lines.append(f"from {module} import {value.__name__} as {name}")
    return "\n".join(lines)


def _local(name: str) -> str:
    return name.rpartition(NESTED)[2]


def _is_plain(example: Any) -> bool:
    return isinstance(example, torch.Tensor | torch.SymInt | int | float)
