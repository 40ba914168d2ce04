"""Each lowered region's share of the outputs' error.

A region is measured with all the others restored. Restoring it alone would show nothing while a second
overflow ruins the outputs anyway, and little among integers, whose later roundings all fall anew.
Such errors are nearly independent, so their squares add up to that of the whole.
"""

import math
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from compiler_core.execute.distances import unmasked_distance, worst
from compiler_core.ir import Array, Weight
from compiler_core.metadef import Value
from compiler_core.support.errors import Deadline
from compiler_core.support.progress import Progress
from compiler_core.trace import Step

from ..findings import source_names
from ..localise.outcomes import LOSSY, Region
from ..regions.judge import guilty_among
from ..regions.values import TriageContext
from ..report import Culprit, Share
from .hybrids import HybridRuns, Hybrids
from .reasons import reason_for
from .survey import survey

SECONDS, SECONDS_IF_RIGHT = 20.0, 5.0  # the latter where the outputs are within the tolerance
MOST_NAMED, NAMED_SHARE = 8, 0.75  # a culprit has the largest regions, until they make up this share
RUINED = 2.0  # counts for an error that is larger or not finite, so that the others keep a share
GROUPS = 8
NEGLIGIBLE = 0.005  # a group with less of a share is not split further
MOST_EXPLAINED = 64


class WorkLimit(Deadline):
    """Counts the time that this thread computes, so that a busy machine comes to the same choice."""

    def restart(self) -> None:
        self._start = time.thread_time()

    @property
    def elapsed(self) -> float:
        return time.thread_time() - self._start


def error_of(outputs: Mapping[str, Value], source: Mapping[str, Value]) -> float:
    """That of the output which is furthest off, or missing."""
    errors = (worst(_error, outputs[name], x) if name in outputs else math.inf for name, x in source.items())
    return max(errors, default=0.0)


def _error(actual: Array, expected: Array) -> float:
    """Class 501 is no nearer to 500 than class 3 is, so indices count by how many differ."""
    if expected.dtype.kind in "iu" and expected.itemsize > 1 and actual.shape == expected.shape:
        return math.sqrt(np.count_nonzero(actual != expected) / (expected.size or 1))
    return unmasked_distance(actual, expected)


@dataclass
class Ranking:
    hybrids: Hybrids
    harms: dict[Region, float]  # the square of the error that each makes alone, the largest first
    measured: set[Region]  # the others were measured in a group, which they share by their own errors

    @cached_property
    def shares(self) -> tuple[Share, ...]:
        total = sum(self.harms.values()) or 1
        return tuple(
            Share(
                names_of(region),
                harm / total,
                reason_for(region, self.hybrids.survey) if place < MOST_EXPLAINED else "",
                bytes_of(region),
                region in self.measured,
                region.check.claims[0].new.term.node.name,
            )
            for place, (region, harm) in enumerate(self.harms.items())
        )


def rank_step(
    before: Step,
    after: Step,
    inputs: Mapping[str, Value],
    context: TriageContext,
    seconds: float,
    progress: Progress,
) -> Ranking:
    """The regions with the largest errors of their own are measured first, for as long as there is time."""
    ordered = [inputs[node.attrs["name"]] for node in before.graph.input_nodes]
    hybrids = Hybrids(
        survey(before.graph, after, ordered, context, lambda _: progress(0, "Finding the lowered regions"))
    )
    regions = [each for each in hybrids.survey.regions if each.error > LOSSY or each.kind]
    runs = HybridRuns(hybrids, inputs)
    base, limit = runs.outputs(regions, keep=True), WorkLimit(seconds)

    def harm(group: Collection[Region]) -> float:
        progress(limit.spent, f"Measuring what each of {len(regions):,} lowered regions does to the outputs")
        return min(error_of(runs.outputs(set(regions).difference(group)), base), RUINED) ** 2

    groups = _measure(regions, harm, limit)
    harms = {x: whole * part for group, whole in groups.items() for x, part in _split_by_own_error(group)}
    measured = {group[0] for group in groups if len(group) == 1}
    return Ranking(hybrids, dict(sorted(harms.items(), key=lambda each: -each[1])), measured)


Group = tuple[Region, ...]


def _measure(
    regions: Sequence[Region], harm: Callable[[Group], float], limit: Deadline
) -> dict[Group, float]:
    """Single regions in the first half of the time. Then the rest in groups, of which the worst is halved."""
    groups: dict[Group, float] = {}
    for region in sorted(regions, key=lambda each: -each.error):
        left = len(regions) - len(groups)
        will_finish = limit.elapsed * (1 + left / (len(groups) or 1)) < limit.seconds
        if limit.spent < 0.5 or will_finish:
            groups[region,] = harm((region,))
    rest = [each for each in regions if (each,) not in groups]
    size = -(-len(rest) // GROUPS) or 1
    groups |= {(group := tuple(rest[i : i + size])): harm(group) for i in range(0, len(rest), size)}
    while limit.spent < 1:
        top = max((each for each in groups if len(each) > 1), key=groups.__getitem__, default=None)
        if top is None or groups[top] < NEGLIGIBLE * sum(groups.values()):
            break
        del groups[top]
        groups |= {half: harm(half) for half in (top[: len(top) // 2], top[len(top) // 2 :])}
    return groups


def _split_by_own_error(group: Group) -> list[tuple[Region, float]]:
    squares = [min(each.error, RUINED) ** 2 or 1e-30 for each in group]
    return [(region, square / sum(squares)) for region, square in zip(group, squares, strict=True)]


def with_ranked_nodes(culprit: Culprit, shares: Sequence[Share]) -> Culprit:
    """Where an error is first made, or is largest, need not be where it matters."""
    sums = accumulate((each.share for each in shares), initial=0.0)
    top = [each for each, before in zip(shares[:MOST_NAMED], sums, strict=False) if before < NAMED_SHARE]
    if not top or not top[0].share:
        return culprit
    most = f"{top[0].share:.0%} of the error is from {top[0].nodes[0]} ({top[0].reason})"
    nodes = tuple(dict.fromkeys(name for each in top for name in each.nodes))
    message = f"{culprit.message}; {most}"
    return replace(culprit, nodes=nodes, message=message, node=top[0].node)


def names_of(region: Region) -> tuple[str, ...]:
    """A region of conversions alone stands for the node whose result it converts."""
    check = region.check
    return source_names(term.node for term in guilty_among(check.old) or [check.claims[0].old.term])


def bytes_of(region: Region) -> int:
    """By how much the model grows if the region is restored."""
    old, new = (_weights(region, side) for side in (True, False))
    return max(_size(old - new) - _size(new - old), 0)


def _weights(region: Region, old: bool) -> set[Weight]:
    return {leaf.term.node.weight for leaf in region.check.leaves(old) if leaf.is_constant}


def _size(weights: set[Weight]) -> int:
    return sum(each.desc.elements * each.desc.dtype.bits // 8 for each in weights)
