"""The positions in a trace that the page can show: after a step, or after one rewrite in it."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

from cachetools import LRUCache

from compiler_core.adapters.matching.rewrites import DERIVED, derive_rewrites
from compiler_core.ir import Graph, Node
from compiler_core.ir.diff import Diff, NodeIndex, diff_graphs, own_changes
from compiler_core.metadef import Diagnostic
from compiler_core.passes.graph.validate import Validate
from compiler_core.program import Program
from compiler_core.rewrite import Refusal, Rewrite
from compiler_core.rewrite.provenance import Fate, Provenance, Succession
from compiler_core.rewrite.records import replay
from compiler_core.trace import Step

from ..drawing.grouper import Grouper
from ..drawing.groups import Group
from ..drawing.outline import Outline, key_of
from ..drawing.scene_nodes import Tally
from ..driver.compilation import Compilation


class Snapshot:
    """A graph, and the look-ups on it that are worth keeping."""

    def __init__(self, graph: Graph, grouper: Grouper) -> None:
        self.graph = graph
        self._grouper = grouper

    @cached_property
    def index(self) -> NodeIndex:
        return NodeIndex(self.graph)

    @cached_property
    def outline(self) -> Outline:
        return Outline(self.graph, self._grouper)


@dataclass(frozen=True, eq=False)
class TracePosition:
    step: Step
    step_index: int
    number: int  # of the rewrite, from 1; 0 for the whole step
    before: Snapshot
    after: Snapshot
    provenance: Provenance
    start: int  # the time of `before`, which is counted in rewrites
    end: int  # and that of `after`
    earlier_program: Program | None

    @property
    def rewrite(self) -> Rewrite | None:
        return self.step.rewrites[self.number - 1] if self.number else None

    @cached_property
    def diff(self) -> Diff:
        return diff_graphs(self.before.graph, self.after.graph, lambda id: bool(self._departures(id)))

    @cached_property
    def touched(self) -> list[Node]:
        """The nodes at which something happened, in the order of flow. A removal counts for its heir."""
        ids = {*self.diff.added, *self.diff.changed}
        for node in self.diff.removed.values():
            heir = self.heir_of(node)
            ids.update([heir.id] if heir else self.before.index.graph_of(node).users[node.id])
        return [node for node in self.after.index.by_id.values() if node.id in ids] if ids else []

    @cached_property
    def removed_from_groups(self) -> Counter[str]:
        removed = self.diff.removed.values()
        return Counter(key for node in removed for key in self.before.outline.around(key_of(node)))

    def counterpart(self, node: Node, seen_at: TracePosition) -> Node | None:
        """The node here that does the work of one which is seen at another position."""
        if seen_at.provenance is not self.provenance:
            return self.after.index.lookalike(node)
        return self._with_id(self.provenance.follow(node.id, seen_at.end, self.end))

    def heir_of(self, node: Node) -> Node | None:
        """The node of `after` that does the work of one of `before`."""
        return self._with_id(self.provenance.follow(node.id, self.start, self.end))

    def fate_of(self, node: Node) -> list[Succession]:
        """What happened here to a node of `before`, and to its heirs in turn."""
        return self._departures(node.id)

    def making_of(self, node: Node) -> list[Succession]:
        """What a node of `after` was made from here, the latest first."""
        return self.provenance.arrivals(node.id, self.start, self.end)

    def edits_of(self, node: Node) -> list[int]:
        """When a node of `after` was changed here in a way that shows, or else last touched."""
        versions = self._versions.get(node.id, [])
        olds = [self.before.index.by_id.get(node.id), *(new for _, new in versions)]
        pairs = zip(olds, versions, strict=False)
        shown = [time for old, (time, new) in pairs if old and any(own_changes(old, new))]
        return shown or [time for time, _ in versions[-1:]]

    def rules_at(self, times: Iterable[int]) -> str:
        return ", ".join(dict.fromkeys(self.provenance.rewrites[time - 1].rule for time in sorted(times)))

    def _departures(self, id: int) -> list[Succession]:
        return self.provenance.departures(id, self.start, self.end)

    def _with_id(self, id: int | None) -> Node | None:
        return None if id is None else self.after.index.by_id.get(id)

    @cached_property
    def _versions(self) -> dict[int, list[tuple[int, Node]]]:
        found = defaultdict(list)
        for time, rewrite in enumerate(self.provenance.rewrites[self.start : self.end], self.start + 1):
            for node in (*rewrite.added, *rewrite.updated):
                found[node.id].append((time, node))
        return dict(found)

    @cached_property
    def refusals(self) -> dict[int, list[Refusal]]:
        """The step's refusals, by the id of each node that they involve."""
        found = defaultdict(list)
        for refusal in self.step.refusals:
            for id in {refusal.root, refusal.at, *refusal.nodes}:
                found[id].append(refusal)
        return dict(found)

    def tallies(self, basis: object) -> dict[Group, Tally]:
        """Its groups' counts, kept for as long as their basis, such as the colouring, is the same."""
        known, tallies = self._tallies[0]
        if known != basis:
            tallies = {}
            self._tallies[0] = basis, tallies
        return tallies

    @cached_property
    def _tallies(self) -> list[tuple[object, dict[Group, Tally]]]:
        return [(None, {})]


class TracePositions:
    """The positions of one compilation, as far as it has got."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self._provenance = Provenance()
        self._whole: list[TracePosition] = []
        self._partial: LRUCache[tuple[int, int], TracePosition] = LRUCache(8)
        self._lock = threading.RLock()

    @property
    def steps(self) -> list[TracePosition]:
        """One for each finished step."""
        with self._lock:
            for step in self.compilation.steps[len(self._whole) :]:
                self._append(step)
            return list(self._whole)

    def at(self, step: str, number: int = 0) -> TracePosition | None:
        """None until that step has finished."""
        whole = next((position for position in self.steps if position.step.name == step), None)
        if whole is None or not 0 < number <= len(whole.step.rewrites):
            return whole
        with self._lock:
            if (whole.step_index, number) not in self._partial:
                self._partial[whole.step_index, number] = self._replayed(whole, number)
            return self._partial[whole.step_index, number]

    def find(self, name: str, position: TracePosition) -> Node | None:
        """The node of this name, or the one that stands for it at this position."""
        if not name:
            return None
        seen = self.last_seen(name, position)
        return position.counterpart(*seen) if seen else None

    def last_seen(self, name: str, position: TracePosition) -> tuple[Node, TracePosition] | None:
        """The node of this name in the nearest step that has one, and that step."""
        nearest = sorted(self.steps, key=lambda each: abs(each.step_index - position.step_index + 0.1))
        found = ((each.after.index.by_name.get(name), each) for each in (position, *nearest))
        return next(((node, each) for node, each in found if node), None)

    def why_absent(self, node: Node, seen_at: TracePosition, position: TracePosition) -> str:
        """Why no operator at this position does the work of a node that is seen at another."""
        if position.end < seen_at.end:
            return "It is not in the graph yet."
        path = self._provenance.departures(node.id, seen_at.end, position.end)
        end = next((each for each in path if each.fate is not Fate.REPLACED), None)
        if end is None:
            return "It was removed with the node that held it."
        what = "computed at compile time" if end.fate is Fate.FOLDED and node.is_operator else "removed"
        return f"It was {what} by {end.rule}, in {self.view_at(end.time)['step']}."

    def view_at(self, time: int) -> dict[str, str | int]:
        """The step and the rewrite that ended at this time."""
        whole = next(each for each in self.steps if time <= each.end)
        return {"step": whole.step.name, "rewrite": time - whole.start}

    def problems(self, position: TracePosition) -> list[Diagnostic]:
        """Those found so far, errors first. What `validate` finds was wrong from the start."""
        steps = [
            each.step
            for each in self.steps
            if each.step_index <= position.step_index or each.step.name == Validate.name
        ]
        passed = {step.name for step in steps}  # another compiler may fix a problem in a later step
        found = (each for step in steps for each in step.diagnostics if each.until not in passed)
        return sorted(found, key=lambda each: not each.is_error)

    @cached_property
    def _grouper(self) -> Grouper:
        return Grouper(self.compilation.steps[0].graph)

    def _append(self, step: Step) -> None:
        before = self._whole[-1].after if self._whole else Snapshot(step.graph, self._grouper)
        after = before if step.graph is before.graph else Snapshot(step.graph, self._grouper)
        start = len(self._provenance.rewrites)
        self._provenance.extend(step.rewrites, partial(_inside_bodies, before))
        times = start, start + len(step.rewrites)
        program = self._whole[-1].step.program if self._whole else None
        self._whole.append(
            TracePosition(step, len(self._whole), 0, before, after, self._provenance, *times, program)
        )

    def _replayed(self, whole: TracePosition, number: int) -> TracePosition:
        rewrites = whole.step.rewrites
        if previous := self._partial.get((whole.step_index, number - 1)):
            before = previous.after
        else:
            before = Snapshot(replay(whole.before.graph, rewrites[: number - 1]), self._grouper)
        after = Snapshot(replay(before.graph, rewrites[number - 1 : number]), self._grouper)
        end = whole.start + number
        return replace(whole, number=number, before=before, after=after, start=end - 1, end=end)


def _inside_bodies(before: Snapshot, rewrite: Rewrite) -> Iterator[Rewrite]:
    """Another compiler's rewrite changes an If or a Loop as a whole. These are the changes in its bodies."""
    for new in rewrite.updated if rewrite.source == DERIVED else ():
        old = before.index.by_id.get(new.id) if new.bodies else None
        for name, body in old.bodies.items() if old else ():
            for part in derive_rewrites(body, new.bodies.get(name, body))[1]:
                named = replace(part, rule=rewrite.rule)
                yield from (named, *_inside_bodies(before, named))
