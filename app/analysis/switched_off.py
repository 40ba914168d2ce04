"""What a pass would have done, had nothing in it been switched off."""

from __future__ import annotations

from dataclasses import dataclass

from compiler_core.context import Context
from compiler_core.ir import Node
from compiler_core.ir.diff import own_changes
from compiler_core.passes.base import Pass
from compiler_core.pipeline import resume
from compiler_core.rewrite.provenance import Provenance
from compiler_core.support.errors import CancelledError, Deadline

from ..driver.compilation import Compilation

MOST_SECONDS = 10  # a pass that measures the model may take minutes, and the inspector is waiting


class _AllEnabled(Context):
    def is_enabled(self, name: str) -> bool:
        return True


@dataclass(frozen=True)
class DryRun:
    provenance: Provenance
    switches: dict[str, str]  # for each rule that is off, the pass or rule whose switch has done that

    def rules_at(self, node: Node) -> dict[str, str]:
        """Those of `switches` that would replace, remove or change a node of the graph before the pass."""
        rewrites, latest = self.provenance.rewrites, node
        rules = [each.rule for each in self.provenance.departures(node.id, 0, len(rewrites))]
        for rewrite in rewrites:
            for new in (each for each in (*rewrite.added, *rewrite.updated) if each.name == node.name):
                rules += [rewrite.rule] * any(own_changes(latest, new))
                latest = new
        return {rule: self.switches[rule] for rule in rules if rule in self.switches}

    def fuses(self, first: Node, second: Node) -> bool:
        ends = [self.provenance.follow(x.id, 0, len(self.provenance.rewrites)) for x in (first, second)]
        return ends[0] is not None and ends[0] == ends[1]


def dry_run(compilation: Compilation, each: Pass, step_index: int) -> DryRun | None:
    """None if all of the pass is on, or if it takes too long."""
    switches = _switches(compilation, each)
    if not switches:
        return None
    real, cancel = compilation.context, Deadline(MOST_SECONDS)
    context = _AllEnabled(real.registry, real.target, real.options, cancel, examples=real.examples)
    provenance = Provenance()
    try:
        provenance.extend(next(resume(compilation.steps[:step_index], [each], context)).rewrites)
    except CancelledError:
        return None
    return DryRun(provenance, switches)


def _switches(compilation: Compilation, each: Pass) -> dict[str, str]:
    """A pass that is off takes its rules with it, also from the later passes that borrow them."""
    is_enabled, names = compilation.context.is_enabled, [rule.name for rule in each.all_rules]
    if not each.required and not is_enabled(each.name):
        return dict.fromkeys([each.name, *names], each.name)
    passes = [other for other in compilation.passes if not is_enabled(other.name)]
    homes = {rule.name: other.name for other in passes for rule in other.all_rules}
    return {name: homes.get(name, name) for name in names if not is_enabled(name)}
