import numpy as np
import pytest

from compiler_core.strategies.gradient_scheduler.descent import descend
from compiler_core.strategies.gradient_scheduler.problem import (
    Activity,
    Mode,
    SchedulePlan,
    lower_bound,
    play,
)
from compiler_core.strategies.gradient_scheduler.relaxation import Parameters, Relaxation
from tests.helpers.scheduling import one_by_one, optimum, random_problem


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_matches_finite_differences(seed):
    relaxation, random = Relaxation(random_problem(seed, 9)), np.random.default_rng(seed)
    at = Parameters(*(each + random.uniform(0, 1, each.shape) for each in relaxation.neutral(2)))
    gradient = relaxation.estimate(at, 0.2, 1.5).gradient
    for values, slopes in zip(at, gradient, strict=True):
        assert np.abs(slopes).max() > 1e-3
        for index in zip(*np.nonzero(np.isfinite(values)), strict=True):
            times = []
            for change in (1e-6, -2e-6, 1e-6):
                values[index] += change
                times.append(relaxation.estimate(at, 0.2, 1.5).time[index[0]])
            assert slopes[index] == pytest.approx((times[0] - times[1]) / 2e-6, abs=1e-6)


def test_small_problems_come_close_to_their_exact_optimum():
    """Descent finds local minima, so it need not reach every one."""
    ratios = []
    for problem in (random_problem(seed, 7) for seed in range(10)):
        best = optimum(problem)
        assert lower_bound(problem) <= best + 1e-4
        ratios.append(round(min(descend(problem, one_by_one(problem)).plans.values()) / best, 4))
    assert min(ratios) == 1
    assert ratios.count(1) >= 8
    assert max(ratios) < 1.05


def test_every_rounded_plan_is_legal():
    problem = random_problem(1, 25)
    for plan in descend(problem, one_by_one(problem)).plans:
        position = {task: index for index, task in enumerate(plan.order)}
        assert sorted(plan.order) == list(range(25))
        assert all(
            position[need] < position[task] for task, work in enumerate(problem) for need in work.needs
        )


def test_the_seed_decides_the_result():
    problem = random_problem(2, 14)
    first, again, other = (descend(problem, one_by_one(problem), seed) for seed in (0, 0, 1))
    assert first == again
    assert first.curve != other.curve


def test_without_time_it_gives_what_it_has():
    problem = random_problem(3, 20)
    found = descend(problem, one_by_one(problem), seconds=0)
    assert found.ran_out_of_time
    assert [point.step for point in found.curve] == [0]


def test_tasks_take_turns_on_a_stream_and_on_a_full_pool():
    half, whole = (Mode(10, {"cube": 0.5}),), (Mode(4, {"cube": 1.0}),)
    problem = [Activity((), (0, 1), half), Activity((), (0, 1), half), Activity((), (0, 1), whole)]
    assert play(problem, SchedulePlan((0, 1, 2), (0, 1, 1), (0, 0, 0))) == [10, 10, 14]
    assert play(problem, SchedulePlan((0, 1, 2), (0, 0, 1), (0, 0, 0))) == [10, 20, 24]
    assert play(problem, SchedulePlan((2, 0, 1), (0, 0, 1), (0, 0, 0))) == [14, 24, 4]
    assert lower_bound(problem) == 14
