"""Finds the nodes of a source model in the name that GE gave a kernel.

/m/conv/Conv/m/act/Sigmoid/m/act/Mul         three names, joined with nothing between
PartitionedCall_/m/Resize_ResizeNearestV2_29  one of the ops that the parser made of /m/Resize
/m/Add/m/Div/Muls                             /m/Add, and what a pass made of /m/Div
x_0_huawei_aippConv_0Conv_0.dequant           two inserted ops around Conv_0
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

INSERTED = re.compile(r"trans_[A-Z][A-Za-z0-9]*?_[0-9]+")  # trans_Cast_7
AIPP = re.compile(r".+?_[0-9]+_huawei_aipp")  # after the input that it prepares
EXPANDED = "PartitionedCall_"
LONGEST = 20_000  # characters of a name that is split


class Member(NamedTuple):
    name: str  # its part of the kernel's name
    node: str  # the source node that it comes from; empty if GE inserted it

    @property
    def is_exact(self) -> bool:
        """Whether it is that node itself, and not perhaps one of several ops that were made of it."""
        return self.name == self.node


class NameSplitter:
    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(filter(None, names))
        self._lengths = sorted({len(name) for name in self._names})

    def split(self, name: str) -> list[Member]:
        """The split that explains the most characters, with the fewest members. Empty if there is none."""
        if name in self._names or len(name) > LONGEST:
            return [Member(name, name)] if name in self._names else []
        # Dynamic programming from the end: for each place, the cheapest split of all that follows it.
        best: dict[int, tuple[tuple[int, int], int, str]] = {len(name): ((0, 0), len(name), "")}
        resume = len(name)  # where it is cheapest to go on after a suffix
        for start in reversed(range(len(name))):
            options = []
            for end, node in self._starting_at(name, start):
                has_suffix = bool(node) and name[end : end + 1] in ("_", "/", ".") and resume > end
                for stop in {end, resume if has_suffix else end} & best.keys():
                    (unexplained, count), _, _ = best[stop]
                    options.append(((unexplained + stop - end, count + 1), stop, node))
            if options:
                best[start] = min(options)
                if best[start][0][0] + start < best[resume][0][0] + resume and self._may_follow(name, start):
                    resume = start
        members, start = [], 0
        while start in best and start < len(name):
            _, stop, node = best[start]
            members.append(Member(name[start:stop], node))
            start = stop
        return members

    def _starting_at(self, name: str, start: int) -> Iterator[tuple[int, str]]:
        """Where each name that starts here ends."""
        if inserted := INSERTED.match(name, start) or (not start and AIPP.match(name)):
            yield inserted.end(), ""
        for first in {start, start + len(EXPANDED) * name.startswith(EXPANDED, start)}:
            for end in (first + length for length in self._lengths if first + length <= len(name)):
                if name[first:end] in self._names:
                    yield end, name[first:end]

    @staticmethod
    def _may_follow(name: str, start: int) -> bool:
        """The Transpose_61 of x_Transpose_61 is a part of the suffix, even if a node has that name."""
        return name[start - 1 : start] not in ("_", "/")
