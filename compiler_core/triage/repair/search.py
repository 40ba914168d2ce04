"""Finds few bytes to restore that bring the outputs within the tolerance.

It is a knapsack problem. The regions are ordered by the harm that a byte of them undoes, and bisection finds
how many are enough. The last one taken usually gives too much, so the dearest are then tried without.
"""

import bisect
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from compiler_core.support.errors import Deadline

from ..localise.outcomes import LOSSY, Region
from ..regions.lowering import is_float_cast
from ..report import Kind
from .ranking import Ranking, bytes_of

FOR_ITS_TIME = 4096  # bytes that any region counts for, as it is slower once restored
OPTIMISM = 1.15  # a set whose error is foreseen to be within so many times the tolerance is worth a trial

Measure = Callable[[Collection[Region]], float]  # the error with these regions restored


def cost(regions: Collection[Region]) -> int:
    return sum(bytes_of(each) + FOR_ITS_TIME for each in regions)


def must_be_restored(ranking: Ranking) -> list[Region]:
    """No tolerance excuses a wrong rewrite. And a pair of Casts that overflows is of no use to anyone."""

    def has_cast_pair(region: Region) -> bool:
        return any(is_float_cast(x) and is_float_cast(x.reads[0].term) for x in region.check.new)

    ranges = (Kind.OVERFLOW, Kind.UNDERFLOW)
    faulty = ((region, harm) for region, harm in ranking.harms.items() if region.kind)
    return [x for x, harm in faulty if x.kind not in ranges or (harm > LOSSY and has_cast_pair(x))]


def best_buys(ranking: Ranking) -> list[Region]:
    """Every region, the most harm for a byte first. Those that do none come last, in case a runtime errs."""
    harmful = sorted(ranking.harms, key=lambda each: -ranking.harms[each] / cost([each]))
    return [*harmful, *(each for each in ranking.hybrids.survey.regions if each not in ranking.harms)]


@dataclass
class RestoreSearch:
    ranking: Ranking
    measure: Measure
    tolerance: float
    limit: Deadline  # for making a set that is enough smaller
    trials: dict[frozenset[Region], float] = field(default_factory=dict)

    def run(self, given: Collection[Region]) -> list[Region]:
        """The `given` regions, and those that must be restored with them. All, if no fewer are enough."""
        order = [each for each in best_buys(self.ranking) if each not in given]
        count = self._enough(order, given)
        chosen = order[:count]
        self.limit.restart()
        if count and self._meets([*given, *chosen]):
            chosen = self._without_needless(given, self._with_cheaper_last(given, chosen, order[count:]))
        return [*given, *chosen]

    def error(self, regions: Collection[Region]) -> float:
        if (key := frozenset(regions)) not in self.trials:
            self.trials[key] = self.measure(regions)
        return self.trials[key]

    def _meets(self, regions: Collection[Region]) -> bool:
        return self.error(regions) <= self.tolerance

    def _foreseen(self, regions: Collection[Region], known: Collection[Region]) -> float:
        """From the error with the `known` regions restored, and what each region does alone."""
        harms = self.ranking.harms
        change = sum(harms.get(x, 0) for x in known) - sum(harms.get(x, 0) for x in regions)
        return float(max(self.error(known) ** 2 + change, 0) ** 0.5)

    def _enough(self, order: Sequence[Region], given: Collection[Region]) -> int:
        """It starts where the harms that are left add up to the tolerance, and gallops from there."""
        left, guess = 0.0, 0
        for guess in range(len(order), -1, -1):
            left += self.ranking.harms.get(order[guess - 1], 0) if guess else 0
            if left > self.tolerance**2:
                break

        def meets(count: int) -> bool:
            return self._meets([*given, *order[:count]])

        low, high, stride = guess, guess, 1
        while high < len(order) and not meets(high):
            low, high, stride = high, min(high + stride, len(order)), 2 * stride
        while low > 0 and meets(low):
            low, high, stride = max(low - stride, 0), low, 2 * stride
        return bisect.bisect_left(range(high), True, low, key=meets)

    def _with_cheaper_last(
        self, given: Collection[Region], chosen: list[Region], others: Sequence[Region]
    ) -> list[Region]:
        """Some small regions may do what was still missing, for less than the last large one."""
        *rest, last = chosen
        cheaper: list[Region] = []
        for region in (each for each in others if each in self.ranking.harms):
            cheaper += [region] if cost([*cheaper, region]) < cost([last]) else []
        candidate = [*given, *rest, *cheaper]
        is_likely = cheaper and self._foreseen(candidate, [*given, *chosen]) <= OPTIMISM * self.tolerance
        if not is_likely or self.limit.spent >= 1 or not self._meets(candidate):
            return chosen
        count = bisect.bisect_left(
            range(len(cheaper)), True, key=lambda n: self._meets([*given, *rest, *cheaper[:n]])
        )
        return [*rest, *cheaper[:count]]

    def _without_needless(self, given: Collection[Region], chosen: list[Region]) -> list[Region]:
        """The harmless ones are tried many at a time, in halves."""
        harms = self.ranking.harms
        waiting = [sorted(chosen, key=lambda each: harms.get(each, 0) / cost([each]))]
        while waiting and self.limit.spent < 1:
            group = waiting.pop()
            rest = [each for each in chosen if each not in group]
            is_likely = self._foreseen([*given, *rest], [*given, *chosen]) <= OPTIMISM * self.tolerance
            if is_likely and self._meets([*given, *rest]):
                chosen = rest
            elif len(group) > 1:
                waiting += [group[len(group) // 2 :], group[: len(group) // 2]]
        return chosen
