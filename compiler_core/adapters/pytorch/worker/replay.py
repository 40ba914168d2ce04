"""Runs the compiled program with the graphs of an earlier step in the place of the generated code.

Nothing is compiled again. Dynamo's bytecode and AOTAutograd's wrappers stay as they are, so graph breaks,
changed inputs and gradients work as in the real run.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from . import internals
from .frozen import FrozenGraph, FrozenNode, flattened
from .internals import Function
from .tensors import span

PHASES = ("import", "pre_grad", "decomposition", "joint", "partition", "post_grad", "kernels")


class NotRunnableError(Exception):
    pass


@dataclass
class Change:
    """One graph, as a rule or a phase has left it."""

    phase: str
    step: str
    segment: Segment
    part: str  # "forward", "backward" or, before a partition, ""
    graph: FrozenGraph
    rule: str | None = None
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def is_torch_level(self) -> bool:
        return self.phase in PHASES[:2]

    def to_json(self) -> dict[str, Any]:
        nodes = [node.index for node in flattened(self.graph)]
        where = {"phase": self.phase, "step": self.step, "graph": self.segment.number, "part": self.part}
        return where | {"rule": self.rule, "nodes": nodes} | self.extras


class Segment:
    """One graph of Dynamo's, and what runs when the program calls it."""

    def __init__(self, number: int, break_reason: str) -> None:
        self.number, self.break_reason = number, break_reason
        self.forward_results = 0  # how many of a joint graph's outputs are not gradients
        self.wanted: Collection[tuple[str, str]] = ()  # the parts and names of the nodes to keep
        self.kept: dict[tuple[str, str], Any] = {}
        self._chosen: dict[str, Change] = {}  # by part; without one, the generated code runs
        self._partitioned: dict[str, FrozenGraph] = {}
        self._primals: list[list[Any]] = []  # of the forward calls whose backward calls are still to come

    def choose(self, changes: Sequence[Change], end: int | None) -> None:
        """Takes its graphs as they are after `changes[end]`. None is the real thing."""
        own = [(index, each) for index, each in enumerate(changes) if each.segment is self]
        self._partitioned = {each.part: each.graph for _, each in own if each.phase == "partition"}
        done = [] if end is None else [each for index, each in own if index <= end] or [own[0][1]]
        if any(each.part for each in done):  # the two halves come into being together
            done = [*(each for _, each in own if each.phase == "partition"), *(x for x in done if x.part)]
        self._chosen = {each.part: each for each in done}
        self.wanted, self.kept, self._primals = (), {}, []

    def outer(self, compiled: Function) -> Function:
        """What Dynamo calls."""

        def call(*inputs: Any) -> Any:
            chosen = self._chosen.get("")
            return self._run(chosen, inputs) if chosen and chosen.is_torch_level else compiled(*inputs)

        return call

    def inner(self, part: str, compiled: Function) -> Function:
        """What AOTAutograd calls, with the inputs in a list."""

        def call(inputs: list[Any]) -> Any:
            if part and "" in self._chosen:
                return self._forward(inputs) if part == "forward" else self._backward(inputs)
            chosen = self._chosen.get(part)
            return self._run(chosen, inputs) if chosen and chosen.phase != "kernels" else compiled(inputs)

        return call

    def _forward(self, primals: list[Any]) -> list[Any]:
        """A joint graph runs twice. The forward graph only supplies the tensors that autograd saves."""
        self._primals.append(_copies(primals))
        saved = self._interpret(self._partitioned["forward"], _copies(primals), None)
        results = self._run_joint(primals, {}, keeps=False)
        return [*results[: self.forward_results], *saved[self.forward_results :]]

    def _backward(self, inputs: list[Any]) -> list[Any]:
        names = (node.name for node in _placeholders(self._partitioned["backward"]))
        results = self._run_joint(self._primals.pop(), dict(zip(names, inputs, strict=True)), keeps=True)
        return results[self.forward_results :]

    def _run_joint(self, primals: list[Any], tangents: dict[str, Any], keeps: bool) -> list[Any]:
        graph = self._chosen[""].graph
        others = _placeholders(graph)[len(primals) :]
        rest = [tangents[x.name] if x.name in tangents else _zeros_like(x.example) for x in others]
        results = self._interpret(graph, [*primals, *rest], "" if keeps else None)
        return [each for group in results for each in (group if isinstance(group, list) else [group])]

    def _run(self, change: Change, inputs: Sequence[Any]) -> Any:
        return self._interpret(change.graph, inputs, change.part, change.is_torch_level)

    def _interpret(
        self, graph: FrozenGraph, inputs: Sequence[Any], part: str | None, is_torch_level: bool = False
    ) -> Any:
        """Dynamo's nested graphs run as they are: ops such as checkpoint need their modules."""
        values = dict(zip((node.name for node in _placeholders(graph)), inputs, strict=True))
        last_reader = {name: node for node in graph for name in node.inputs}
        for node in graph:
            if node.kind == "output":
                return node.arguments(values.__getitem__)[0][0]
            if node.body and not is_torch_level:
                values[node.name] = lambda *args, body=node.body: self._interpret(body, args, part)
            elif node.kind != "placeholder":
                values[node.name] = _call(node, *node.arguments(values.__getitem__))
            if part is not None and (part, node.name) in self.wanted:
                self.kept.setdefault((part, node.name), _copies([values[node.name]])[0])
            for name in (name for name in node.inputs if last_reader[name] is node):
                values.pop(name, None)
        return None


def _call(node: FrozenNode, args: Any, kwargs: Any) -> Any:
    if node.kind == "get_attr":
        return node.target
    if node.kind == "call_method":
        return getattr(args[0], node.target)(*args[1:], **kwargs)
    if internals.is_for_inductor_only(node.target):
        raise NotRunnableError(f"only Inductor can lower {node.name}")
    result = node.target(*args, **kwargs)
    # An in-place `foreach` op gives nothing, but in Inductor's graphs it stands for the list that it changes.
    return args[0] if result is None and args and isinstance(args[0], list) else result


def _placeholders(graph: FrozenGraph) -> list[FrozenNode]:
    return [node for node in graph if node.kind == "placeholder"]


def _copies(values: Sequence[Any]) -> list[Any]:
    """A later op may overwrite a tensor, though hardly a parameter."""
    return [
        _copy(x) if isinstance(x, torch.Tensor) and not isinstance(x, torch.nn.Parameter) else x
        for x in values
    ]


def _copy(tensor: Any) -> Any:
    """With its strides, which `clone` would change for a slice or a broadcast."""
    try:
        start, end = span(tensor)
    except RuntimeError:  # it is sparse, or torch.func has wrapped it
        return tensor.detach().clone()
    memory = tensor.detach().as_strided([(end - start) // tensor.element_size()], [1]).clone()
    return memory.as_strided(tensor.shape, tensor.stride())


def _zeros_like(example: Any) -> Any:
    sizes, strides = (list(map(internals.size_hint, each)) for each in (example.shape, example.stride()))
    return torch.empty_strided(sizes, strides, dtype=example.dtype, device=example.device).zero_()
