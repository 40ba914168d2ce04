"""Ranking and repair, on models that ONNX Runtime's own tools have lowered. That runtime is the oracle."""

import onnx
import pytest
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import passlens
from compiler_core.support.errors import CancelledError, CancelToken
from passlens.analysis.repair.repairing import repair
from tests.app.analysis.repair.lowered_models import (
    LAYERS,
    SPIKY,
    assert_is_tidy,
    error,
    in_true_types,
    inputs,
    int8_saturates,
    network,
    quantized,
    repaired,
)
from tests.helpers.paths import ROOT


@pytest.mark.parametrize("form", ["dynamic", "QDQ", "QOperator"])
def test_the_layer_that_matters_is_ranked_first_and_restored(form, tmp_path):
    low = quantized(form, tmp_path)
    report, result = repaired([network(), low], tmp_path / "fixed.onnx", 0.08)
    top = report.ranking[0]
    assert SPIKY in top.nodes and top.share > 0.8 and top.reason == "coarse weights"
    assert sum(each.share for each in report.ranking) == pytest.approx(1)
    assert report.culprit.kind == "accumulated-rounding" and report.culprit.nodes == top.nodes
    fixed = onnx.load(result.path)
    assert_is_tidy(fixed)
    assert error(low, network()) > 0.08 > error(fixed, network())
    assert [node.name for node in fixed.graph.node if node.name == SPIKY and node.op_type == "MatMul"]
    assert result.given_back == pytest.approx(1 / LAYERS, abs=0.01)
    excluded = quantized(form, tmp_path, nodes_to_exclude=result.to_json()["nodes_to_exclude"])
    assert error(excluded, network()) < 0.08


def test_an_overflow_is_repaired_without_a_byte_given_back(tmp_path):
    source = network(norm=True)
    low = convert_float_to_float16(network(norm=True), keep_io_types=True)
    report, result = repaired([source, low], tmp_path / "fixed.onnx", 0.02)
    assert (report.culprit.kind, report.culprit.nodes) == ("overflow", ("square",))
    assert report.ranking[0].reason == "overflow" and result.given_back < 0.001
    assert {"square", "mean", "root"} <= set(result.nodes) and "m0" not in result.nodes
    assert_is_tidy(fixed := onnx.load(result.path))
    assert error(fixed, source, run=in_true_types) < 0.02
    assert "remove_cascaded_cast_nodes" in result.summary
    blocked = convert_float_to_float16(
        network(norm=True), keep_io_types=True, node_block_list=result.to_json()["node_block_list"]
    )
    report, result = repaired([source, blocked], tmp_path / "again.onnx", 0.02)
    assert "the Cast" in report.culprit.message and "mean" in result.nodes
    (as_advised := OnnxModel(blocked)).remove_cascaded_cast_nodes()
    as_advised.remove_useless_cast_nodes()
    as_advised.topological_sort()
    assert error(as_advised.model, source, run=in_true_types) < 0.02


def test_half_inputs_and_outputs_stay_as_they_are(tmp_path):
    low = convert_float_to_float16(network(norm=True))
    graph = onnx.load(repaired([network(norm=True), low], tmp_path / "fixed.onnx", 0.02)[1].path).graph
    assert [each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)] == [10, 10]
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param == "n"


@pytest.mark.parametrize("fault", ["fold_mean_unscaled", "fold_without_epsilon", "mean_as_sum"])
def test_a_wrong_rewrite_is_undone_and_the_others_are_kept(fault, tmp_path):
    ours = passlens.compile("residual_net", plugin=ROOT / f"benchmarks/faults/{fault}.py", precision="origin")
    source = ours.export(after="import")
    repaired([source, ours.export()], tmp_path / "fixed.onnx", None, inputs=None)
    assert passlens.compile([source, tmp_path / "fixed.onnx"]).triage().verdict == "ok"
    norms = [x for x in onnx.load(tmp_path / "fixed.onnx").graph.node if x.op_type == "BatchNormalization"]
    assert bool(norms) == fault.startswith("fold")


@pytest.mark.parametrize(("precision", "dtype"), [("fp16", 10), ("int8", 3)])
def test_one_model_is_lowered_and_verified(precision, dtype, tmp_path):
    source = network(norm=True)
    fixed = onnx.load(repaired(source, tmp_path / "out.onnx", 0.05, precision=precision)[1].path)
    assert_is_tidy(fixed)
    assert {node.domain for node in fixed.graph.node} == {""} and not fixed.functions
    lowered = sum(each.data_type == dtype and len(each.dims) == 2 for each in fixed.graph.initializer)
    assert lowered >= 4 or (precision == "int8" and int8_saturates())  # then the runtime needs all restored
    assert error(fixed, source, {"t0": inputs()["t0"][:8]}) < 0.06


def test_our_own_int8_is_not_taken_for_a_wrong_rewrite():
    assert repaired(network(), None, 0.5, precision="int8")[1].nodes == ()


def test_it_is_chosen_on_some_inputs_and_reported_on_others(tmp_path):
    sets = [inputs(seed) for seed in (1, 2, 3)]
    result = repaired(
        [network(), quantized("dynamic", tmp_path)], tmp_path / "f.onnx", 0.08, calibration=sets
    )[1]
    assert result.held_out == 1 and "has not seen" in result.summary
    assert result.errors.runtime == pytest.approx(error(onnx.load(result.path), network()), rel=0.2)


def test_nothing_is_written_if_the_tolerance_cannot_be_met(tmp_path):
    result = repaired([network(), convert_float_to_float16(network())], tmp_path / "fixed.onnx", 1e-6)[1]
    assert not result.meets and 1e-5 < result.distance < 1e-3  # its inputs and outputs are float16
    assert result.path is None and not list(tmp_path.iterdir())


def test_it_can_be_cancelled_and_never_overwrites_what_it_reads(tmp_path):
    quantized("dynamic", tmp_path)
    compilation, token = passlens.compile([tmp_path / "source.onnx", tmp_path / "low.onnx"]), CancelToken()
    report = compilation.triage()
    with pytest.raises(CancelledError):
        repair(
            compilation, report, tmp_path / "f.onnx", lambda share, _: share > 0.5 and token.cancel(), token
        )
    with pytest.raises(passlens.PasslensError, match=r"low\.onnx"):
        repair(compilation, report, tmp_path / "low.onnx")
    assert not (tmp_path / "f.onnx").exists()
