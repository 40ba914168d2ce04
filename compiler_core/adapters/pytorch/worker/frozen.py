"""Copies of FX graphs that later passes cannot change. They share unchanged nodes, and copy no weights."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch.fx.node import map_aggregate, map_arg

from . import NESTED, internals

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
    body: FrozenGraph = ()  # of a get_attr that gives a nested graph

    def arguments(self, value_of: Callable[[str], Any]) -> tuple[Any, Any]:
        def value(argument: Any) -> Any:
            return value_of(argument.name) if isinstance(argument, Use) else argument

        return map_aggregate(self.args, value), map_aggregate(self.kwargs, value)


FrozenGraph = Sequence[FrozenNode]
Annotate = Callable[[Any, Any], dict[str, Any]]  # from a node, and the get_attr of its graph if it is nested


class Freezer:
    """`table` describes each distinct node, as recording.py reads it.

    There a nested graph lies among the other nodes, each named as in true_graph_0/mm. Its placeholders
    read the operands of the op that runs it, and its get_attr reads its results.
    """

    def __init__(self) -> None:
        self.table: list[dict[str, Any]] = []
        self.prefixes: dict[int, str] = {}  # of the names in each graph, by its id
        self._last: dict[tuple[Any, str], tuple[tuple[Any, ...], FrozenNode]] = {}
        self._equal: dict[tuple[Any, ...], FrozenNode] = {}

    def freeze(self, module: Any, level: object, annotate: Annotate, holder: Any = None) -> FrozenGraph:
        """Nodes of one `level` that look the same are the same. `annotate` says more about a new one."""
        self.prefixes[id(module.graph)] = self.name_of(holder) + NESTED if holder else ""
        operands = {node: self.name_of(x) for node, x in _operands(module, holder).items()}
        nodes = module.graph.nodes
        return _in_order([self._frozen(x, module, level, annotate, holder, operands.get(x)) for x in nodes])

    def name_of(self, node: Any) -> str:
        return self.prefixes.get(id(node.graph), "") + str(node.name)

    def _frozen(
        self, node: Any, module: Any, level: object, annotate: Annotate, holder: Any, operand: str | None
    ) -> FrozenNode:
        name = self.name_of(node)
        example = None if node.op == "output" else node.meta.get("val", node.meta.get("example_value"))
        state = node.target, node.args, node.kwargs, example  # FX replaces these, and never edits them
        was, frozen = self._last.get((node, name), ((), None))
        if frozen and not (frozen.body or operand) and all(map(operator.is_, state, was)):
            return frozen
        args, kwargs = map_arg((node.args, node.kwargs), lambda each: Use(self.name_of(each)))
        target = operator.attrgetter(node.target)(module) if node.op in ("get_attr", "call_module") else None
        is_nested = node.op == "get_attr" and isinstance(target, torch.fx.GraphModule)
        body = tuple(self.freeze(target, level, annotate, node)) if is_nested else ()
        inputs = body[-1].inputs if body else (operand,) if operand else _uses(args, kwargs)
        if body:  # it is drawn as giving what its graph gives
            example = [each.example for name in inputs for each in body if each.name == name]
        results = _results(target if isinstance(target, torch.Tensor) else example)
        key = (level, name, node.target, id(target), inputs, repr((args, kwargs, results)))
        if key not in self._equal:
            described = {"name": name, "inputs": inputs, "results": results} | annotate(node, holder)
            self.table.append(_as_drawn(node, name, args, kwargs, is_nested) | described)
            target, line = node.target if target is None else target, described.get("line", "")
            self._equal[key] = FrozenNode(
                len(self.table) - 1, name, node.op, target, args, kwargs, inputs, example, str(line)
            )
        frozen = self._equal[key]
        if frozen.body != body:  # it is drawn the same, but runs otherwise
            frozen = self._equal[key] = replace(frozen, body=body)
        self._last[node, name] = state, frozen
        return frozen


def flattened(graph: FrozenGraph) -> list[FrozenNode]:
    """With the nodes of its nested graphs."""
    inner = [x for node in graph for x in flattened(node.body[:-1])]
    return _in_order([*graph[:-1], *inner, *graph[-1:]]) if inner else list(graph)


def _as_drawn(node: Any, name: str, args: Any, kwargs: Any, is_nested: bool) -> dict[str, Any]:
    if is_nested or (node.op == "placeholder" and NESTED in name):
        return {"kind": "call_function", "op": "subgraph" if is_nested else "argument", "attrs": {}}
    attrs = _attributes(node.target, args, kwargs) if node.op.startswith("call") else {}
    return {"kind": node.op, "op": _op_name(node), "attrs": attrs}


def _operands(module: Any, holder: Any) -> dict[Any, Any]:
    """For each placeholder of a nested graph, its node outside. They are the last arguments of its op."""
    if holder is None or len(holder.users) != 1:
        return {}
    given: list[Any] = []
    map_aggregate(next(iter(holder.users)).args, given.append)
    pairs = zip(reversed(module.graph.find_nodes(op="placeholder")), reversed(given), strict=False)
    return {x: y for x, y in pairs if isinstance(y, torch.fx.Node) and _shape(x) == _shape(y) is not None}


def _shape(node: Any) -> str | None:
    example = node.meta.get("val", node.meta.get("example_value"))
    return str(example.shape) if isinstance(example, torch.Tensor) else None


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


def _uses(*arguments: Any) -> tuple[str, ...]:
    found: list[Any] = []
    map_aggregate(arguments, found.append)
    return tuple(each.name for each in found if isinstance(each, Use))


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
