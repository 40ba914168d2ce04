"""Random programs on buffers, against plain NumPy: at every step, and in the arena in many legal orders."""

import numpy as np
import pytest

import passlens
from compiler_core.rewrite import replay
from device_sim.arena import random_order, run_in_arena
from tests.helpers.buffer_programs import COLUMNS, ROWS, Plain, Staged, random_program

OPTIONS = [{}, {"precision": "fp16"}, {"precision": "origin", "device": "ascend910b"}, {"placement": "cost"}]


def check_program(seed):
    program, random = random_program(seed), np.random.default_rng(seed)
    staged, model = Staged(program), Plain(program)
    compilation = passlens.compile(staged.graph, weights=staged.weights, **OPTIONS[seed % len(OPTIONS)])
    assert not [each for each in compilation.diagnostics if each.is_error]
    runs = [
        {"x": random.integers(-3, 4, (ROWS, COLUMNS)).astype(np.float32), "row": np.array(row)}
        for row in (2, 0, 3)
    ]
    expected = [model.run(**inputs) for inputs in runs]
    for before, step in zip(compilation.steps[:1] + compilation.steps, compilation.steps, strict=False):
        assert replay(before.graph, step.rewrites) == step.graph
        if step.rewrites or step is before:
            compilation.reset_buffers()
            for inputs, wanted in zip(runs, expected, strict=True):
                np.testing.assert_array_equal(
                    [*compilation.run(inputs, step.name).values()], wanted, step.name
                )
    final, buffers = compilation.steps[-1].program, {}
    for number, (inputs, wanted) in enumerate(zip(runs, expected, strict=True)):
        order = random_order(final, seed + number)
        got = run_in_arena(final, compilation.registry, [*inputs.values()], order, buffers=buffers)
        np.testing.assert_array_equal(got, wanted)
    return compilation, runs


@pytest.mark.parametrize("seed", range(4))
def test_a_program_gives_what_numpy_does(seed):
    check_program(seed)


@pytest.mark.parametrize("seed", (12, 13))
def test_triage_blames_nothing_and_leaves_the_buffers_alone(seed):
    compilation, runs = check_program(seed)
    before = compilation.buffers
    assert compilation.triage(runs[0]).culprit is None
    np.testing.assert_equal(compilation.buffers, before)
