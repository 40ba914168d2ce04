"""Ops that rearrange or generate tensors, against NumPy, with plain and with symbolic sizes."""

import numpy as np
import pytest

import passlens
from passlens import ops
from tests.helpers.building import assert_all_give, assert_gives, built, floats

X = floats(2, 3, 4)
both = pytest.mark.parametrize("symbolic", [(), (2, 3)], ids=["plain", "symbolic"])


@both
def test_views(symbolic):
    pairs = [
        (lambda x: x.reshape(-1, 4), lambda x: x.reshape(6, 4)),
        (lambda x: x.reshape([x.shape[1], x.shape[0], 2, 2]), lambda x: x.reshape(3, 2, 2, 2)),
        (lambda x: ops.reshape(x, [x.shape[0] * 2, -1]), lambda x: x.reshape(4, 6)),
        (lambda x: x[:, :0].reshape(0, 7), lambda x: x[:, :0].reshape(0, 7)),
        (lambda x: x.flatten(), np.ravel),
        (lambda x: x.flatten(1), lambda x: x.reshape(2, 12)),
        (lambda x: x.flatten(0, 1), lambda x: x.reshape(6, 4)),
        (lambda x: x[0, 0, 0].flatten(), lambda x: x[0, 0, :1]),
        (lambda x: x.unsqueeze(-1), lambda x: x[..., None]),
        (lambda x: x.unsqueeze(1).unsqueeze(0).squeeze(2), lambda x: x[None]),
        (lambda x: x.transpose(0, -1), lambda x: x.swapaxes(0, 2)),
        (lambda x: x.T, lambda x: x.mT),
        (lambda x: x.permute(1, -1, 0), lambda x: x.transpose(1, 2, 0)),
        (lambda x: x.sum(1).broadcast_to([5, *x.shape]), lambda x: np.tile(x.sum(1)[:, None], (5, 1, 3, 1))),
    ]
    assert_all_give(pairs, X, symbolic=symbolic)


@both
def test_cutting_and_joining(symbolic):
    assert_gives(
        lambda x: [
            *ops.split(x, [1, 0, 3], -1),
            *ops.split(x, [1, x.shape[1] - 1], 1),
            *ops.chunk(x, 2),
            ops.concat([x, x[:, :1] * 2], 1),
            ops.stack([x, -x]),
            ops.stack([x, X + 1], -1),
        ],
        lambda x: [
            *np.split(x, [1, 1], -1),
            *np.split(x, [1], 1),
            *np.split(x, 2),
            np.concatenate([x, x[:, :1] * 2], 1),
            np.stack([x, -x]),
            np.stack([x, x + 1], -1),
        ],
        X,
        symbolic=symbolic,
    )


@both
def test_padding_and_repeating(symbolic):
    def padded(mode):
        widths = [(0, 1), (2, 0), (1, 3)]
        return lambda x: ops.pad(x, [0, 1, 2, 0, 1, 3], mode), lambda x: np.pad(x, widths, mode)

    pairs = [
        *map(padded, ["constant", "reflect", "edge", "wrap"]),
        (lambda x: ops.pad(x, [1] * 6, value=7), lambda x: np.pad(x, 1, constant_values=7)),
        (lambda x: ops.tile(x, [2, 1, x.shape[1]]), lambda x: np.tile(x, [2, 1, 3])),
        (lambda x: ops.repeat_interleave(x, 2), lambda x: np.repeat(x, 2)),
        (lambda x: ops.repeat_interleave(x, 3, 1), lambda x: np.repeat(x, 3, 1)),
        (lambda x: ops.repeat_interleave(x, [2, 0, 1, 3], -1), lambda x: np.repeat(x, [2, 0, 1, 3], -1)),
    ]
    assert_all_give(pairs, X, symbolic=symbolic)


def test_counts_of_repeats_may_come_at_run_time():
    def forward(x, counts):
        y = ops.repeat_interleave(x, counts, 1, out_dim="total")
        return y.reshape([2, "total", 2, 2])

    assert_gives(forward, lambda x, n: np.repeat(x, n, 1).reshape(2, -1, 2, 2), X, np.int32([0, 4, 1]))


def test_known_counts_of_repeats_give_a_known_size():
    assert built(lambda x: ops.repeat_interleave(x, [10] * 1500, 0), floats(1500))._results[0].shape == (
        15000,
    )


@both
def test_generators(symbolic):
    band = np.triu(np.tril(np.ones((3, 4), bool), 1), 0)
    pairs = [
        (lambda x: ops.range(1, x.shape[1] * 2, 2), lambda x: np.arange(1, 6, 2)),
        (lambda x: ops.range(1, 0, -0.25), lambda x: np.arange(1, 0, -0.25, np.float32)),
        (lambda x: ops.shape_to_tensor([7, *x.shape]), lambda x: np.int64([7, 2, 3, 4])),
        (lambda x: x * (x.shape[1] * x.shape[0] // 4 + x.shape[1]), lambda x: x * 4),
        (lambda x: ops.outer(x[0, 0], x[1, :, 0]), lambda x: np.outer(x[0, 0], x[1, :, 0])),
        (lambda x: ops.band_part(x, None, 0), np.tril),
        (lambda x: ops.band_part(x, 0, 1, exclude=True), lambda x: x * ~band),
    ]
    assert_all_give(pairs, X, symbolic=symbolic)


def test_one_graph_serves_every_size():
    graph = built(lambda x: x.reshape([x.shape[0] * x.shape[1], 4])[::-1].mean(0), X, symbolic=(2, 3))
    compilation = passlens.compile(graph, precision="origin")
    for x in (X, floats(5, 1, 4)):
        np.testing.assert_allclose(compilation.run({"x0": x})["output0"][0], x.mean((0, 1)), atol=1e-6)
