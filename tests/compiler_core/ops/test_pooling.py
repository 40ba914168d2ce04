"""Windows at the edge of their input: a run, its export and ONNX Runtime all agree."""

import itertools

import numpy as np
import onnx
import pytest

import passlens
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime, run_reference

POOLS = [
    "MaxPool <",
    "LpPool <p = 3,",
    "AveragePool <count_include_pad = 0,",
    "AveragePool <count_include_pad = 1,",
]


def noise(*shape):
    return {"x": np.random.default_rng(0).standard_normal(shape).astype(np.float32)}


def assert_runs_and_exports(model, inputs, expected):
    compilation = passlens.compile(model, precision="origin")
    assert_same_outputs(compilation.run(inputs), expected)
    for step in ("import", "fuse_ops"):
        exported = compilation.export(after=step)
        onnx.checker.check_model(exported, full_check=True)
        assert_same_outputs(run_onnxruntime(exported, inputs), expected, where=step)


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        # PyTorch's avg_pool1d(x, 3, 2, ceil_mode=True). It has no dilations, so for the others it was
        # given x[::2], with half the stride and the pads.
        ("strides = [2]", [2, 4, 6, 7.5]),
        ("strides = [4], dilations = [2]", [3, 6]),
        ("strides = [4], dilations = [2], pads = [2, 2]", [4 / 3, 5, 3.5]),
    ],
)
def test_an_average_leaves_out_what_hangs_over_the_pads(window, expected):
    pool = f"AveragePool <kernel_shape = [3], {window}, ceil_mode = 1, count_include_pad = 1>"
    model = parse(f"g (float[1,1,8] x) => (float[1,1,?] y) {{ y = {pool} (x) }}", 19)
    inputs, outputs = {"x": np.float32([[range(1, 9)]])}, {"y": np.float32([[expected]])}
    assert_same_outputs(run_onnxruntime(model, inputs), outputs)
    assert_runs_and_exports(model, inputs, outputs)
    assert passlens.compile(model).diagnostics == []


@pytest.mark.parametrize("opset", [19, 22])
@pytest.mark.parametrize("pool", POOLS)
def test_explicit_pads_with_the_shapes_that_onnx_infers(pool, opset):
    for stride, dilation, pads in itertools.product([2, 3], [1, 2], ["0,0,0,0", "1,0,1,2"]):
        window = f"strides = [{stride}, 3], dilations = [{dilation}, 2], pads = [{pads}], ceil_mode = 1"
        node = f"y = {pool} kernel_shape = [2, 3], {window}> (x)"
        model = onnx.shape_inference.infer_shapes(parse(f"g (float[1,2,5,9] x) => (y) {{ {node} }}", opset))
        assert_runs_and_exports(model, noise(1, 2, 5, 9), run_onnxruntime(model, noise(1, 2, 5, 9)))


def padded_by_the_text(sizes, kernel, stride, dilation, mode):
    totals = [
        max((-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1 - size, 0) for size in sizes
    ]
    less, more = [total // 2 for total in totals], [total - total // 2 for total in totals]
    return less + more if mode == "SAME_UPPER" else more + less


@pytest.mark.parametrize("sizes", ["7,8", "h,w"])
@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("op", [*POOLS, "Conv <"])
def test_same_padding_is_exported_so_that_onnx_runtime_reads_it_rightly(op, mode, sizes):
    """The oracle is onnx.reference, on the pads that ONNX's text gives."""
    weights, operands = ("<float[1,1,2,2] k = {1, -2, 3, 4}>", "x, k") if op == "Conv <" else ("", "x")
    for stride, dilation in [(2, 2), (1, 4), (4, 1)]:
        window = (
            f"kernel_shape = [2, 2], strides = [{stride}, {stride}], dilations = [{dilation}, {dilation}]"
        )
        pads = padded_by_the_text((7, 8), 2, stride, dilation, mode)
        head = f"g (float[1,1,{sizes}] x) => (float[1,1,?,?] y) {weights}"
        model, explicit = (
            parse(f"{head} {{ y = {op} {window}, {padding}> ({operands}) }}", 19)
            for padding in (f'auto_pad = "{mode}"', f"pads = {pads}")
        )
        assert_runs_and_exports(model, noise(1, 1, 7, 8), run_reference(explicit, noise(1, 1, 7, 8)))


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_a_transposed_convolution_with_same_padding_gives_size_times_stride(mode):
    node = f'y = ConvTranspose <strides = [4], auto_pad = "{mode}"> (x, k)'
    model = parse(f"g (float[1,1,2] x) => (float[1,1,?] y) <float[1,1,2] k = {{1, 10}}> {{ {node} }}")
    expected = np.float32([[[1, 10, 0, 0, 2, 20, 0, 0]]])
    assert_runs_and_exports(model, {"x": np.float32([[[1, 2]]])}, {"y": expected})
