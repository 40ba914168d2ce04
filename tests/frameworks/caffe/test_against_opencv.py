"""OpenCV's dnn module reads Caffe's files too, and is the oracle."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest

import passlens
from tests.helpers.caffe_files import (
    GROUPED,
    RESIDUAL,
    conv,
    dense,
    in_older_form,
    layer,
    network,
    pool,
    write_model,
)
from tests.helpers.frameworks import run_script


def one(type, parameters="", *before, bottoms="data"):
    return network((2, 4, 7, 6), *before, layer("y", type, bottoms, None, parameters))


OTHER = conv("other", "data", 4)
NETWORKS = {
    "grouped": GROUPED,
    "older_form": in_older_form(GROUPED),
    "residual": RESIDUAL,
    **{type: one(type) for type in ("Sigmoid", "TanH", "AbsVal", "BNLL", "ELU", "PReLU", "Flatten", "ReLU6")},
    "power": one("Power", "power_param { power: 2 scale: 0.5 shift: 1 }"),
    "exp": one("Exp", "exp_param { base: 2 scale: 0.5 shift: 1 }"),
    "within_channel": one("LRN", "lrn_param { local_size: 3 alpha: 2 norm_region: WITHIN_CHANNEL }"),
    "difference": one("Eltwise", "eltwise_param { coeff: 2 coeff: -1 }", OTHER, bottoms="data other"),
    "product": one("Eltwise", "eltwise_param { operation: PROD }", OTHER, bottoms="data other data"),
    "maximum": one("Eltwise", "eltwise_param { operation: MAX }", OTHER, bottoms="data other"),
    "softmax": one("Softmax", "softmax_param { axis: 2 }"),
    "reshape": one("Reshape", "reshape_param { shape { dim: 0 dim: -1 dim: 3 } }"),
    "reshape_part": one("Reshape", "reshape_param { shape { dim: 2 dim: 2 } axis: 1 num_axes: 1 }"),
    "flatten_part": one("Flatten", "flatten_param { axis: 1 end_axis: 2 }"),
    "permute": one("Permute", "permute_param { order: 0 order: 2 order: 3 order: 1 }"),
    "crop": one(
        "Crop", "crop_param { offset: 1 }", conv("small", "data", 4, "kernel_size: 3"), bottoms="data small"
    ),
    "slice": one(
        "Concat", "", layer("cut", "Slice", "data", "a b", "slice_param { slice_point: 1 }"), bottoms="b a"
    ),
    "gate": one(
        "Scale",
        "scale_param { axis: 0 }",
        dense("gate", "data", 4),
        bottoms="data gate",
    ),
    "deconvolution": network(
        (1, 4, 5, 5), conv("y", "data", 6, "kernel_size: 4 stride: 2 pad: 1", "Deconvolution")
    ),
    "rows": network((2, 4, 7, 6), dense("y", "data", 5, "axis: 2")),
    **{
        f"pool_{method}_{kernel}_{stride}_{pad}": network(
            (1, 2, 7, 8),
            pool("y", "data", f"pool: {method} kernel_size: {kernel} stride: {stride} pad: {pad}"),
        )
        for method, (kernel, stride), pad in product(("MAX", "AVE"), ((2, 2), (3, 1), (3, 2), (4, 3)), (0, 1))
    },
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("caffe")
    for name, text in NETWORKS.items():
        [node] = passlens.compile(write_model(folder, text, name=name)).steps[0].graph.input_nodes
        np.save(
            folder / f"{name}.input.npy", 4 * np.random.default_rng(1).standard_normal(node.desc().sizes, "f")
        )
    run_script(Path(__file__).with_name("run_in_opencv.py"), folder)
    return folder


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_gives_what_opencv_does(folder, name):
    compilation = passlens.compile(folder / f"{name}.prototxt", precision="origin")
    inputs, expected = (
        {"data": np.load(folder / f"{name}.input.npy")},
        np.load(folder / f"{name}.output.npy"),
    )
    for step in ("import", None):
        [output] = compilation.run(inputs, after=step).values()
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5, strict=True)
