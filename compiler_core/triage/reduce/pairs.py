"""Cuts two graphs at the same places.

A cut must not make a difference of its own, as it would by comparing a Conv with the Conv that has since
absorbed a BatchNorm. So the results stay those that were found to differ, and both graphs are cut only at
tensors that really had the same value in both.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

import numpy as np

from compiler_core.execute.metrics import distance
from compiler_core.ir import INPUT, Graph, Ref
from compiler_core.ir.printer import tensor_name
from compiler_core.triage.report import Culprit

from .cuts import KeptValues, ReductionCase, extract

AGREEMENT = 1e-4  # relative Euclidean distance
BATCH = 64  # how many tensors the first run captures; each further one takes half as many again


def differing(before: Graph, after: Graph, culprit: Culprit) -> list[dict[str, tuple[Ref, Ref]]]:
    """The results that a cut may keep: the two tensors that were blamed or, failing that, the outputs."""
    olds, news = (
        {node.attrs["name"]: node.inputs[0] for node in each.output_nodes} for each in (before, after)
    )
    outputs = {name: (old, new) for name, old in olds.items() if old and (new := news.get(name))}
    old = next((ref for ref, name in _tensors(before).items() if name == culprit.tensor), None)
    node = next((node for node in after if node.name == culprit.node and node.tensor_names), None)
    if old and node and culprit.tensor:
        index = 0 if len(node.tensor_names) == 1 else None
        if culprit.tensor in node.tensor_names:
            index = node.tensor_names.index(culprit.tensor)
        if index is not None:
            return [{culprit.tensor: (old, Ref(node.id, index))}, outputs]
    return [outputs]


class PairCutter:
    def __init__(self, before: KeptValues, after: KeptValues, results: Mapping[str, tuple[Ref, Ref]]) -> None:
        self.before, self.after, self.results = before, after, results
        self.graph = before.graph
        self._batch = BATCH
        named = {name: ref for ref, name in _tensors(after.graph).items()}
        # A node that goes on keeps its id, and a replacement often keeps its result's name.
        self._suspects = {ref: (ref, named.get(name)) for ref, name in _tensors(before.graph).items()}
        self._backwards = {each: ref for ref, both in self._suspects.items() for each in both if each}
        self._partners: dict[Ref, Ref | None] = {}

    def prepare(self, region: Sequence[int]) -> None:
        """Nothing: how far back a cut reaches shows only as it is made."""

    def cut(self, kept: Sequence[int]) -> ReductionCase | None:
        """Both graphs back from the results, through the kept nodes, to the nearest tensors that agree."""
        wanted = set(kept)
        ends = [[pair[side] for pair in self.results.values()] for side in (0, 1)]
        old, shared = self._walk(
            self.before,
            ends[0],
            wanted,
            lambda ref: ref.node not in wanted and self._partner(ref) is not None,
        )
        new, more = self._walk(self.after, ends[1], old, lambda ref: self._is_shared(ref, old))
        fed = {
            ref: tensor_name(self.graph, ref) for ref in [*shared, *(self._backwards.get(x, x) for x in more)]
        }
        partners = {self._partner(ref): name for ref, name in fed.items()}
        if None in partners or len(partners) < len(fed) or not partners.keys() >= set(more):
            return None
        graphs = (
            extract(self.before, old, fed, dict(zip(self.results, ends[0], strict=True))),
            extract(
                self.after,
                new,
                {ref: name for ref, name in partners.items() if ref},
                dict(zip(self.results, ends[1], strict=True)),
            ),
        )
        return ReductionCase(graphs, {name: self.before.values[ref] for ref, name in fed.items()})

    def _walk(
        self, recording: KeptValues, ends: Sequence[Ref], wanted: set[int], stops: Callable[[Ref], bool]
    ) -> tuple[set[int], list[Ref]]:
        """The operators between the ends and the tensors at which it stops, and those tensors."""
        graph, inside, fed = recording.graph, set(), []
        waiting, seen = list(ends), set(ends)
        for ref in waiting:
            node, is_end = graph[ref.node], ref in ends
            if node.id in recording.fixed and not is_end and node.id not in wanted:
                self._capture(recording, ref)
                if not node.is_operator or recording.is_array(ref):
                    continue  # each graph keeps its own value, as a constant
            if node.op == INPUT or (not is_end and stops(ref)):
                fed.append(ref)
            elif node.is_operator:
                inside.add(node.id)
                waiting += [each for each in recording.read_by([node.id]) if each not in seen]
                seen.update(recording.read_by([node.id]))
        return inside, fed

    def _is_shared(self, ref: Ref, inside: set[int]) -> bool:
        old = self._backwards.get(ref)
        return old is not None and old.node not in inside and self._partner(old) == ref

    def _partner(self, ref: Ref) -> Ref | None:
        """The tensor of the second graph that has this one's value."""
        if ref not in self._partners:
            self._partners[ref] = next(
                (x for x in self._suspects.get(ref, ()) if x and self._agree(ref, x)), None
            )
        return self._partners[ref]

    def _agree(self, old: Ref, new: Ref) -> bool:
        node = self.after.graph.nodes.get(new.node)
        if node is None or new.output >= len(node.tensor_names):
            return False
        if self.graph[old.node].op == INPUT:
            return old == new
        self._capture(self.before, old)
        self._capture(self.after, new)
        if not (self.before.is_array(old) and self.after.is_array(new)):
            return False
        ours, theirs = np.asarray(self.before.values[old]), np.asarray(self.after.values[new])
        return ours.dtype == theirs.dtype and distance(theirs, ours) <= AGREEMENT

    def _capture(self, recording: KeptValues, ref: Ref) -> None:
        """With the tensors before it, which are likely to be asked for next."""
        if recording.graph[ref.node].is_operator and ref not in recording.tried:
            recording.capture(islice(_ancestors(recording, ref), self._batch))
            self._batch += self._batch // 2


def _tensors(graph: Graph) -> dict[Ref, str]:
    return {
        Ref(node.id, index): name for node in graph for index, name in enumerate(node.tensor_names) if name
    }


def _ancestors(recording: KeptValues, start: Ref) -> Iterable[Ref]:
    """The nearest first."""
    waiting, seen = [start], {start}
    for ref in waiting:
        yield ref
        new = [
            x for x in recording.read_by([ref.node]) if x not in seen and recording.graph[x.node].is_operator
        ]
        waiting += new
        seen.update(new)
