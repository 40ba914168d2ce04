"""Weights: every dtype, sparse, corrupted, and in files of their own."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import passlens
from compiler_core.ir import DType
from compiler_core.onnx import external_files, import_model, read_graph, read_model
from compiler_core.support.errors import PasslensError
from tests.helpers.support import parse

VALUES = np.arange(2000, dtype=np.float32).reshape(40, 50)


def holding(tensor):
    model = parse("g () => (y) { y = Identity(w) }")
    is_sparse = isinstance(tensor, onnx.SparseTensorProto)
    (model.graph.sparse_initializer if is_sparse else model.graph.initializer).append(tensor)
    return model


def weight_of(model, folder=None):
    return next(iter(import_model(model, folder))).weight


@pytest.mark.parametrize("raw", [True, False])
@pytest.mark.parametrize("dtype", DType, ids=str)
def test_every_dtype(dtype, raw):
    array = (
        np.array(["a", "é", ""], object)
        if dtype is DType.STRING
        else np.array([1, 1, 0.5]).astype(dtype.numpy)
    )
    tensor = numpy_helper.from_array(array, "w") if raw else helper.make_tensor("w", dtype.code, [3], array)
    weight = weight_of(holding(tensor))
    assert (weight.desc.dtype, weight.load().tolist()) == (dtype, array.tolist())


def sparse(indices):
    values = numpy_helper.from_array(np.float32([5, 7]), "w")
    return holding(helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64(indices)), [2, 2]))


@pytest.mark.parametrize("indices", [[1, 2], [[0, 1], [1, 0]]])
def test_a_sparse_weight(indices):
    assert weight_of(sparse(indices)).load().tolist() == [[0, 5], [7, 0]]


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (
            holding(onnx.TensorProto(name="w", data_type=1, dims=[5000], raw_data=bytes(8))),
            "20,000 bytes.*has 8",
        ),
        (holding(onnx.TensorProto(name="w", data_type=1, dims=[3], float_data=[1, 2])), "3 values.*has 2"),
        (holding(onnx.TensorProto(name="w", data_type=1, dims=[-1], float_data=[1, 2])), "negative"),
        (holding(onnx.TensorProto(name="w", data_type=99, dims=[1])), "99 is not an ONNX element type"),
        (sparse([1, 4]), "indices"),
    ],
)
def test_a_weight_whose_data_does_not_fit(model, cause):
    with pytest.raises(PasslensError, match=f"the weight w is corrupted: .*{cause}"):
        import_model(model)


@pytest.fixture
def folder(tmp_path):
    """A model with external weights, where Hugging Face's cache would have it."""
    folder = tmp_path / "snapshots" / "revision" / "onnx"
    folder.mkdir(parents=True)
    model = holding(numpy_helper.from_array(VALUES, "w"))
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="m.data")
    return folder


def test_external_weights_are_found_beside_the_model_and_not_in_the_working_folder(
    folder, tmp_path, monkeypatch
):
    (tmp_path / "m.data").write_bytes(bytes(VALUES.nbytes))
    monkeypatch.chdir(tmp_path)
    model = read_model(folder / "m.onnx")
    np.testing.assert_array_equal(weight_of(model, folder).load(), VALUES)
    with pytest.raises(PasslensError, match="Open the model by its path"):
        weight_of(model)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (None, "missing"),
        (bytes(99), "cut off"),
        (b"version https://git-lfs", "Git LFS"),
        (b"version https://git-lfs".ljust(VALUES.nbytes), "Git LFS"),
        (b"<html>".ljust(VALUES.nbytes), "HTML"),
    ],
)
def test_a_bad_file_of_weights(folder, contents, cause):
    (folder / "m.data").unlink()
    if contents:
        (folder / "m.data").write_bytes(contents)
    with pytest.raises(PasslensError, match=f"m.data.*{cause}"):
        import_model(read_model(folder / "m.onnx"), folder)


def test_weights_may_not_lie_outside_the_folder(folder):
    outside = (folder / "m.data").rename(folder.parent / "m.data")
    (folder / "link").symlink_to(outside)
    model = read_model(folder / "m.onnx")
    for location in ("../m.data", str(outside), "link"):
        model.graph.initializer[0].external_data[0].value = location
        with pytest.raises(PasslensError, match="leads out of the model's folder"):
            import_model(model, folder)


def test_the_links_of_hugging_faces_cache_are_followed(folder, tmp_path):
    (tmp_path / "blobs").mkdir()
    (folder / "m.data").rename(tmp_path / "blobs" / "0a1b")
    (folder / "m.data").symlink_to("../../../blobs/0a1b")
    np.testing.assert_array_equal(weight_of(read_model(folder / "m.onnx"), folder).load(), VALUES)


def move_into_blobs(folder, tmp_path):
    (tmp_path / "blobs").mkdir()
    for name, blob in (("m.onnx", "9f8e"), ("m.data", "0a1b")):
        (folder / name).rename(tmp_path / "blobs" / blob)
        (folder / name).symlink_to(f"../../../blobs/{blob}")


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("way", ["snapshots/revision/onnx/m.onnx", "link.onnx", "other/link.onnx"])
def test_weights_are_found_along_the_links_to_a_model(folder, tmp_path, is_cached, way):
    if is_cached:
        move_into_blobs(folder, tmp_path)
    (tmp_path / "link.onnx").symlink_to(folder / "m.onnx")
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "link.onnx").symlink_to("../link.onnx")
    graph = read_graph(tmp_path / way)
    np.testing.assert_array_equal(next(iter(graph)).weight.load(), VALUES)
    assert external_files(graph) == [folder / "m.data"]


@pytest.mark.parametrize("is_cached", [False, True])
def test_another_compiler_finds_the_weights_of_a_link(folder, tmp_path, is_cached):
    if is_cached:
        move_into_blobs(folder, tmp_path)
    (tmp_path / "link.onnx").symlink_to(folder / "m.onnx")
    compilation = passlens.compile(tmp_path / "link.onnx", with_="onnxruntime")
    np.testing.assert_array_equal(compilation.run({})["y"], VALUES)


def test_weights_beside_a_link_come_first(folder, tmp_path):
    (tmp_path / "link.onnx").symlink_to(folder / "m.onnx")
    (tmp_path / "m.data").write_bytes((-VALUES).tobytes())
    np.testing.assert_array_equal(next(iter(read_graph(tmp_path / "link.onnx"))).weight.load(), -VALUES)


def test_weights_may_be_linked_along_with_their_model(folder, tmp_path):
    (tmp_path / "other").mkdir()
    for name in ("m.onnx", "m.data"):
        (tmp_path / "other" / name).symlink_to(folder / name)
    assert external_files(read_graph(tmp_path / "other" / "m.onnx")) == [folder / "m.data"]


def test_missing_weights_are_named_with_each_folder_that_was_searched(folder, tmp_path):
    (tmp_path / "link.onnx").symlink_to(folder / "m.onnx")
    (folder / "m.data").unlink()
    with pytest.raises(PasslensError, match=f"missing from {tmp_path} and {folder}$"):
        read_graph(tmp_path / "link.onnx")


def test_the_files_of_defaults_nested_graphs_and_derived_weights_are_listed(tmp_path):
    model = parse("""g (bool c, float[2] default) => (y) <float[2] default = ["location": "a"]> {
        y = If(c) <then_branch = t () => (float[2] inner) <float[2] inner = ["location": "b"]> {},
                   else_branch = e () => (z) { z = Neg(default) }>
    }""")
    for name in "ab":
        (tmp_path / name).write_bytes(bytes(8))
    graph = import_model(model, tmp_path)
    assert external_files(graph) == [tmp_path / "a", tmp_path / "b"]
    default = graph.find("default").attrs["default"]
    assert default.lowered(default.desc.lower(DType.FLOAT16, default.desc.format)).files == (tmp_path / "a",)
    assert external_files(import_model(holding(numpy_helper.from_array(VALUES, "w")))) == []
