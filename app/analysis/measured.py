"""A real profile beside a compilation: the nodes that each kernel stands for, and why it converts."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from compiler_core.adapters.ge.names import NameSplitter
from compiler_core.adapters.ge.source_model import folded_between
from compiler_core.adapters.recorded_kernels import IN_PLACE
from compiler_core.ir import Node
from compiler_core.ir.diff import is_inserted
from compiler_core.ir.dims import is_static
from device_sim.profiles.measured_conversions import (
    CONVERSIONS,
    ConversionFinder,
    End,
    Neighbours,
    has_tensors,
)
from device_sim.profiles.measured_kernels import MeasuredKernel, MeasuredProfile

from ..loading.sources import ge_names

if TYPE_CHECKING:
    from ..driver.compilation import Compilation


@dataclass(frozen=True)
class MatchedKernel:
    kernel: MeasuredKernel
    node: str  # the name to select, in the last step or the source; empty if nothing matches
    origins: tuple[str, ...]  # the source's nodes that it stands for


class MatchedProfile:
    def __init__(self, profile: MeasuredProfile, compilation: Compilation) -> None:
        self.profile, self._source = profile, compilation.steps[0].graph
        model = compilation.source.original or compilation.source
        self._is_real = compilation.source.is_opaque  # so its last graph is the one that ran
        self._last = {node.name: node for node in compilation.steps[-1].graph.walk() if node.is_operator}
        self._first = {node.name: node for node in self._source.walk() if node.is_operator}
        self._names = {name: name for name in self._first} if model.is_opaque else ge_names(model)
        self._splitter = NameSplitter(self._names)
        self._fed: dict[tuple[str, ...] | None, set[int]] = {}
        matches = {name: self._match(name) for name in {kernel.name for kernel in profile.kernels}}
        self.kernels = [MatchedKernel(kernel, *matches[kernel.name]) for kernel in profile.kernels]

    def _match(self, name: str) -> tuple[str, tuple[str, ...]]:
        if name in self._last and (self._is_real or name not in self._names):
            return name, self._last[name].origins
        members = [self._names[each.node] for each in self._splitter.split(name) if each.node]
        members = [name for name in members if name in self._first]  # or else it has been cut away
        nodes = [self._first[name] for name in members]
        nodes[1:1] = folded_between(nodes, self._source)
        origins = tuple(dict.fromkeys(each for node in nodes for each in node.origins))
        return next(iter(members), ""), origins

    @cached_property
    def times(self) -> dict[str, float]:
        """Of each kernel by its name, in one run."""
        times: dict[str, float] = defaultdict(float)
        for kernel in self.profile.kernels:
            times[kernel.name] += kernel.duration_us / self.profile.runs
        return times

    @cached_property
    def slowest(self) -> list[MatchedKernel]:
        """Each kernel once."""
        kernels = {each.kernel.name: each for each in reversed(self.kernels)}
        return sorted(
            kernels.values(), key=lambda each: (-self.times[each.kernel.name], each.kernel.start_us)
        )

    @cached_property
    def _by_node(self) -> dict[str, set[str]]:
        found = defaultdict(set)
        for each in self.kernels:
            for name in filter(None, (each.node, *each.origins)):
                found[name].add(each.kernel.name)
        return found

    def kernels_of(self, node: Node | None) -> set[str]:
        """The names of those that a node of any step has become a part of."""
        if node is None or (self._is_real and node.name in self.times):
            return {node.name} if node else set()
        names = (node.name, *(() if is_inserted(node) else node.origins))
        return {kernel for name in names for kernel in self._by_node.get(name, ())}

    def time_of(self, node: Node) -> float:
        return sum(self.times[name] for name in self.kernels_of(node))

    @cached_property
    def conversions(self) -> dict[str, str]:
        """For each Cast and TransData by its name, the two nodes that made it necessary."""
        finder, found = ConversionFinder(self.profile.kernels, self._is_inserted), dict[str, str]()
        for place, kernel in enumerate(self.profile.kernels):
            if not self._is_inserted(place) or kernel.name in found:
                continue
            node = self._last.get(kernel.name) if self._is_real else None
            if node and node.inputs and node.note:
                found[kernel.name] = node.note
            elif has_tensors(kernel):
                found[kernel.name] = self._inferred(kernel, finder.neighbours(place, self._feeds))
            else:
                found[kernel.name] = (
                    "The profile has no shapes; open the .om beside it to see why this is here."
                )
        return found

    def _is_inserted(self, place: int) -> bool:
        each = self.kernels[place]
        is_in_source = (
            each.origins and bool(self._source.inputs) and not each.kernel.name.startswith("trans_")
        )
        return each.kernel.op.startswith(CONVERSIONS) and not is_in_source

    def _feeds(self, pair: Neighbours) -> bool:
        """Whether the source has an edge between the two, perhaps through nodes that run no kernel."""
        writers = None if pair.writer.place is None else self.kernels[pair.writer.place].origins
        return self._has_edge(writers, pair.reader) or bool(self._in_place_writer(pair))

    def _in_place_writer(self, pair: Neighbours) -> str:
        """A Concat or a Split may run no kernel, and yet give a tensor of a size that no kernel has."""
        nodes = self._in_place.get(pair.writer.tensor.elements, []) if pair.writer.place is None else []
        return next((name for name in nodes if self._has_edge((name,), pair.reader)), "")

    @cached_property
    def _in_place(self) -> dict[int, list[str]]:
        """By the sizes of their results."""
        found = defaultdict(list)
        for node in self._source.operators:
            if node.op in IN_PLACE and node.name not in self._by_node:
                for desc in (each for each in node.outputs or () if each and is_static(each.shape)):
                    found[desc.elements].append(node.name)
        return found

    def _has_edge(self, writers: tuple[str, ...] | None, reader: End) -> bool:
        readers = None if reader.place is None else self.kernels[reader.place].origins
        if writers not in self._fed:
            self._fed[writers] = self._fed_by(writers)
        if readers is None:
            return not self._fed[writers].isdisjoint(self._source.outputs)
        return any(self._first[name].id in self._fed[writers] for name in readers if name in self._first)

    def _fed_by(self, writers: tuple[str, ...] | None) -> set[int]:
        """None stands for the model's inputs."""
        graph, fed = self._source, set[int]()
        own = [self._first[name].id for name in writers or () if name in self._first]
        waiting = list(graph.inputs) if writers is None else [id for id in own if id in graph.nodes]
        for id in waiting:  # the list grows
            users = [graph[user] for user in graph.users[id] if user not in fed and user not in own]
            fed.update(node.id for node in users)
            waiting += [node.id for node in users if node.name not in self._by_node and node.op != "Shape"]
        return fed

    def _inferred(self, kernel: MeasuredKernel, pair: Neighbours) -> str:
        is_cast = kernel.inputs[0].dtype != kernel.outputs[0].dtype
        have, want = (end.tensor.dtype if is_cast else end.tensor.format for end in pair)
        want += " of another shape" * (have == want)
        # A side without a kernel is the model's end only if the graph bears that out.
        writer, reader = (
            "something outside the profile gives",
            "Something outside the profile reads",
        )
        if self._feeds(pair):
            writer, reader = "the model's input is", "The model's output must be"
        name = self._in_place_writer(pair) if pair.writer.place is None else self._name(pair.writer.place, -1)
        writer = f"{name} gives" if name else writer
        reader = reader if pair.reader.place is None else f"{self._name(pair.reader.place, 0)} reads"
        return f"{reader} {want}, but {writer} {have}. This is inferred from the profile's shapes and order."

    def _name(self, place: int, member: int) -> str:
        each = self.kernels[place]
        return each.origins[member] if each.origins else each.kernel.name

    def to_json(self) -> dict[str, Any]:
        keys = ("name", "op", "unit", "stream", "start_us", "duration_us", "cores")
        kernels = [
            {key: getattr(each.kernel, key) for key in keys}
            | {"pipes_us": dict(each.kernel.pipes_us), "origins": list(each.origins)}
            | {"why": self.conversions.get(each.kernel.name)}
            for each in self.kernels
        ]
        return {"name": self.profile.name, "runs": self.profile.runs, "kernels": kernels}
