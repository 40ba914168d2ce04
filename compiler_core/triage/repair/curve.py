"""The outputs' error against the bytes that are given back, with the best buys restored first.

The ranking only foresees what a set of regions does together. Each point here is a run of that hybrid.
"""

import bisect
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from compiler_core.metadef import Value
from compiler_core.support.errors import Deadline
from compiler_core.support.progress import Progress

from ..localise.outcomes import Region
from ..regions.terms import upstream
from .hybrids import HybridRuns, Hybrids
from .ranking import Ranking, error_of
from .search import best_buys, cost

SECONDS = 20.0
# Of the cost of restoring everything. They are dense at first, where the error falls fastest.
STOPS = (0.02, 0.05, 0.1, 0.15, 0.25, 0.4, 0.65, 1)


class Point(NamedTuple):
    regions: int  # how many are restored
    bytes: int  # by which the weights grow
    error: float


@dataclass(frozen=True)
class Curve:
    points: tuple[Point, ...]  # the first has nothing restored
    regions: int  # how many there are
    saving: int  # the bytes that restoring them all gives back

    @property
    def is_whole(self) -> bool:
        """False if time ran out."""
        return self.points[-1].regions == self.regions


def measure_curve(
    ranking: Ranking,
    inputs: Mapping[str, Value],
    source: Mapping[str, Value],
    progress: Progress,
    seconds: float = SECONDS,
) -> Curve:
    """`source` has the earlier graph's outputs for these inputs."""
    hybrids, order, limit = ranking.hybrids, best_buys(ranking), Deadline(seconds)
    runs, least, counts = HybridRuns(hybrids, inputs), _weight_bytes(hybrids, ()), _counts(order)
    points: list[Point] = []
    for count in counts:
        progress(len(points) / len(counts), f"Measuring the error with {count:,} of {len(order):,} restored")
        error = error_of(runs.outputs(order[:count], tidy=True, keep=True), source)
        points.append(Point(count, max(_weight_bytes(hybrids, order[:count]) - least, 0), error))
        if limit.spent >= 1:
            break
    return Curve(tuple(points), len(order), max(_weight_bytes(hybrids, order) - least, 0))


def _counts(order: Sequence[Region]) -> list[int]:
    """How many regions each point restores. The first alone may be an overflow, which costs nothing."""
    if len(order) <= len(STOPS) + 1:
        return list(range(len(order) + 1))
    costs = list(accumulate((cost([each]) for each in order), initial=0))
    # Each stop takes the next count that is free, as one large table may span several stops.
    counts = [0, 1]
    for stop in STOPS:
        counts.append(max(bisect.bisect_right(costs, stop * costs[-1]) - 1, counts[-1] + 1))
    return [count for count in counts if count <= len(order)]


def _weight_bytes(hybrids: Hybrids, regions: Collection[Region]) -> int:
    """A weight that several regions read counts once."""
    terms = upstream(hybrids.results(regions, tidy=True))
    weights = {x.term.node.weight for term in terms for x in term.reads if x.is_constant}
    return sum(each.desc.elements * each.desc.dtype.bits // 8 for each in weights)
