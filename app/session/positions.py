"""The positions in a trace that the page can show: after a step, or after one rewrite in it."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import cached_property

from cachetools import LRUCache

from compiler_core.ir import Graph, Node
from compiler_core.ir.diff import Diff, NodeIndex, diff_graphs
from compiler_core.metadef import Diagnostic
from compiler_core.passes.graph.validate import Validate
from compiler_core.program import Program
from compiler_core.rewrite import Refusal, Rewrite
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
    successors: dict[int, int]
    earlier_program: Program | None

    @property
    def rewrite(self) -> Rewrite | None:
        return self.step.rewrites[self.number - 1] if self.number else None

    @cached_property
    def diff(self) -> Diff:
        return diff_graphs(self.before.graph, self.after.graph, self.successors)

    @cached_property
    def touched(self) -> list[Node]:
        """The nodes at which something happened, in the order of flow. A removal counts for its successor."""
        ids = {*self.diff.added, *self.diff.changed}
        for removal in self.diff.removed.values():
            users = self.before.index.graph_of(removal.node).users[removal.node.id]
            ids.update([removal.successor.id] if removal.successor else users)
        return [node for node in self.after.index.by_id.values() if node.id in ids] if ids else []

    @cached_property
    def removed_from_groups(self) -> Counter[str]:
        removed = self.diff.removed.values()
        return Counter(key for each in removed for key in self.before.outline.around(key_of(each.node)))

    @cached_property
    def _makers(self) -> dict[int, dict[str, None]]:
        """By node id: the rules that built it, in order, or else the first that changed it."""
        rewrites = [self.rewrite] if self.rewrite else self.step.rewrites
        found: dict[int, dict[str, None]] = {}
        for each in rewrites:
            inherited = {rule: None for node in each.removed for rule in found.get(node.id, ())}
            found |= {node.id: inherited | {each.rule: None} for node in each.added}
        return {node.id: {each.rule: None} for each in reversed(rewrites) for node in each.updated} | found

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

    def made_by(self, node: Node) -> str:
        return ", ".join(self._makers.get(node.id, ()))

    def removed_by(self, node: Node) -> str:
        return self._removers.get(node.id, "")

    @cached_property
    def _removers(self) -> dict[int, str]:
        rewrites = [self.rewrite] if self.rewrite else self.step.rewrites
        return {node.id: each.rule for each in reversed(rewrites) for node in each.removed}


class TracePositions:
    """The positions of one compilation, as far as it has got."""

    def __init__(self, compilation: Compilation) -> None:
        self.compilation = compilation
        self.successors: dict[int, int] = {}  # for each node that any rewrite removed, the one that took over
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
        index = position.after.index
        if name in index.by_name:
            return index.by_name[name]
        known = self.last_seen(name, position)
        return index.counterpart(known, self.successors) if known else None

    def last_seen(self, name: str, position: TracePosition) -> Node | None:
        """The node of this name in the nearest step that has one."""
        nearest = sorted(self.steps, key=lambda each: abs(each.step_index - position.step_index + 0.1))
        indexes = (each.after.index for each in (position, *nearest))
        return next((index.by_name[name] for index in indexes if name in index.by_name), None)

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
        for rewrite in step.rewrites:
            if rewrite.root is not None:
                self.successors |= {
                    node.id: rewrite.root for node in rewrite.removed if node.id != rewrite.root
                }
        program = self._whole[-1].step.program if self._whole else None
        self._whole.append(TracePosition(step, len(self._whole), 0, before, after, self.successors, program))

    def _replayed(self, whole: TracePosition, number: int) -> TracePosition:
        rewrites = whole.step.rewrites
        if previous := self._partial.get((whole.step_index, number - 1)):
            before = previous.after
        else:
            before = Snapshot(replay(whole.before.graph, rewrites[: number - 1]), self._grouper)
        after = Snapshot(replay(before.graph, rewrites[number - 1 : number]), self._grouper)
        return replace(whole, number=number, before=before, after=after)
