"""Copies of FX graphs that later passes cannot change. They share unchanged nodes, and copy no weights."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from . import internals

TORCH_FOLDER = str(Path(torch.__file__).parent)
WRITTEN_AT = "  # from "
LONGEST_ARGUMENT = 200  # characters


@dataclass(frozen=True)
class Use:
    """In a node's arguments, the result of another node."""

    name: str

    def __repr__(self) -> str:
        return self.name


@dataclass(frozen=True, eq=False)
class FrozenNode:
    index: int  # in the recording's table of nodes
    name: str
    kind: str  # FX's `op`, such as call_function
    target: Any  # for get_attr and call_module, the object itself
    args: Any
    kwargs: Any
    inputs: tuple[str, ...]
    example: Any  # its fake result
    line: str

    def arguments(self, value_of: Callable[[str], Any]) -> tuple[Any, Any]:
        def value(argument: Any) -> Any:
            return value_of(argument.name) if isinstance(argument, Use) else argument

        return map_aggregate(self.args, value), map_aggregate(self.kwargs, value)


FrozenGraph = Sequence[FrozenNode]


class Freezer:
    """`table` describes each distinct node, as recording.py reads it."""

    def __init__(self) -> None:
        self.table: list[dict[str, Any]] = []
        self._last: dict[Any, tuple[tuple[Any, ...], FrozenNode]] = {}
        self._equal: dict[tuple[Any, ...], FrozenNode] = {}

    def freeze(self, module: Any, level: object, annotate: Callable[[Any], dict[str, Any]]) -> FrozenGraph:
        """Nodes of one `level` that look the same are the same. `annotate` says more about a new one."""
        return _in_order([self._frozen(node, module, level, annotate) for node in module.graph.nodes])

    def _frozen(
        self, node: Any, module: Any, level: object, annotate: Callable[[Any], dict[str, Any]]
    ) -> FrozenNode:
        example = None if node.op == "output" else node.meta.get("val", node.meta.get("example_value"))
        state = (
            node.name,
            node.target,
            node.args,
            node.kwargs,
            example,
        )  # FX replaces these, never edits them
        if node in self._last and all(map(operator.is_, state, self._last[node][0])):
            return self._last[node][1]
        args, kwargs = map_arg((node.args, node.kwargs), lambda each: Use(each.name))
        target = operator.attrgetter(node.target)(module) if node.op in ("get_attr", "call_module") else None
        results = _results(target if isinstance(target, torch.Tensor) else example)
        key = (level, node.name, node.target, id(target), repr((args, kwargs, results)))
        if key not in self._equal:
            inputs = _uses(node)
            target = node.target if target is None else target
            about = annotate(node)
            self._equal[key] = FrozenNode(
                len(self.table),
                node.name,
                node.op,
                target,
                args,
                kwargs,
                inputs,
                example,
                about.get("line", ""),
            )
            described = {"name": node.name, "kind": node.op, "op": _op_name(node), "inputs": inputs}
            attrs = _attributes(node.target, args, kwargs) if node.op.startswith("call") else {}
            self.table.append(described | {"attrs": attrs, "results": results} | about)
        self._last[node] = state, self._equal[key]
        return self._equal[key]


def _in_order(nodes: Sequence[FrozenNode]) -> list[FrozenNode]:
    """A pattern may put a node after its reader, which Inductor sorts out only at the end of the phase."""
    by_name, placed = {node.name: node for node in nodes}, dict[str, FrozenNode]()
    waiting = list(reversed(nodes))
    while waiting:
        if missing := next((x for x in waiting[-1].inputs if x not in placed and x in by_name), None):
            waiting.append(by_name.pop(missing))
        else:
            node = waiting.pop()
            placed.setdefault(node.name, node)
    return list(placed.values())


def _uses(node: Any) -> tuple[str, ...]:
    names: list[str] = []
    map_arg((node.args, node.kwargs), lambda each: names.append(each.name))
    return tuple(names)


def _op_name(node: Any) -> str:
    target = node.target
    if hasattr(target, "overloadpacket"):
        return str(target.overloadpacket)
    return target if isinstance(target, str) else getattr(target, "__name__", type(target).__name__)


def _attributes(target: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """The arguments that are no tensors, by their names in the op's schema if it has one."""
    names = internals.argument_names(target)
    named = {names[i] if i < len(names) else f"arg{i}": each for i, each in enumerate(args)} | dict(kwargs)
    return {
        name: value if type(value) is int else repr(value)[:LONGEST_ARGUMENT]
        for name, value in named.items()
        if not isinstance(value, Use)
    }


def _results(example: Any) -> list[dict[str, Any] | None]:
    return [_described(each) for each in (example if isinstance(example, list | tuple) else [example])]


def _described(value: Any) -> dict[str, Any] | None:
    if not isinstance(value, torch.Tensor) or value.is_nested:
        return None
    strides = value.stride() if value.layout == torch.strided else ()
    return {
        "dtype": str(value.dtype).removeprefix("torch."),
        "shape": [each if type(each) is int else str(each) for each in value.shape],
        "strides": [each if type(each) is int else str(each) for each in strides],
        "device": str(value.device),
    }


def line_of(node: Any) -> str:
    """The innermost line that is not torch's own, as in model.py:12."""
    trace = node.meta.get("stack_trace") or ""
    if original := re.findall(rf"{WRITTEN_AT}(\S+:\d+)$", trace, re.MULTILINE):  # the script is an excerpt
        return str(original[-1])
    frames = re.findall(r'File "([^"]+)", line (\d+)', trace)
    own = [f"{Path(file).name}:{line}" for file, line in frames if not file.startswith(TORCH_FOLDER)]
    return own[-1] if own else ""


def scope_of(node: Any) -> list[str]:
    """Each module that it is in, by its path from the one around it."""
    scope, outer = [], ""
    for source, _ in (node.meta.get("nn_module_stack") or {}).values():
        path = plain_path(source)
        if path and path != outer:
            scope.append(path.removeprefix(f"{outer}."))
            outer = path
    return scope


def plain_path(source: str) -> str:
    """L['self']._modules['fc']._parameters['bias'] is fc.bias."""
    noise = ("L", "G", "getattr", "_modules", "_parameters", "_buffers")
    words = [word for word in re.findall(r"\w+", source) if word not in noise]
    return ".".join(words[1:] if words[:1] in (["self"], ["fn"]) else words)
