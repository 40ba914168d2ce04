"""A sample of ONNX's node tests. benchmarks/correctness/node_tests.py runs them all."""

import re

import numpy as np
import pytest

from benchmarks.correctness import node_tests

ALWAYS = "test_(if|loop|scan|sequence|optional|dft|stft|sce_small_loss_float32|flexattention_score)"
KNOWN = "image_decoder"  # it needs Pillow


@pytest.fixture(scope="module")
def cases():
    every = [case for case in node_tests.collect() if not re.search(KNOWN, case.name)]
    return [case for index, case in enumerate(every) if index % 10 == 0 or re.match(ALWAYS, case.name)]


def test_a_sample_compiles_and_exports(cases):
    assert len(cases) > 200
    verdicts = {case.name: node_tests.run_case(case) for case in cases}
    verdicts |= {f"export of {case.name}": node_tests.export_case(case) for case in cases[::3]}
    assert {name: each for name, each in verdicts.items() if each[0] not in node_tests.PASSED} == {}
    one = np.ones(1, np.float32)
    assert node_tests.difference(one, one * 1.01, cases[0]), "the comparison must be able to fail a case"
