"""Tensors that another runtime has recorded: rounding is no fault, and a wrong kernel is named."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import passlens
from tests.helpers.recordings import HALVES, INPUTS, NETWORK, record
from tests.helpers.support import json_of, parse


def triage(records, names=None, **options):
    some = {name: records[name] for name in names or records}
    return passlens.compile(NETWORK, inputs=INPUTS).triage(tensors=some, **options)


@pytest.mark.parametrize("names", [None, ["h", "p", "y"], ["y"]])
@pytest.mark.parametrize("half", [None, *HALVES])
def test_rounding_alone_is_ok(half, names):
    for records in (record(half), record(half, widened=False)):
        report = triage(records, names)
        assert report.verdict == "ok"
        assert np.dtype(half or np.float32).name in report.notes[0]
        assert (0 < report.distance < 0.02) if half else report.distance < 1e-5


def wrong_column(value):
    return np.where(np.arange(32) == 3, 0, value)


@pytest.mark.parametrize("half", [None, np.float16])
@pytest.mark.parametrize("fault", [lambda value: 1.1 * value, wrong_column])
def test_the_kernel_is_named_and_not_what_follows_it(fault, half):
    records = record(half, faults={"t": fault})
    every, some = triage(records).culprit, triage(records, ["h", "p", "y"]).culprit
    assert (every.kind, every.nodes, every.tensor) == ("kernel", ("t",), "t")
    assert (some.kind, some.nodes, some.tensor) == ("kernel", ("t", "mask", "m", "p"), "p")


def test_a_right_size_does_not_clear_the_node_that_it_is_of():
    model = parse("g (float[8] x) => (float[8] y) { [a] a = Sin(x) [s] s = Shape(a) [y] y = Reshape(a, s) }")
    x = np.arange(8, dtype=np.float32)
    report = passlens.compile(model, inputs=x).triage(tensors={"s": np.array([8]), "y": np.cos(x)})
    assert "a" in report.culprit.nodes


def test_a_constant_that_rounding_would_flip_excuses_nothing():
    """0.1 · 10 is 1 in float32, and a little more in float64."""
    model = parse("""g (float[8] x) => (float[8] y) <float tenth = {0.1}, float ten = {10}> {
        one = Mul(tenth, ten)  whole = Ceil(one)  y = Mul(x, whole) }""")
    x = np.linspace(0.1, 0.9, 8, dtype=np.float32)
    assert passlens.compile(model, inputs=x).triage(tensors={"y": 1.1 * x}).culprit.kind == "kernel"


@pytest.mark.parametrize("names", [["q", "y"], ["y"]])
def test_an_overflow_is_no_wrong_kernel(names):
    model = parse("g (float[64] x) => (float[64] y) { [q] q = Mul(x, x) [r] r = Sqrt(q) [y] y = Div(x, r) }")
    x = np.linspace(1, 400, 64).astype(np.float16)
    with np.errstate(over="ignore"):
        records = {"q": x * x, "y": x / np.sqrt(x * x)}
    culprit = (
        passlens.compile(model, inputs=x).triage(tensors={name: records[name] for name in names}).culprit
    )
    assert (culprit.kind, culprit.nodes[0], culprit.tensor) == ("overflow", "q", "q")


@pytest.mark.parametrize("least", [-np.inf, -65504, -1e4])
def test_a_mask_may_become_any_very_negative_number(least):
    assert triage(record(np.float16, least=least)).verdict == "ok"


def test_rounding_is_a_finding_by_a_tolerance_of_the_users():
    report = triage(record(ml_dtypes.bfloat16), tolerance=1e-4)
    assert (report.culprit.kind, report.culprit.tensor) == ("accumulated-rounding", "y")


def test_without_an_output_there_is_no_distance():
    report = triage(record(), ["h"])
    assert (report.verdict, report.distance) == ("ok", None)
    assert "not every output" in report.notes[1]


def test_a_flat_dump_takes_its_shape_and_another_shape_is_a_finding():
    assert triage({"h": record()["h"].ravel()}).verdict == "ok"
    assert triage({"h": record()["h"].T}).culprit.kind == "descriptor-mismatch"


def test_with_a_pair_they_are_the_second_files():
    before = parse("g (float[8] x) => (float[8] y) { [a] a = Add(x, x) [y] y = Sin(a) }")
    after = parse("g (float[8] in) => (float[8] out) { [b] twice = Mul(in, two) [y] out = Sin(twice) }")
    after.graph.initializer.append(numpy_helper.from_array(np.float32(2), "two"))
    x = np.linspace(0.1, 0.9, 8, dtype=np.float32)
    right = {"in": x, "twice": 2 * x, "out": np.sin(2 * x)}
    assert passlens.compile([before, after], tensors=right).triage().verdict == "ok"
    culprit = passlens.compile([before, after], tensors=right | {"out": x}).triage().culprit
    assert (culprit.kind, culprit.nodes) == ("kernel", ("y",))


@pytest.mark.parametrize("files", [["a.onnx"], ["a.onnx", "b.onnx"]])
def test_no_repair_is_claimed_for_a_runtime_that_cannot_be_run(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in files:
        onnx.save(NETWORK, name)
    np.savez("records.npz", **INPUTS, **record(np.float16, faults={"t": wrong_column}))
    words = ["--tensors", "records.npz", "--repair", "fixed.onnx", "--write-keep-dtype", "keep.cfg"]
    report = json_of("triage", *files, *words)
    assert report["culprit"]["nodes"] == ["t"] and "cannot be verified" in report["error"]
    assert {each.name for each in tmp_path.iterdir()} == {*files, "records.npz"}


@pytest.mark.parametrize(("weights", "is_suggested"), [("int8", True), ("uint8", False)])
def test_a_product_that_may_have_saturated_comes_with_its_remedy(weights, is_suggested):
    text = (
        f"g (uint8[1,2] x) => (int32[1,1] y) <{weights}[2,1] w = {{127, 127}}> {{ y = MatMulInteger(x, w) }}"
    )
    compilation = passlens.compile(parse(text), inputs=np.uint8([[255, 255]]))
    culprit = compilation.triage(tensors={"y": np.int32([[2**15 - 1]])}).culprit
    assert (culprit.kind, "reduce_range" in culprit.advice) == ("kernel", is_suggested)
