"""How much of a device's communication is exposed: its link is busy, and none of its kernels runs."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Span(NamedTuple):
    start_us: float
    end_us: float
    repeats: int = 1  # a loop's first trip stands for all of them


@dataclass(frozen=True)
class LinkUse:
    busy_us: float = 0
    exposed_us: float = 0
    exposed: tuple[Span, ...] = ()


def link_use(collectives: Sequence[Span], kernels: Sequence[Span]) -> LinkUse:
    """A link carries one collective at a time, but kernels may overlap each other."""
    computing = _merged(kernels)
    exposed = tuple(gap for span in collectives for gap in _uncovered(span, computing))
    return LinkUse(_total_us(collectives), _total_us(exposed), exposed)


def _total_us(spans: Sequence[Span]) -> float:
    return sum((span.end_us - span.start_us) * span.repeats for span in spans)


def _merged(spans: Sequence[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if merged and span.start_us <= merged[-1].end_us:
            merged[-1] = Span(merged[-1].start_us, max(merged[-1].end_us, span.end_us))
        else:
            merged.append(span)
    return merged


def _uncovered(span: Span, covers: Sequence[Span]) -> Iterator[Span]:
    start = span.start_us
    for index in range(bisect_right(covers, start, key=lambda each: each.end_us), len(covers)):
        if covers[index].start_us >= span.end_us:
            break
        if start < covers[index].start_us:
            yield Span(start, covers[index].start_us, span.repeats)
        start = covers[index].end_us
    if start < span.end_us:
        yield Span(start, span.end_us, span.repeats)
