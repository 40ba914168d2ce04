"""Finds, in a profile alone, the two kernels between which a Cast or a TransData stands.

A profile has no edges. But the tensor that a conversion reads was written by an earlier kernel with the same
size, dtype and format, and a later one reads its result likewise.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from typing import NamedTuple

from .measured_kernels import MeasuredKernel, MeasuredTensor

CONVERSIONS = ("TransData", "Cast")
MOST_TRIED = 8  # kernels on either side
LONGEST_RUN = 4  # of conversions, as in TransData → Cast → TransData


class Neighbours(NamedTuple):
    """Places in the profile. None where the model's input or output is on that side."""

    writer: int | None
    reader: int | None


class ConversionFinder:
    def __init__(self, kernels: Sequence[MeasuredKernel], is_inserted: Callable[[int], bool]) -> None:
        self._kernels, self._is_inserted = kernels, is_inserted
        self._writers: dict[tuple[int, MeasuredTensor], list[int]] = defaultdict(list)
        self._readers: dict[tuple[int, MeasuredTensor], list[int]] = defaultdict(list)
        for place, kernel in enumerate(kernels):
            for tensors, places in ((kernel.outputs, self._writers), (kernel.inputs, self._readers)):
                for tensor in {each.stored for each in tensors}:
                    places[kernel.run, tensor].append(place)

    def neighbours(self, place: int, feeds: Callable[[Neighbours], bool]) -> Neighbours:
        """The nearest pair that the model has an edge between, or else the nearest."""
        sides = [[*islice(self._beside(place, side), MOST_TRIED), None] for side in (-1, 1)]
        ranks = sorted(product(*map(enumerate, sides)), key=lambda pair: pair[0][0] + pair[1][0])
        pairs = [Neighbours(writer, reader) for (_, writer), (_, reader) in ranks]
        return next(filter(feeds, pairs), pairs[0])

    def _beside(self, place: int, side: int, depth: int = 0) -> Iterator[int]:
        """The kernels that may have written its input (−1) or read its output (1), the nearest first."""
        kernel = self._kernels[place]
        for tensor in (kernel.inputs if side < 0 else kernel.outputs)[:1]:
            places = (self._writers if side < 0 else self._readers).get((kernel.run, tensor.stored), [])
            start = bisect_left(places, place) - 1 if side < 0 else bisect_right(places, place)
            for other in (
                places[at] for at in range(start, start + side * MOST_TRIED, side) if 0 <= at < len(places)
            ):
                if not self._is_inserted(other):
                    yield other
                elif depth < LONGEST_RUN and self._kernels[other].op != kernel.op:
                    yield from self._beside(other, side, depth + 1)
