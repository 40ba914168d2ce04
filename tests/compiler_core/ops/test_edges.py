"""The corners in which NumPy's habits differ from ONNX's, or the oracles from each other."""

import numpy as np
import pytest
from onnx import TensorProto

import passlens
from compiler_core.execute.interpreter import Interpreter
from compiler_core.metadef import Trait
from compiler_core.onnx import import_model
from compiler_core.ops import convolution
from compiler_core.support.errors import PasslensError
from tests.helpers.dice import Case, i64
from tests.helpers.op_checks import REGISTRY, assert_close, run, validated
from tests.helpers.support import parse, run_onnxruntime

NAN, INF = np.nan, np.inf
LOWEST = -(2**63)


def f32(values):
    return np.array(values, np.float32)


def outputs(case):
    return run(validated(import_model(case.model())), case.feeds)


def noise(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("Div", [i64([-7, 7, -7, LOWEST]), i64([2, -2, -2, 3])], {}, [-3, -3, 3, -(2**63 // 3)]),
        ("Mod", [i64([-7, 7]), i64([3, -3])], {}, [2, -2]),
        ("Mod", [i64([-7, 7]), i64([3, -3])], {"fmod": 1}, [-1, 1]),
        ("Pow", [i64([3, 2, -1, 1]), i64([39, -1, -3, -2])], {}, [3**39, 0, -1, 1]),
        ("Pow", [f32([-2, 3]), f32([[3]])], {}, [[-8, 27]]),
        ("ReduceMean", [i64([-3, -4])], {"keepdims": 0}, -3),
        ("ReduceSum", [i64([2**53, 1])], {"keepdims": 0}, 2**53 + 1),
        ("Relu", [f32([NAN, -INF])], {}, [NAN, 0]),
        ("Max", [f32([NAN, 1]), f32([1, NAN])], {}, [NAN, NAN]),
        ("Clip", [f32([NAN, 0, 9]), f32(5), f32(2)], {}, [NAN, 2, 2]),
        ("Clip", [f32([-INF, INF]), f32(0)], {}, [0, np.finfo(np.float32).max]),
        ("Clip", [np.float16([-INF, INF])], {}, [-65504, 65504]),
        ("MaxPool", [f32([[[NAN, 1, -INF]]])], {"kernel_shape": [2], "pads": [0, 1]}, [[[NAN, 1, -INF]]]),
        ("MaxPool", [np.int8([[[-128, -5]]])], {"kernel_shape": [2], "pads": [1, 0]}, [[[-128, -5]]]),
        ("Sigmoid", [f32([-1e30, 1e30])], {}, [0, 1]),
        ("Softplus", [f32([-1e30, 2**100])], {}, [0, 2**100]),
        ("Softmax", [f32([1e30, -INF, 1e30])], {}, [0.5, 0, 0.5]),
        ("LogSoftmax", [np.float64([0, -50])], {}, [-np.exp(-50), -50]),
        ("ReduceLogSumExp", [f32([[-INF, -INF], [INF, 0]]), i64([1])], {"keepdims": 0}, [-INF, INF]),
        ("ReduceMax", [np.zeros((0, 1), np.float32), i64([0])], {}, [[-INF]]),
        ("ReduceMin", [np.zeros((0, 1), np.int64), i64([0])], {}, [[2**63 - 1]]),
        ("ReduceProd", [np.zeros((0, 1), np.float32), i64([0])], {}, [[1]]),
        ("ReduceL1", [f32([-1, 2])], {"noop_with_empty_axes": 1}, [1, 2]),
        ("TopK", [f32([1, NAN, 3]), i64([2])], {}, [NAN, 3]),
        ("TopK", [i64([LOWEST, 0]), i64([1])], {}, [0]),
        ("Slice", [i64([1, 2, 3]), i64([-9]), i64([LOWEST]), i64([0]), i64([-1])], {}, [1]),
        ("Pad", [f32([1, 2, 3]), i64([-4, 3])], {}, [0, 0]),
        ("Reshape", [np.zeros((0, 6), np.float32), i64([0, -1, 2])], {}, np.zeros((0, 3, 2))),
        ("Gemm", [f32([[2]]), f32([[3]]), f32([NAN])], {"beta": 0.0}, [[6]]),
        ("LpNormalization", [f32([0, 0])], {}, [0, 0]),
        (
            "ScatterND",
            [f32([1, 2]), np.zeros((2, 0), np.int64), f32([[1, 1], [4, 6]])],
            {"reduction": "mean"},
            [2, 3],
        ),
        ("Cast", [f32([1e9, -INF, NAN])], {"to": TensorProto.FLOAT8E4M3FN}, [448, -448, NAN]),
        ("Cast", [f32([1e9])], {"to": TensorProto.FLOAT8E5M2, "saturate": 0}, [INF]),
        ("Cast", [f32([1, 1.1, 3])], {"to": TensorProto.FLOAT8E8M0}, [1, 2, 4]),
        ("Cast", [i64([9, -9])], {"to": TensorProto.INT4}, [-7, 7]),
        (
            "QuantizeLinear",
            [f32([0.5, 1.5, 99, -99]), f32(1)],
            {"output_dtype": TensorProto.INT4},
            [0, 2, 7, -8],
        ),
        ("DynamicQuantizeLinear", [f32([0, 0])], {}, [0, 0]),
        ("Attention", [*[f32([[[[1]]]])] * 3, np.array([[False]])], {}, [[[[0]]]]),
    ],
)
def test_corner(op, inputs, attrs, expected):
    count = {"TopK": 2, "DynamicQuantizeLinear": 3}.get(op, 1)
    result = outputs(Case(op, 29, inputs, attrs, count))[0]
    result = result.astype(np.float64) if result.dtype.name.startswith("float") else result.astype(np.int64)
    assert result.shape == np.shape(expected)
    np.testing.assert_array_equal(result, expected)


@pytest.mark.parametrize(
    ("op", "inputs", "cause"),
    [
        ("Div", [i64([1]), i64([0])], "divided by zero"),
        ("Mod", [i64([1]), i64([0])], "divided by zero"),
        ("Gather", [f32([1, 2]), i64([2])], "out of bounds"),
        ("Reshape", [f32([1, 2]), i64([3])], "2 elements"),
        ("Tile", [f32([[1, 2]]), i64([2, -1])], "negative"),
    ],
)
def test_values_that_have_no_result_stop_the_run(op, inputs, cause):
    with pytest.raises(PasslensError, match=cause):
        outputs(Case(op, 29, inputs))


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
@pytest.mark.parametrize("pads", [[0, 0], [1, 0], [0, 1]])
def test_a_pool_keeps_a_window_that_is_a_little_too_large(op, pads):
    attrs = {"kernel_shape": [4], "strides": [3], "pads": pads}
    case = Case(op, 22, [noise(1, 2, 2)], attrs | {"count_include_pad": 1} if op == "AveragePool" else attrs)
    assert_close(outputs(case), list(run_onnxruntime(case.model(), case.feeds).values()))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil"])
def test_a_coordinate_that_float32_moves_off_a_half_is_still_a_tie(rounding):
    attrs = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    [result] = outputs(Case("Resize", 19, [f32(range(7)), None, None, i64([2])], attrs))
    assert result.tolist() == [0, 3 if rounding == "round_prefer_floor" else 4]


def test_a_convolution_too_large_for_one_product_is_done_in_bands(monkeypatch):
    monkeypatch.setattr(convolution, "COLUMN_BYTES", 5000)
    case = Case("Conv", 22, [noise(2, 4, 11, 7), noise(6, 2, 3, 3)], {"group": 2, "pads": [1, 1, 1, 1]})
    assert_close(outputs(case), list(run_onnxruntime(case.model(), case.feeds).values()))


@pytest.mark.parametrize(("op", "gates", "count"), [("RNN", 1, 2), ("GRU", 3, 2), ("LSTM", 4, 3)])
def test_batch_first_layout_only_moves_axes(op, gates, count):
    x, w, r, h = noise(5, 3, 2), noise(1, 4 * gates, 2), noise(1, 4 * gates, 4), noise(1, 3, 4)
    usual = Case(op, 22, [x, w, r, None, None, h], {"hidden_size": 4}, count)
    y, *states = run_onnxruntime(usual.model(), usual.feeds).values()
    moved = Case(op, 22, [x.swapaxes(0, 1), w, r, None, None, h.swapaxes(0, 1)], {"layout": 1}, count)
    assert_close(outputs(moved), [y.transpose(2, 0, 1, 3), *(each.swapaxes(0, 1) for each in states)])


@pytest.mark.parametrize(
    "case",
    [
        Case("Cast", 21, [np.array(["1.5", "-INF"], object)], {"to": TensorProto.FLOAT}),
        Case("Resize", 19, [np.uint8([[0, 9], [50, 200]]), None, f32([2, 2])], {"mode": "linear"}),
        Case(
            "RNN",
            14,
            [noise(2, 1, 2), *[noise(1, 2, 2)] * 2],
            {"hidden_size": 2, "activations": ["Softsign"]},
        ),
        Case("BatchNormalization", 9, [noise(2, 2, 3), *[f32([1, 2])] * 4], outputs=5),
    ],
    ids=lambda case: case.op,
)
def test_a_rare_mode_runs_on_the_host(case):
    interpreter = Interpreter(REGISTRY)
    results = interpreter.run(validated(import_model(case.model())), list(case.feeds.values()))
    assert_close(results[0], run_onnxruntime(case.model(), case.feeds)["y0"])
    assert interpreter.ran_on_host == {case.op}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": [20000], "mean": 3.0, "scale": 2.0}, 3, 2),
        ("RandomUniformLike", [noise(20000)], {"low": 1.0, "high": 4.0}, 2.5, 0.75**0.5),
        ("Bernoulli", [np.full(20000, 0.2, np.float32)], {}, 0.2, 0.4),
        ("Dropout", [np.ones(20000, np.float32), f32(0.2), np.array(True)], {}, 1, 0.5),
    ],
)
def test_random_ops_follow_their_distribution_and_repeat(op, inputs, attrs, mean, deviation):
    [first], [again] = (outputs(Case(op, 22, inputs, attrs)) for _ in range(2))
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), rel=0.03)
    np.testing.assert_array_equal(first, again)


@pytest.mark.parametrize(
    ("ratio", "training", "constants", "is_random"),
    [
        (0.5, True, ["x2"], True),
        (0.5, False, [], True),
        (0.5, False, ["x2"], False),
        (0, True, ["x1"], False),
    ],
)
def test_dropout_is_random_only_if_it_may_drop(ratio, training, constants, is_random):
    graph = validated(
        import_model(Case("Dropout", 22, [noise(3), f32(ratio), np.array(training)]).model(constants))
    )
    [node] = graph.operators
    assert (Trait.RANDOM in REGISTRY.traits(node, graph.input_descs(node))) == is_random


def test_a_large_matrix_is_transposed_whole():
    x = np.arange(131 * 150, dtype=np.float32).reshape(131, 150)
    model = parse("g (float[131,150] x) => (float[150,131] y) { y = Transpose(x) }")
    np.testing.assert_array_equal(passlens.compile(model).run({"x": x}, after="import")["y"], x.T)
