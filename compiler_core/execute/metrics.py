"""How far one array is from the value that it should have.

Sums are taken in float64, a piece at a time, so no whole copy is made. A NaN or an infinity that both
arrays have in the same place is agreement. One that only one has makes the distance infinite; the other
figures are over the elements that are finite in both.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from ..ir import Array, DType

# The marks by which Huawei's accuracy tools pass a tensor.
COSINE_ABOVE, DISTANCE_BELOW, KL_BELOW = 0.99, 0.05, 0.005

KL_FLOOR = 2.0**-23  # added to each share, as the logarithm of 0 has no value
_PIECE = 1 << 14  # elements; a few float64 arrays of this size fit in a core's cache


@dataclass(frozen=True, slots=True)
class Spread:
    """The values of one array."""

    low: float = 0.0  # of the finite ones
    high: float = 0.0
    nan: int = 0
    inf: int = 0

    @property
    def peak(self) -> float:
        return max(abs(self.low), abs(self.high))


@dataclass(frozen=True, slots=True)
class Metrics:
    elements: int
    distance: float  # relative Euclidean: ‖actual − expected‖ / ‖expected‖, or absolute against zeros
    cosine: float = 1.0
    kl: float = 0.0  # of the two, each scaled from its own range to 0…1 and read as a distribution
    max_absolute: float = 0.0
    mean_absolute: float = 0.0
    max_relative: float = 0.0  # over the elements that are not expected to be 0
    mean_relative: float = 0.0
    flushed: int = 0  # elements that are 0, as the expected value is too small for the actual dtype
    mismatched: int = 0  # elements that differ where one is not a finite number
    actual: Spread = Spread()
    expected: Spread = Spread()
    limit: float = math.inf  # the largest value of the actual dtype

    @property
    def range_used(self) -> float:
        """The largest expected value as a share of what the actual dtype holds. Above 1 it cannot fit."""
        return self.expected.peak / self.limit

    @property
    def passes(self) -> bool:
        return self.cosine > COSINE_ABOVE and self.distance < DISTANCE_BELOW and self.kl < KL_BELOW


def distance(actual: Array, expected: Array) -> float:
    """`compare(...).distance`, several times faster. It is infinite where shapes or strings differ."""
    if not _are_comparable(actual, expected):
        return 0.0 if np.array_equal(actual, expected) else math.inf
    apart = size = 0.0
    with np.errstate(all="ignore"):
        for ours, theirs in zip(_pieces(actual), _pieces(expected), strict=True):
            ours -= theirs
            apart, size = apart + float(ours @ ours), size + float(theirs @ theirs)
    if math.isfinite(apart + size) and (size > 1e-250 or not expected.any()):
        return math.sqrt(apart / (size or 1))
    return compare(actual, expected).distance


def compare(actual: Array, expected: Array) -> Metrics:
    """Both are plain arrays, of any dtypes. Unpack a packed one first."""
    if not _are_comparable(actual, expected):
        if np.array_equal(actual, expected):
            return Metrics(actual.size, 0.0)
        return Metrics(actual.size, math.inf, 0.0, math.inf, mismatched=max(actual.size, expected.size))
    largest, smallest = limits(actual.dtype)
    sums = _Sums(spread(actual), spread(expected), smallest)
    with np.errstate(all="ignore"):
        for ours, theirs in zip(_pieces(actual), _pieces(expected), strict=True):
            sums.add(ours, theirs)
    return sums.metrics(actual.size, largest)


def spread(array: Array) -> Spread:
    low, high, nan, inf = math.inf, -math.inf, 0, 0
    for piece in _pieces(array):
        least, most = float(piece.min()), float(piece.max())
        if not math.isfinite(most - least):
            nan, inf = nan + int(np.isnan(piece).sum()), inf + int(np.isinf(piece).sum())
            finite = piece[np.isfinite(piece)]
            least, most = float(finite.min(initial=math.inf)), float(finite.max(initial=-math.inf))
        low, high = min(low, least), max(high, most)
    return Spread(low, high, nan, inf) if low <= high else Spread(nan=nan, inf=inf)


def limits(dtype: np.dtype[np.generic]) -> tuple[float, float]:
    """The largest value of a dtype and, of a float, the smallest above 0."""
    kind = DType.from_numpy(dtype)
    if kind.is_float or dtype.kind == "c":
        info = ml_dtypes.finfo(dtype)
        return float(info.max), float(info.smallest_subnormal)
    if kind.is_integer:
        return float(ml_dtypes.iinfo(dtype).max), 0.0
    return math.inf, 0.0


def json_number(number: float | None) -> float | None:
    """JSON has no NaN and no infinity."""
    return number if number is not None and math.isfinite(number) else None


def number_text(value: float) -> str:
    """A figure in a few characters: 0.25, 65504, 1.8e-3."""
    if not math.isfinite(value) or not value or 0.01 <= abs(value) < 1000:
        return f"{value:.3g}"
    if 1000 <= abs(value) < 1e5:
        return f"{value:.0f}"
    return f"{value:.1e}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def _are_comparable(actual: Array, expected: Array) -> bool:
    ours, theirs = actual.dtype.kind, expected.dtype.kind
    return (
        actual.shape == expected.shape
        and not {ours, theirs} & set("OUS")
        and (ours == "c") == (theirs == "c")
    )


def _pieces(array: Array) -> Iterator[Array]:
    """Copies in float64. A complex number counts as its two parts."""
    flat = np.ravel(array)
    wide = np.complex128 if array.dtype.kind == "c" else np.float64
    for start in range(0, flat.size, _PIECE):
        yield flat[start : start + _PIECE].astype(wide).view(np.float64)


class _Sums:
    """What `compare` gathers from the pieces."""

    def __init__(self, actual: Spread, expected: Spread, smallest: float) -> None:
        self.actual, self.expected, self.smallest = actual, expected, smallest
        self.all_finite = not (actual.nan or actual.inf or expected.nan or expected.inf)
        # Squares are of values in this unit, or those of a float64 could overflow or vanish.
        self.unit = 2.0 ** (math.frexp(max(actual.peak, expected.peak))[1] - 1)
        self.finite = self.nonzero = self.flushed = self.mismatched = 0
        self.dot = self.ours = self.theirs = self.apart = 0.0
        self.absolute = self.max_absolute = self.relative = self.max_relative = 0.0
        self.p = self.q = self.p_log = 0.0

    def add(self, ours: Array, theirs: Array) -> None:
        if not self.all_finite:
            finite = np.isfinite(ours) & np.isfinite(theirs)
            agree = finite | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
            self.mismatched += int((~agree).sum())
            ours, theirs = ours[finite], theirs[finite]
        self.finite += ours.size
        self._add_errors(ours, theirs)
        ours, theirs = ours / self.unit, theirs / self.unit
        difference = ours - theirs
        self.dot += float(ours @ theirs)
        self.ours += float(ours @ ours)
        self.theirs += float(theirs @ theirs)
        self.apart += float(difference @ difference)
        p, q = self._shares(theirs, self.expected), self._shares(ours, self.actual)
        self.p, self.q = self.p + float(p.sum()), self.q + float(q.sum())
        self.p_log += float(p @ np.log(p / q))

    def _add_errors(self, ours: Array, theirs: Array) -> None:
        difference, size = np.abs(ours - theirs), np.abs(theirs)
        nonzero = size > 0
        relative = difference / (size + ~nonzero) * nonzero
        self.nonzero += int(np.count_nonzero(nonzero))
        self.flushed += int(np.count_nonzero((ours == 0) & nonzero & (size < self.smallest)))
        self.absolute += float(difference.sum())
        self.relative += float(relative.sum())
        self.max_absolute = max(self.max_absolute, float(difference.max(initial=0)))
        self.max_relative = max(self.max_relative, float(relative.max(initial=0)))

    def _shares(self, values: Array, spread: Spread) -> Array:
        low, high = spread.low / self.unit, spread.high / self.unit
        return (values - low) / (high - low or 1) + KL_FLOOR

    def metrics(self, elements: int, limit: float) -> Metrics:
        apart = math.sqrt(self.apart / self.theirs) if self.theirs else math.sqrt(self.apart) * self.unit
        lengths = math.sqrt(self.ours) * math.sqrt(self.theirs)
        are_equal = not self.apart and not self.mismatched
        return Metrics(
            elements,
            distance=math.inf if self.mismatched else apart,
            cosine=1.0 if are_equal else max(-1.0, min(1.0, self.dot / lengths)) if lengths else 0.0,
            kl=max(0.0, self.p_log / self.p + math.log(self.q / self.p)) if self.finite else 0.0,
            max_absolute=self.max_absolute,
            mean_absolute=self.absolute / (self.finite or 1),
            max_relative=self.max_relative,
            mean_relative=self.relative / (self.nonzero or 1),
            flushed=self.flushed,
            mismatched=self.mismatched,
            actual=self.actual,
            expected=self.expected,
            limit=limit,
        )
