"""Indexing, and the gather and scatter families, against NumPy."""

from itertools import product

import numpy as np
import pytest

from passlens import ops
from tests.helpers.building import assert_all_give, assert_gives, assert_like_numpy, floats

X = floats(3, 4, 5)
both = pytest.mark.parametrize("symbolic", [(), (3, 4)], ids=["plain", "symbolic"])
s = np.s_
INDICES = [
    *(s[1], s[-1, 2, -5], s[..., 1], s[None, :, None, 1:], s[1:3, ::2, ::-1], s[()], s[...], s[:, 9:]),
    *(s[[2, 0, -1]], s[:, [[0], [3]], [1, 4]], s[[0, 1], :, [4, 2]], s[1, :, [0, 2]], s[:, 1, [0, 2]]),
    *(s[[0, 1], None, [1, 2]], s[:, [0, 1], ..., [1, 2]], s[[True, False, True]], s[:, X[0] > 0], s[[]]),
]


@both
def test_an_index_means_what_it_does_in_numpy(symbolic):
    assert_like_numpy(lambda x: [x[index] for index in INDICES], X, symbolic=symbolic)


def test_slices_clamp_as_in_python():
    cuts = [slice(*each) for each in product([None, -9, -2, 4, 9], [None, -9, 0, 9], [2, -2])]
    assert_like_numpy(lambda x: [x[cut] for cut in cuts], floats(5))


@both
def test_indices_and_bounds_may_be_tensors_or_sizes(symbolic):
    def forward(x, i, picks):
        return [x[i], x[:, i:], x[:, i::-1], x[:, picks], x[x > 0], x[x.shape[0] - 1, : x.shape[1] // 2]]

    assert_like_numpy(forward, X, np.array(-2, np.int32), np.uint8([[3], [0]]), symbolic=symbolic)


def test_a_value_unpacks_and_a_slice_may_be_named():
    assert_like_numpy(lambda x: [*x], X)
    assert_gives(
        lambda x, n: ops.slice(x, [(slice(n), "kept")]).reshape(["kept", 20]),
        lambda x, n: x[:n].reshape(-1, 20),
        X,
        np.array(2),
    )


def test_gathers():
    rows, places = np.int32([[3, -1], [0, 0]]), np.array([[2, 1], [0, -1], [1, 1]])
    each = np.arange(24).reshape(3, 4, 2) % 5
    pairs = [
        (lambda x: ops.gather(x, rows, 1), lambda x: np.take(x, rows, 1)),
        (lambda x: ops.gather(x, 2), lambda x: x[2]),
        (lambda x: ops.gather_elements(x, each), lambda x: np.take_along_axis(x, each, -1)),
        (lambda x: ops.gather_nd(x, places), lambda x: x[tuple(places.T)]),
        (lambda x: ops.gather_nd(x, places, batch_dims=1), lambda x: x[(np.arange(3), *places.T)]),
        (
            lambda x: ops.nonzero(x > 0, "found").reshape(["found", 3, 1]),
            lambda x: np.argwhere(x > 0)[..., None],
        ),
    ]
    assert_all_give(pairs, X)


@pytest.mark.parametrize(
    ("suffix", "ufunc"),
    [("", None), ("_add", np.add), ("_mul", np.multiply), ("_max", np.maximum), ("_min", np.minimum)],
)
def test_scatters(suffix, ufunc):
    def written(x, index, updates):
        x = x.copy()
        ufunc.at(x, index, updates) if ufunc else x.__setitem__(index, updates)
        return x

    second = 1 if ufunc else -1  # only a reduction says what a repeated index means
    columns, places = np.array([[1, second], [0, 3], [2, 1]]), np.int32([[2, 1], [2, second], [0, 0]])
    assert_gives(
        lambda x, columns, places: [
            getattr(ops, f"scatter{suffix}")(x[..., 0], floats(3, 2), columns),
            getattr(ops, f"scatter_nd{suffix}")(x, floats(3, 5), places),
        ],
        lambda x, columns, places: [
            written(x[..., 0], (np.arange(3)[:, None], columns), floats(3, 2)),
            written(x, tuple(places.T), floats(3, 5)),
        ],
        X,
        columns,
        places,
    )


@pytest.mark.parametrize("mask", [X > 0, X[0, 0] > 0, X > 99], ids=["whole", "broadcast", "nowhere"])
def test_masked_scatter(mask):
    def oracle(x, mask, updates):
        x, mask = x.copy(), np.broadcast_to(mask, x.shape)
        x[mask] = updates.flat[: mask.sum()]
        return x

    assert_gives(ops.masked_scatter, oracle, X, mask, floats(8, 8))
