"""Where to clip a tensor, so that 256 steps cover it well.

A wide range rounds coarsely, and a narrow one cuts the tails off. All three methods read one histogram:

    minmax       all that was seen
    percentile   all but the rarest values at each end
    mse          the range with the least squared error, of rounding and clipping together
"""

import math
from dataclasses import dataclass

import numpy as np

from compiler_core.ir import Array

BINS = 8192
STEPS = 255
TAIL = 1e-4  # the share of the values that `percentile` gives up at each end
CANDIDATES = 96  # for each end, under `mse`
LEAST_SCALE = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Grid:
    """The 256 values that an int8 q stands for: (q − zero) × scale. Zero itself is always among them."""

    scale: float
    zero: int

    @staticmethod
    def covering(low: float, high: float) -> "Grid":
        scale = max(float(np.float32((high - low) / STEPS)), LEAST_SCALE) if high > low else 1.0
        return Grid(scale, round(-low / scale) - 128)

    @property
    def ends(self) -> tuple[float, float]:
        return (-128 - self.zero) * self.scale, (127 - self.zero) * self.scale

    def rounded(self, x: Array) -> Array:
        """What is left of `x` after QuantizeLinear and DequantizeLinear."""
        steps = np.clip(
            np.rint(x.astype(np.float32, copy=False) / self.scale), -128 - self.zero, 127 - self.zero
        )
        return np.asarray(steps * self.scale, x.dtype)


class CalibrationHistogram:
    """Counts values in one pass. Its bins lie evenly around zero, and merge in pairs when a value needs room.

    Zeros are counted apart: every grid holds them exactly, and after a Relu they would drown the rest.
    """

    def __init__(self) -> None:
        self.counts = np.zeros(BINS, np.int64)
        self.width = 0.0  # of a bin: a power of two
        self.low = self.high = 0.0
        self.zeros = 0
        self.is_finite = True

    def add(self, values: Array) -> None:
        low, high = float(values.min(initial=0)), float(values.max(initial=0))
        self.is_finite &= math.isfinite(high - low)
        if not self.is_finite:
            return
        self.low, self.high = min(self.low, low), max(self.high, high)
        others = values[values != 0].astype(np.float64)
        self.zeros += values.size - others.size
        if others.size:
            self._widen(2.0 ** math.frexp(max(high, -low) / (BINS // 2))[1])
            bins = np.floor(others / self.width).astype(np.intp) + BINS // 2
            self.counts += np.bincount(bins, minlength=BINS)

    def _widen(self, width: float) -> None:
        while 0 < self.width < width:
            self.counts = np.pad(self.counts.reshape(-1, 2).sum(axis=1), BINS // 4)
            self.width *= 2
        self.width = self.width or width

    @property
    def total(self) -> int:
        return int(self.counts.sum()) + self.zeros

    @property
    def edges(self) -> Array:
        return (np.arange(BINS + 1) - BINS // 2) * self.width

    def grid(self, method: str) -> Grid:
        if method == "minmax" or not self.counts.any():
            return Grid.covering(self.low, self.high)
        low, high = self._percentiles() if method == "percentile" else self._least_error()
        return Grid.covering(min(max(low, self.low), 0), max(min(high, self.high), 0))

    def error(self, grid: Grid) -> float:
        """The relative distance by which the grid moves the values."""
        size = self._beyond(np.zeros(1), 1)[1] + self._beyond(np.zeros(1), -1)[1]
        low, high = grid.ends
        return math.sqrt(self._squared_errors(np.array([low]), np.array([high])).item() / (size.item() or 1))

    def clipped(self, grid: Grid) -> float:
        """The share of the values that lie beyond the grid by more than rounding would move them."""
        (low, high), edges = grid.ends, self.edges
        beyond = (edges[1:] <= low - grid.scale / 2) | (edges[:-1] >= high + grid.scale / 2)
        return int(self.counts[beyond].sum()) / max(self.total, 1)

    def _percentiles(self) -> tuple[float, float]:
        up_to = np.cumsum(self.counts)
        spared = TAIL * up_to[-1]
        first, last = np.searchsorted(up_to, spared, "right"), np.searchsorted(up_to, up_to[-1] - spared)
        return float(self.edges[first]), float(self.edges[last + 1])

    def _least_error(self) -> tuple[float, float]:
        shares = np.geomspace(1, 1 / 64, CANDIDATES)
        lows, highs = self.low * shares, self.high * shares
        errors = self._squared_errors(lows, highs)
        low, high = np.unravel_index(errors.argmin(), errors.shape)
        return float(lows[low]), float(highs[high])

    def _squared_errors(self, lows: Array, highs: Array) -> Array:
        """For each low end with each high one. Rounding to a step s errs by s²/12 on average."""
        (below, cut_below), (above, cut_above) = self._beyond(lows, -1), self._beyond(highs, 1)
        steps, inside = (highs - lows[:, None]) / STEPS, self.counts.sum() - below[:, None] - above
        return np.asarray(inside * steps**2 / 12 + cut_below[:, None] + cut_above)

    def _beyond(self, ends: Array, side: int) -> tuple[Array, Array]:
        """For each end, how many values lie past it on this side, and their squared distances from it."""
        used = np.flatnonzero(self.counts)
        centres = np.clip(self.edges[used] + self.width / 2, self.low, self.high)
        past = np.maximum(side * (centres - ends[:, None]), 0)
        return (past > 0) @ self.counts[used], past**2 @ self.counts[used]
