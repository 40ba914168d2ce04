"""Finds, in a profile alone, the two kernels between which a Cast or a TransData stands.

A profile has no edges. But the tensor that a conversion reads was written by an earlier kernel with the same
size, dtype and format, and a later one reads its result likewise.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import product, starmap
from math import inf
from typing import NamedTuple

from .measured_kernels import MeasuredKernel, MeasuredTensor

CONVERSIONS = ("TransData", "Cast")
MOST_TRIED = 16  # kernels on either side
LONGEST_RUN = 2  # of further conversions, as in TransData → Cast → TransData


class End(NamedTuple):
    """One side of a run of conversions."""

    place: int | None  # in the profile; None if no kernel is there, as at the model's input or output
    tensor: MeasuredTensor


class Neighbours(NamedTuple):
    writer: End
    reader: End


class ConversionFinder:
    def __init__(self, kernels: Sequence[MeasuredKernel], is_inserted: Callable[[int], bool]) -> None:
        self._kernels, self._is_inserted = kernels, is_inserted
        self._writers: dict[tuple[int, MeasuredTensor], list[int]] = defaultdict(list)
        self._readers: dict[tuple[int, MeasuredTensor], list[int]] = defaultdict(list)
        self._taken: set[object] = set()  # an edge needs each kind of conversion only once
        for place, kernel in enumerate(kernels):
            for tensors, places in ((kernel.outputs, self._writers), (kernel.inputs, self._readers)):
                for tensor in {each.stored for each in tensors}:
                    places[kernel.run, tensor].append(place)

    def neighbours(self, place: int, feeds: Callable[[Neighbours], bool]) -> Neighbours:
        """The nearest pair that the model has an edge between, or else the nearest."""
        sides = (dict.fromkeys(self._beside(place, side)) for side in (-1, 1))
        kind = self._kernels[place].inputs[0].stored, self._kernels[place].outputs[0].stored

        def distances(pair: Neighbours) -> list[float]:
            """GE runs a conversion right after its writer, or right before its reader."""
            gaps = sorted(inf if end.place is None else abs(end.place - place) for end in pair)
            return [(kind, pair) in self._taken, gaps.count(inf), *gaps]

        pairs = sorted(starmap(Neighbours, product(*sides)), key=distances)
        found = next(filter(feeds, pairs), pairs[0])
        self._taken.add((kind, found))
        return found

    def _beside(self, place: int, side: int, depth: int = 0) -> Iterator[End]:
        """The kernels that may have written its input (−1) or read its output (1), the nearest first."""
        kernel = self._kernels[place]
        tensor = (kernel.inputs if side < 0 else kernel.outputs)[0]
        places = (self._writers if side < 0 else self._readers).get((kernel.run, tensor.stored), [])
        at = bisect_left(places, place) if side < 0 else bisect_right(places, place)
        for other in places[max(at - MOST_TRIED, 0) : at][::-1] if side < 0 else places[at : at + MOST_TRIED]:
            if not self._is_inserted(other):
                yield End(other, tensor)
            elif (
                depth < LONGEST_RUN and abs(other - place) <= MOST_TRIED and has_tensors(self._kernels[other])
            ):
                yield from self._beside(other, side, depth + 1)
        yield End(None, tensor)


def has_tensors(kernel: MeasuredKernel) -> bool:
    return bool(kernel.inputs and kernel.outputs)
