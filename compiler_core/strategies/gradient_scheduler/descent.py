"""Descends on the smooth estimate of relaxation.py, and rounds to legal plans on the way.

The estimate starts soft and lenient, so that tasks can slide past each other, and ends sharp and strict.
It finds local minima. Its constants were chosen on other seeds than the benchmark's.
"""

from __future__ import annotations  # or naming np.random would import it

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from .problem import Activity, SchedulePlan, lower_bound, play, total_time
from .relaxation import Parameters, Reals, Relaxation

STEPS, ROUND_EVERY = 120, 6
ATTEMPTS = 4, 96  # the fewest and the most; small graphs get more
TASKS_IN_ALL = 2400
SOFTNESS = 0.2, 0.04  # at the start and at the end, in mean task lengths
WEIGHTS = 0.2, 2.0  # of overlaps, likewise
SPREAD = 4.0, 3.0  # of the first modes and delays, for the most daring attempt
RATES = 0.1, 0.05, 0.3  # for streams, modes and delays


class CurvePoint(NamedTuple):
    step: int
    estimate_us: float  # of the attempt that is best by the estimate
    rounded_us: float  # the best of this step's legal plans


@dataclass
class Descent:
    plans: dict[SchedulePlan, float] = field(default_factory=dict)  # each with its time by the cost model
    curve: list[CurvePoint] = field(default_factory=list)
    ran_out_of_time: bool = False

    def best(self, count: int) -> list[SchedulePlan]:
        """With different times, as plans of one time are mostly the same but for the streams' names."""
        by_time = {round(time_us, 6): plan for plan, time_us in reversed(self.plans.items())}
        return [by_time[time_us] for time_us in sorted(by_time)[:count]]


def descend(
    problem: Sequence[Activity],
    start: SchedulePlan,
    seed: int = 0,
    seconds: float = float("inf"),
    progress: Callable[[float], None] = lambda share: None,
) -> Descent:
    """Half of the attempts set out from the plan `start`, and the others from nothing.

    It finds no plans if `start` is at the lower bound already.
    """
    deadline, found, bound = time.monotonic() + seconds, Descent(), lower_bound(problem) * (1 + 1e-9)
    if total_time(problem, start) <= bound:
        return found
    relaxation = Relaxation(problem)
    random = np.random.default_rng(seed)
    attempts = int(np.clip(TASKS_IN_ALL // len(problem), *ATTEMPTS))
    at = _first_parameters(problem, start, relaxation, attempts, random)
    optimisers = [_Adam(rate) for rate in RATES]
    for step in range(STEPS + 1):
        progress(share := step / STEPS)
        estimate = relaxation.estimate(at, _between(*SOFTNESS, share), _between(*WEIGHTS, share))
        found.ran_out_of_time = time.monotonic() > deadline
        if step % ROUND_EVERY == 0 or found.ran_out_of_time:
            plans = [_rounded(problem, at, estimate.middles, attempt) for attempt in range(attempts)]
            found.plans |= {plan: total_time(problem, plan) for plan in set(plans) - found.plans.keys()}
            best = min(found.plans[plan] for plan in plans)
            found.curve.append(CurvePoint(step, float(estimate.time.min()) * relaxation.unit_us, best))
            if found.ran_out_of_time or best <= bound:
                break
        for values, gradient, optimiser in zip(at, estimate.gradient, optimisers, strict=True):
            values -= optimiser.step(gradient)
        np.maximum(at.delays, 0, out=at.delays)
    return found


def _first_parameters(
    problem: Sequence[Activity],
    start: SchedulePlan,
    relaxation: Relaxation,
    attempts: int,
    random: np.random.Generator,
) -> Parameters:
    at, ends = relaxation.neutral(attempts), play(problem, start)
    warm = slice(attempts // 2)
    for task, activity in enumerate(problem):
        ready = max((ends[need] for need in activity.needs), default=0.0)
        waited = ends[task] - activity.modes[start.modes[task]].time_us - ready
        at.delays[warm, task] = waited / relaxation.unit_us
        at.streams[warm, task, activity.streams.index(start.streams[task])] += 1
        at.modes[warm, task, start.modes[task]] += 1
    at.streams[:] += random.normal(0, 0.5, at.streams.shape)  # streams are alike, so a tie would never break
    daring = random.uniform(0, 1, (attempts, 1))
    at.modes[:] += random.normal(0, SPREAD[0], at.modes.shape) * daring[..., None]
    at.delays[:] += random.exponential(SPREAD[1], at.delays.shape) * daring**2
    return at


def _rounded(problem: Sequence[Activity], at: Parameters, middles: Reals, attempt: int) -> SchedulePlan:
    """The likeliest stream and unit for each task, in the order of the estimate's timeline."""
    likeliest = at.streams[attempt].argmax(axis=-1).tolist()
    return SchedulePlan(
        tuple(np.argsort(middles[attempt], kind="stable").tolist()),
        tuple(activity.streams[choice] for activity, choice in zip(problem, likeliest, strict=True)),
        tuple(at.modes[attempt].argmax(axis=-1).tolist()),
    )


def _between(first: float, last: float, share: float) -> float:
    return float(first * (last / first) ** share)


class _Adam:
    """Kingma and Ba's rule: the gradient's running mean, over the root of its running mean square."""

    def __init__(self, rate: float) -> None:
        self._rate, self._steps = rate, 0
        self._mean = self._square = np.zeros(1)

    def step(self, gradient: Reals) -> Reals:
        self._steps += 1
        self._mean = 0.8 * self._mean + 0.2 * gradient
        self._square = 0.95 * self._square + 0.05 * gradient**2
        mean, square = self._mean / (1 - 0.8**self._steps), self._square / (1 - 0.95**self._steps)
        return np.asarray(self._rate * mean / (np.sqrt(square) + 1e-6))
