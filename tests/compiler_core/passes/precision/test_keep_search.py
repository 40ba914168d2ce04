import pytest

from compiler_core.passes.precision.keep_search import KeepSet, search

RANKED = [f"n{index}" for index in range(200)]


@pytest.mark.parametrize("needed", [("n0",), ("n1", "n5"), ("n3", "n150"), ("n199",)])
def test_it_finds_exactly_the_nodes_that_are_needed_in_few_trials(needed):
    trials = []

    def suffices(names):
        trials.append(names)
        return set(needed) <= set(names)

    assert search(RANKED, suffices, seconds=1e9) == KeepSet(needed, True)
    assert len(trials) == len(set(trials)) < 45


def test_without_time_it_gives_a_set_that_suffices_and_says_that_it_may_be_too_large():
    assert search(RANKED, lambda names: "n9" in names, seconds=0) == KeepSet(tuple(RANKED), False)


def test_it_ends_when_nothing_suffices():
    assert search(RANKED, lambda names: False, seconds=1e9) == KeepSet(tuple(RANKED), False)
    assert search([], lambda names: False, seconds=1e9) == KeepSet((), False)
