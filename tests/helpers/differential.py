"""Holds every step of a random graph's compilation against ONNX Runtime."""

import numpy as np

import passlens
from tests.helpers.random_graphs import random_graph
from tests.helpers.support import (
    assert_same_outputs,
    assert_sound_trace,
    changed_steps,
    distance,
    run_onnxruntime,
)

TOLERANCE = 1e-3


def trusted_outputs(model, inputs):
    """ONNX Runtime's outputs, or None if it has none or if rounding alone could move them too far."""
    random = np.random.default_rng(0)
    shaken = {
        name: (x * (1 + 1e-6 * random.standard_normal(x.shape))).astype(x.dtype) if x.dtype.kind == "f" else x
        for name, x in inputs.items()
    }
    try:
        outputs, others = (
            run_onnxruntime(model, {k: np.asarray(x) for k, x in each.items()}) for each in (inputs, shaken)
        )
    except Exception:
        return None
    stable = all(
        np.isfinite(x).all() and distance(others[name], x) < TOLERANCE / 10 for name, x in outputs.items()
    )
    return outputs if stable and all(np.linalg.norm(x) > 1e-3 for x in outputs.values()) else None


def check_random_graph(seed):
    return check_model(*random_graph(seed))


def check_model(model, inputs, **options):
    """Gives the compilation, or None if the graph has no trusted answer to check against."""
    expected = trusted_outputs(model, inputs)
    if expected is None:
        return None
    compilation = passlens.compile(model, precision="origin", inputs=inputs, **options)
    assert_sound_trace(compilation)
    for step in changed_steps(compilation):
        assert_same_outputs(compilation.run(after=step.name), expected, TOLERANCE, step.name)
    assert_same_outputs(compilation.run(arena=True), expected, TOLERANCE, "arena")
    assert_same_outputs(run_onnxruntime(compilation.export(), inputs), expected, TOLERANCE, "export")
    return compilation
