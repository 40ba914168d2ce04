"""Arithmetic, activations, reductions and norms, against NumPy and SciPy."""

import operator

import ml_dtypes
import numpy as np
import pytest
from scipy import special

from passlens import ops
from tests.helpers.building import assert_all_give, assert_gives, assert_like_numpy, floats

X = floats(3, 5)
EDGES = np.float32([-30, -3, -2.5, -1, -0.5, -1e-7, 0, 1e-7, 0.5, 1, 1.5, 2.5, 3, 30])


def test_functions_of_one_float():
    same = "abs sign exp log log1p sqrt sin cos tanh floor ceil round trunc".split()  # noqa: SIM905
    pairs = [
        *((getattr(ops, name), getattr(np, name)) for name in same),
        (ops.negate, np.negative),
        (ops.atanh, np.arctanh),
        (ops.erf, special.erf),
        (ops.rsqrt, lambda x: 1 / np.sqrt(x)),
        (lambda x: ops.is_nan(ops.sqrt(x)), lambda x: x < 0),
        (lambda x: ops.is_inf(1 / x), lambda x: x == 0),
        (lambda x: ops.log1p(x) * 1e7, lambda x: np.log1p(x) * np.float32(1e7)),
        (lambda x: ops.cast(x, "int8"), lambda x: x.astype(np.int8)),
    ]
    assert_all_give(pairs, EDGES)


def test_activations():
    pairs = [
        (ops.relu, lambda x: np.maximum(x, 0)),
        (ops.sigmoid, special.expit),
        (ops.silu, lambda x: x * special.expit(x)),
        (ops.softplus, lambda x: np.logaddexp(x, 0)),
        (ops.hard_swish, lambda x: x * np.clip(x + 3, 0, 6) / 6),
        (ops.gelu, lambda x: x * special.ndtr(x)),
        (lambda x: ops.gelu(x, "tanh"), lambda x: x / 2 * (1 + np.tanh(0.7978846 * (x + 0.044715 * x**3)))),
        (lambda x: ops.gelu(x, "quick"), lambda x: x * special.expit(1.702 * x)),
        (lambda x: ops.leaky_relu(x, 0.2), lambda x: np.where(x < 0, 0.2 * x, x)),
        (lambda x: ops.clip(x, -1, 2), lambda x: np.clip(x, -1, 2)),
        (lambda x: ops.clip(x, high=2), lambda x: np.minimum(x, 2)),
        (ops.softmax, lambda x: special.softmax(x, -1)),
        (lambda x: ops.logsoftmax(x, 0), lambda x: special.log_softmax(x, 0)),
    ]
    assert_all_give(pairs, EDGES.reshape(2, 7))


@pytest.mark.parametrize("dtype", ["float32", "float64", "int8", "int32", "int64", "uint8", "uint32"])
def test_operators_mean_what_they_do_in_numpy(dtype):
    names = ["add", "sub", "mul", "floordiv", "mod", "lt", "le", "gt", "ge", "eq", "ne"]
    operators = [getattr(operator, name) for name in names + ["truediv"] * ("float" in dtype)]
    a, b = np.array([[-7.5], [-6], [2], [7.25]]), np.array([-3, 2, 7.25])
    a, b = ((abs(x) if dtype.startswith("u") else x).astype(dtype) for x in (a, b))
    assert_like_numpy(lambda a, b: [f(x, y) for f in operators for x, y in [(a, b), (a, 2), (9, b)]], a, b)


def test_floor_division_of_large_integers_is_exact():
    a = np.int64([2**62 + 1, -(2**62) - 1, 2**53 + 1, -(2**53) - 1, -(2**63)])
    assert_like_numpy(lambda a: [a // 2, a // -3, a % 2, a % -3], a)


def test_powers_signs_and_logic():
    def forward(x):
        a, b = x > 0, x[0] < 0.5
        return [x**2, 2**x, abs(x) ** x, -x, a & b, a | b, a ^ b, ~a, True & a, a == b, X * x, X[0] < x]

    assert_like_numpy(forward, X)


def test_where_and_both_senses_of_min_and_max():
    pairs = [
        (lambda x: ops.where(x > 0, x, 2), lambda x: np.where(x > 0, x, 2)),
        (lambda x: ops.where(X[0] > 0, x[:, :1], x), lambda x: np.where(X[0] > 0, x[:, :1], x)),
        (lambda x: ops.max(x, x[0]), lambda x: np.maximum(x, x[0])),
        (lambda x: ops.min(0, x), lambda x: np.minimum(x, 0)),
        (ops.max, lambda x: x.max(-1, keepdims=True)),
        (lambda x: ops.min(x, axis=0), lambda x: x.min(0, keepdims=True)),
    ]
    assert_all_give(pairs, X)


@pytest.mark.parametrize(
    ("a", "b"),
    [((4,), (4,)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,)), ((2, 1, 3, 4), (5, 4, 2)), ((3, 0), (0, 2))],
)
def test_matmul(a, b):
    assert_like_numpy(lambda x, y: [x @ y, x @ floats(*b), floats(*a) @ y], floats(*a), floats(*b))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_narrow_floats_accumulate_in_float32(dtype):
    """Summed in its own dtype, a row of ones stops growing at 2,048 or 256."""
    assert_gives(
        lambda x: [x @ x.T, ops.sum(x), ops.mean(x) * 4096, ops.cumsum(x)[:, -1:]],
        lambda x: [np.full((1, 1), 4096, dtype)] * 4,
        np.ones((1, 4096), dtype),
        exported=None,
    )


@pytest.mark.parametrize("symbolic", [(), (3, 5)])
def test_reductions_keep_the_rank(symbolic):
    def kept(name, axis):
        return lambda x: getattr(np, name)(x, axis=axis, keepdims=True)

    def along(name, axis):
        return lambda x: getattr(ops, name)(x, axis=axis)

    names = ["sum", "mean", "prod", "min", "max", "argmin", "argmax"]
    pairs = [
        *((getattr(ops, name), kept(name, -1)) for name in names),
        *((along(name, 0), kept(name, 0)) for name in names),
        *((along(name, (0, -1)), kept(name, (0, -1))) for name in names[:5]),
        (ops.cumsum, lambda x: x.cumsum(-1)),
        (lambda x: ops.cumsum(x, 0, exclusive=True, reverse=True), lambda x: x.sum(0) - x.cumsum(0)),
    ]
    assert_all_give(pairs, floats(3, 2, 5), symbolic=symbolic)


def test_sorting_keeps_the_order_of_ties():
    x = np.float32([[2, 7, 2, 7, -1], [0, 0, 0, 3, 0]])
    up, down = np.argsort(x, kind="stable"), np.argsort(-x, kind="stable")
    assert_gives(
        lambda x: [*ops.top_k(x, 3), *ops.bottom_k(x, 1, axis=0), ops.argsort(x), ops.argsort(x, False)],
        lambda x: [-np.sort(-x)[:, :3], down[:, :3], x.min(0)[None], x.argmin(0)[None], up, down],
        x,
        symbolic=[5],
    )


def test_norms():
    def standard(x, axis):
        return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + 0.01)

    def rms(x):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + 0.01)

    gamma, beta = floats(2, 6)
    g, b = gamma[:, None], beta[:, None]
    pairs = [
        (lambda x: ops.layer_norm(x, gamma, beta, 0.01), lambda x: standard(x, -1) * gamma + beta),
        (lambda x: ops.layer_norm(x, gamma, epsilon=0.01), lambda x: standard(x, -1) * gamma),
        (lambda x: ops.rms_norm(x, gamma, 0.01), lambda x: rms(x) * gamma),
        (lambda x: ops.rms_norm(x, gamma, 0.01, weight_offset=1), lambda x: rms(x) * (gamma + 1)),
        (
            lambda x: ops.group_norm(x, gamma, beta, 3, 0.01),
            lambda x: standard(x.reshape(2, 3, -1), -1).reshape(x.shape) * g + b,
        ),
        (
            lambda x: ops.batch_norm(x, gamma, beta, beta, gamma**2, 0.01),
            lambda x: (x - b) / np.sqrt(g**2 + 0.01) * g + b,
        ),
    ]
    assert_all_give(pairs, floats(2, 6, 6))
