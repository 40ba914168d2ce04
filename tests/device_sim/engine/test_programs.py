"""Random programs on several devices, against plain NumPy: at every step, and in the arena."""

from itertools import combinations, pairwise

import numpy as np
import pytest

import passlens
from compiler_core.program import TaskKind
from compiler_core.rewrite import replay
from device_sim.arena import random_order, run_in_arena
from tests.helpers.buffer_programs import COLUMNS, ROWS
from tests.helpers.device_programs import DEVICES, Plain, Staged, random_program

OPTIONS = [
    {},
    {"overlap": False, "precision": "fp16"},
    {"precision": "bf16", "device": "ascend910b"},
    {"scheduler": "gradient", "search_seconds": 0.1},
    {"placement": "cost", "precision": "origin"},
]


def check_program(seed, options):
    program, random = random_program(seed), np.random.default_rng(seed)
    staged, model = Staged(program), Plain(program)
    compilation = passlens.compile(staged.graph, weights=staged.weights, **options)
    assert not [each for each in compilation.diagnostics if each.is_error]
    runs = [
        ([*random.integers(-3, 4, (len(DEVICES), ROWS, COLUMNS)).astype(np.float32)], [*map(np.array, rows)])
        for rows in ((2, 1), (0, 2))
    ]
    expected = [model.run(*each) for each in runs]
    names = [f"{name}{d}" for name in ("x", "row") for d in DEVICES]
    feeds = [dict(zip(names, xs + rows, strict=True)) for xs, rows in runs]
    for before, step in pairwise(compilation.steps[:1] + compilation.steps):
        assert replay(before.graph, step.rewrites) == step.graph
        if step.rewrites or step is before:
            compilation.reset_buffers()
            for inputs, wanted in zip(feeds, expected, strict=True):
                got = [*compilation.run(inputs, step.name).values()]
                np.testing.assert_array_equal(got, wanted, step.name)
    final, buffers = compilation.steps[-1].program, {}
    for number, (inputs, wanted) in enumerate(zip(feeds, expected, strict=True)):
        order = random_order(final, seed + number)
        got = run_in_arena(final, compilation.registry, [*inputs.values()], order, buffers=buffers)
        np.testing.assert_array_equal(got, wanted)
    check_timeline(compilation.simulate(), options.get("overlap", True))
    return compilation, feeds


def check_timeline(profile, overlap):
    """A link carries one collective at a time and, without overlap, only while its device is idle."""
    busy = [run for run in profile.runs if run.kind is TaskKind.LINK or (run.kernel and not overlap)]
    for a, b in combinations(busy, 2):
        if TaskKind.LINK in (a.kind, b.kind) and set(a.devices) & set(b.devices):
            assert a.end_us <= b.start_us + 1e-6 or b.end_us <= a.start_us + 1e-6


@pytest.mark.parametrize("seed", range(5))
def test_a_program_gives_what_numpy_does(seed):
    check_program(seed, OPTIONS[seed])
