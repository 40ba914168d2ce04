"""Builds small graphs, and sets every way of running them beside an oracle."""

import numpy as np
import onnx

import passlens
from passlens import Graph, Value
from tests.helpers.support import run_onnxruntime


def floats(*shape, dtype="float32"):
    return np.asarray(np.random.default_rng([len(shape), *shape]).standard_normal(shape)).astype(dtype)


def built(forward, *arrays, symbolic=()):
    """The graph of `forward` on inputs like these arrays. A size in `symbolic` gets a name, such as n3."""
    with Graph("case") as g:
        inputs = [
            g.input(f"x{index}", array.dtype, [f"n{n}" if n in symbolic else n for n in array.shape])
            for index, array in enumerate(arrays)
        ]
        results = forward(*inputs)
        g.output(*([results] if isinstance(results, Value) else results))
    return g


def assert_gives(forward, oracle, *arrays, symbolic=(), tolerance=2e-5, exported="import", **options):
    """At import, after the whole pipeline, and in ONNX Runtime as the step `exported` is written."""
    with np.errstate(all="ignore"):
        expected = oracle(*arrays)
    expected = [np.asarray(x) for x in (expected if isinstance(expected, list | tuple) else [expected])]
    graph = built(forward, *arrays, symbolic=symbolic)
    inputs = {f"x{index}": array for index, array in enumerate(arrays)}
    compilation = passlens.compile(graph, inputs=inputs, **{"precision": "origin", **options})
    assert [each.message for each in compilation.diagnostics if each.is_error] == []
    runs = {"import": compilation.run(after="import"), "last": compilation.run()}
    if exported:
        model = compilation.export(after=exported)
        onnx.checker.check_model(model, full_check=True)
        runs["exported"] = run_onnxruntime(model, inputs)
    for where, outputs in runs.items():
        for (name, actual), wanted in zip(outputs.items(), expected, strict=True):
            assert_close(actual, wanted, tolerance, f"{name} at {where}")
    for staged, wanted in zip(graph._results, expected, strict=True):
        assert staged.dtype.numpy == wanted.dtype
        assert all(a == b for a, b in zip(staged.shape, wanted.shape, strict=True) if isinstance(a, int))
    return compilation


def assert_close(actual, wanted, tolerance, where):
    assert (actual.dtype, actual.shape) == (wanted.dtype, wanted.shape), where
    if "float" in wanted.dtype.name:
        wide = [each.astype(np.float64) for each in (actual, wanted)]
        np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance, err_msg=where)
    else:
        np.testing.assert_array_equal(actual, wanted, err_msg=where)


def assert_all_give(pairs, *arrays, **options):
    """Many pairs of a function and its oracle in one graph, which saves compiling for each."""
    return assert_gives(
        lambda *values: [forward(*values) for forward, _ in pairs],
        lambda *values: [oracle(*values) for _, oracle in pairs],
        *arrays,
        **options,
    )


def assert_like_numpy(forward, *arrays, **options):
    """For what is written the same way on values and on arrays."""
    return assert_gives(forward, forward, *arrays, **options)
