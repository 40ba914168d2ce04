import itertools
import math
import random

import pytest

import passlens
from compiler_core.backend.solver import choices, cost_tables
from compiler_core.backend.solver.choices import Option, Problem, cheapest, greedy
from compiler_core.ir import Ref

FORMS = "abc"


def random_problem(seed, count=7):
    dice = random.Random(seed)
    options = {}
    for id in range(count):
        reads = [Ref(dice.randrange(id), dice.randrange(2)) for _ in range(dice.randint(1, 3) if id else 0)]
        options[id] = [
            Option(dice.uniform(0, 9), [(ref, "a") for ref in reads], {Ref(id): "a", Ref(id, 1): "a"})
        ]
        for _ in range(dice.randint(0, 2)):
            writes = {Ref(id, output): dice.choice(FORMS) for output in (0, 1)}
            options[id].append(
                Option(dice.uniform(0, 5), [(ref, dice.choice(FORMS)) for ref in reads], writes)
            )
    prices = {
        (Ref(id, output), have, want): math.inf if dice.random() < 0.1 else dice.uniform(0, 3)
        for id, output, have, want in itertools.product(range(count), (0, 1), FORMS, FORMS)
    }
    return Problem(options, lambda *key: prices[key])


def cost_by_hand(problem, picks):
    chosen = [options[picks[id]] for id, options in problem.options.items()]
    written = {ref: form for option in chosen for ref, form in option.writes.items()}
    wanted = {(ref, form) for option in chosen for ref, form in option.reads if written[ref] != form}
    return sum(option.cost for option in chosen) + sum(problem.convert(r, written[r], f) for r, f in wanted)


def leave_all_to_the_integer_program(monkeypatch):
    monkeypatch.setattr(cost_tables, "LARGEST_TABLE", 1)
    monkeypatch.setattr(cost_tables, "MOST_ROUNDS", 0)


@pytest.mark.parametrize("by_program", [False, True])
def test_the_optimum_equals_brute_force(by_program, monkeypatch):
    if by_program:
        leave_all_to_the_integer_program(monkeypatch)
    greed_lost = 0
    for seed in range(60):
        problem = random_problem(seed)
        every = itertools.product(*(range(len(options)) for options in problem.options.values()))
        best = min(cost_by_hand(problem, picks) for picks in every)
        picks = cheapest(problem)
        assert cost_by_hand(problem, picks) == pytest.approx(best), seed
        assert problem.total(picks) == pytest.approx(best)
        greed_lost += cost_by_hand(problem, greedy(problem)) > best + 1e-9
    assert greed_lost > 10


def test_a_shared_conversion_is_paid_once():
    """Converting costs 5 and saves each reader 2, so it pays for three readers and not for two."""
    for readers, converts in ((2, False), (3, True)):
        options = {0: [Option(0, [], {Ref(0): "plain"})]}
        for id in range(1, readers + 1):
            options[id] = [Option(3, [(Ref(0), "plain")], {}), Option(1, [(Ref(0), "packed")], {})]
        assert cheapest(Problem(options, lambda *_: 5)) == {0: 0} | dict.fromkeys(
            range(1, readers + 1), converts
        )


def test_untangling_keeps_the_optimum(monkeypatch):
    problems = [random_problem(seed, count=30) for seed in range(80)]
    best = [problem.total(cheapest(problem)) for problem in problems]
    left, solve = [], choices.by_integer_program
    monkeypatch.setattr(cost_tables, "LARGEST_TABLE", 1)
    monkeypatch.setattr(choices, "by_integer_program", lambda *given: left.append(given) or solve(*given))
    assert [problem.total(cheapest(problem)) for problem in problems] == pytest.approx(best)
    assert 0 < len(left) < len(problems)  # both endings are met


def test_a_tangle_in_which_one_form_is_plainly_better_needs_no_integer_program(monkeypatch):
    monkeypatch.delattr(choices, "by_integer_program")
    dice, options = random.Random(0), {0: [Option(0, [], {Ref(0): "a"})]}
    for id in range(1, 500):
        reads = [Ref(dice.randrange(id)) for _ in range(3)]
        options[id] = [
            Option(cost, [(r, form) for r in reads], {Ref(id): form}) for form, cost in (("a", 9), ("b", 1))
        ]
    problem = Problem(options, lambda *_: 2)
    assert problem.total(cheapest(problem)) == 499 + 2


def test_a_long_network_with_a_tensor_that_every_layer_reads_needs_no_integer_program(monkeypatch):
    monkeypatch.delattr(choices, "by_integer_program")
    options = {0: [Option(0, [], {Ref(0): "a"})]}
    for id in range(1, 3000):
        reads = [Ref(0), Ref(id - 1), Ref(max(id - 3, 0))]
        options[id] = [
            Option(cost, [(r, form) for r in reads], {Ref(id): form}) for form, cost in (("a", 2), ("b", 1))
        ]
    problem = Problem(options, lambda *_: 50)
    assert problem.total(cheapest(problem)) == 2999 + 50


@pytest.mark.parametrize("seconds", [0, 20])
def test_the_user_is_told_if_the_integer_program_runs_out_of_time(monkeypatch, seconds):
    leave_all_to_the_integer_program(monkeypatch)
    monkeypatch.setattr(choices, "PROGRAM_SECONDS", seconds)
    compilation = passlens.compile("residual_net")
    told = {each.step for each in compilation.diagnostics if each.code == "time-limit"}
    assert ("assign_layout" in told) == (not seconds)
    assert compilation.simulate().latency_us > 0
