"""The first seeds of benchmarks/correctness/fuzz.py."""

import pytest

from tests.helpers.fuzzing import fuzz, readers


@pytest.mark.parametrize("name", readers())
def test_damaged_input_is_read_or_refused_with_a_message(name, tmp_path):
    outcomes = dict(fuzz(name, tmp_path, range(30)))
    assert {seed: each for seed, each in outcomes.items() if isinstance(each, Exception)} == {}
    assert "refused" in outcomes.values()
