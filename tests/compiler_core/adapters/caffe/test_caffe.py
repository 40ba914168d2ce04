"""Caffe's own rules, with values worked out from its definition. tests/frameworks/ compares with OpenCV."""

import io

import numpy as np
import pytest
from werkzeug.datastructures import FileStorage

import passlens
from passlens.session.uploads import read_upload
from tests.helpers.caffe_files import (
    GROUPED,
    RESIDUAL,
    caffemodel,
    conv,
    dense,
    in_older_form,
    in_place,
    layer,
    network,
    normalised,
    pool,
    write_model,
)

LOWEST = np.finfo(np.float32).min


def run(folder, text, x, blobs=None):
    compilation = passlens.compile(write_model(folder, text, blobs), precision="origin")
    return compilation.run({"data": np.float32(x)})


def without_weights(folder, text, **options):
    (folder / "bare.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
    return passlens.compile(folder / "bare.prototxt", **options)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("pool: MAX kernel_w: 3 stride_w: 2", [3, 5, 6]),  # rounded up
        ("pool: MAX kernel_w: 3 stride_w: 2 round_mode: FLOOR", [3, 5]),
        ("pool: AVE kernel_w: 3 stride_w: 2", [2, 4, 11 / 2]),  # the overhang does not count
        ("pool: AVE kernel_w: 3 stride_w: 2 pad_h: 0 pad_w: 1", [1, 3, 5, 6 / 2]),  # but the pads do
        ("pool: MAX kernel_w: 2 stride_w: 4 pad_h: 0 pad_w: 1", [1, 5]),  # no window starts in the pads
        ("pool: MAX kernel_w: 1 stride_w: 2", [1, 3, 5, LOWEST]),  # without pads, one may start beyond
        ("pool: AVE kernel_w: 1 stride_w: 4", [1, 5, 0]),
    ],
)
def test_a_pool_rounds_as_caffe_does(tmp_path, fields, expected):
    text = network((1, 1, 1, 6), pool("y", "data", f"kernel_h: 1 stride_h: 1 {fields}"))
    np.testing.assert_allclose(
        run(tmp_path, text, [[[[1, 2, 3, 4, 5, 6]]]])["y"].ravel(), expected, rtol=1e-6
    )


def test_a_reader_before_an_in_place_layer_gets_the_earlier_value(tmp_path):
    layers = layer("a", "Power", "data"), layer("early", "Power", "a"), in_place("ReLU", "a")
    outputs = run(tmp_path, network((1, 2), *layers), [[-1, 2]])
    assert {name: value.tolist() for name, value in outputs.items()} == {"early": [[-1, 2]], "a": [[0, 2]]}


@pytest.mark.parametrize(("count", "expected"), [(2, [[5, 0]]), (0, [[121, 59]])])
def test_batch_norm_divides_its_sums_by_the_third_blob(tmp_path, count, expected):
    norm = in_place("BatchNorm", "data", "batch_norm_param { eps: 0.01 }")
    scale = in_place("Scale", "data", "scale_param { bias_term: true }")
    blobs = {"data_batchnorm": [[4, 2], [7.98, 49.98], [count]], "data_scale": [[2, 1], [1, -1]]}
    [y] = run(tmp_path, network((1, 2), norm, scale), [[6, 6]], blobs).values()
    np.testing.assert_allclose(y, expected, atol=1e-4)


def test_batch_norm_and_scale_fold_into_their_convolution(tmp_path):
    text = network((1, 3, 8, 8), conv("c", "data", 4), normalised("c"), in_place("ReLU", "c"))
    compilation = passlens.compile(write_model(tmp_path, text))
    [node] = compilation.trace["fuse_ops"].graph.operators
    assert node.op == "FusedConv" and {"c", "c_batchnorm", "c_scale", "c_relu"} <= set(node.origins)
    assert compilation.steps[0].graph.find("c_batchnorm").line == "net.prototxt:8"
    assert compilation.triage().verdict == "ok"


def test_the_older_form_gives_the_same(tmp_path):
    x = np.random.default_rng(0).standard_normal((2, 4, 21, 19))
    new, old = (run(tmp_path, text, x)["prob"] for text in (GROUPED, in_older_form(GROUPED)))
    assert new.std() > 0.01 and np.array_equal(new, old)


def test_without_weights_it_simulates_but_does_not_run(tmp_path):
    compilation = without_weights(tmp_path, RESIDUAL.replace("\n", "\r\n").encode("utf-8-sig"))
    assert compilation.simulate().latency_us > 0
    with pytest.raises(passlens.PasslensError, match=r"no values for the weights stem\.weight"):
        compilation.run()


def test_weights_are_found_named_or_dropped(tmp_path):
    text, weights = network((1, 2), dense("y", "data", 1)), caffemodel({"y": [[[3, 4]], [5]]})
    (deploy := tmp_path / "deploy.prototxt").write_text(text)
    (trained := tmp_path / "iter_100.caffemodel").write_bytes(weights)
    files = [FileStorage(io.BytesIO(path.read_bytes()), path.name) for path in (trained, deploy)]
    for source, options in [
        (deploy, {}),
        (trained, {}),
        ([trained, deploy], {}),
        (deploy, {"weights": trained}),
    ]:
        compilation = passlens.compile(source, precision="origin", **options)
        assert not compilation.diagnostics and compilation.run({"data": np.float32([[1, 2]])})["y"] == 16
    assert passlens.compile(read_upload(files).source).run({"data": np.float32([[1, 2]])})["y"] == 16
    trained.write_bytes(caffemodel({"y": [[[3], [4], [1]], [5]]}))
    assert [each.code for each in passlens.compile(deploy).diagnostics] == ["unbound-weights"]
    with pytest.raises(
        passlens.PasslensError, match=r"line 4: the layer y does not fit .* 3×1, where it needs 1×2"
    ):
        passlens.compile([deploy, trained])


def test_a_training_file_opens_as_it_runs_at_test_time(tmp_path):
    feeds = (
        layer(
            "data", "Data", "", "data label", f"include {{ phase: {phase} }} data_param {{ batch_size: 7 }}"
        )
        for phase in ("TRAIN", "TEST")
    )
    text = "".join([*feeds, dense("fc", "data", 5), layer("loss", "SoftmaxWithLoss", "fc label")])
    with pytest.raises(passlens.PasslensError, match="Add --input-shape data:N,C,H,W"):
        without_weights(tmp_path, text)
    graph = without_weights(tmp_path, text, input_shape="data:2,1,4,4").steps[0].graph
    assert [str(graph.desc(ref)) for ref in graph.results] == ["f32 2×5"] and len(graph.inputs) == 1


@pytest.mark.parametrize(
    "feed",
    [
        layer("feed", "Data", "", "data label", "include { phase: TRAIN }"),
        layer("feed", "Data", "", "data label", 'include { phase: TEST stage: "on-test" }'),
        layer("feed", "Python", "", "data label", 'python_param { module: "voc" }'),
    ],
)
def test_an_input_takes_the_place_of_any_layer_that_feeds_the_network(tmp_path, feed):
    text = feed + dense("fc", "data", 5) + layer("loss", "SoftmaxWithLoss", "fc label")
    graph = without_weights(tmp_path, text, input_shape="data:2,1,4,4").steps[0].graph
    assert [str(graph.desc(ref)) for ref in graph.results] == ["f32 2×5"] and len(graph.inputs) == 1


@pytest.mark.parametrize(
    ("odd", "op"),
    [
        (layer("odd", "Normalize", "data", None, "norm_param { across_spatial: false }"), "caffe.Normalize"),
        (conv("odd", "data", 3, "kernel_size: 3 hole: 2"), "caffe.Convolution"),
    ],
)
def test_an_unknown_layer_is_a_diagnostic_on_its_node(tmp_path, odd, op):
    text = network((1, 3, 8, 8), odd, conv("next", "odd", 4), normalised("next"), dense("fc", "next", 2))
    compilation = without_weights(tmp_path, text)
    assert [(x.code, x.node, x.actual) for x in compilation.diagnostics if x.is_error] == [
        ("unknown-op", "odd", op)
    ]
    assert compilation.steps[0].graph.find("fc").op == "Gemm"


BROKEN = {
    "line 6: .* no field `kernal_size`; did you mean kernel_size": conv("c", "data", 3, "kernal_size: 3"),
    "line 6: this block lacks `kernel_size`": conv("c", "data", 3, ""),
    "line 4: the layer c reads dat, .* did you mean data": conv("c", "dat", 3),
    "line 8: the layer c writes c, which it does not read": conv("c", "data", 3) * 2,
    "line 4: the layer c cannot split 3 channels": conv("c", "data", 4, "kernel_size: 1 group: 2"),
    "line 8: the layer e takes .* of one shape": conv("c", "data", 1) + layer("e", "Eltwise", "c data"),
    "line 4: the layer r has a block `prelu_param`": layer("r", "ReLU", "data", None, "prelu_param { }"),
    "line 4: Caffe has no field `rulu_parm`": layer("r", "TanH", "data", None, "rulu_parm: 1"),
    "the file is cut off": conv("c", "data", 3)[:-8],
    "is a Caffe solver": 'net: "train.prototxt"',
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_network_is_refused_with_its_line(tmp_path, message):
    with pytest.raises(passlens.PasslensError, match=rf"^bare\.prototxt.*{message}"):
        without_weights(tmp_path, network((1, 3, 8, 8), BROKEN[message]))
