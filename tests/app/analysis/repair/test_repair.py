"""Ranking and repair, on models that ONNX Runtime's own tools have lowered. That runtime is the oracle."""

import logging

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import passlens
from compiler_core.support.errors import CancelledError, CancelToken
from passlens.analysis.repair.repairing import repair
from tests.helpers.paths import ROOT
from tests.helpers.support import parse, run_onnxruntime

WIDTH, LAYERS, SPIKY = 64, 5, "m2"


def network(norm=False):
    """Five layers. The third has one huge weight that its input never meets, which makes its int8 coarse."""
    random = np.random.default_rng(0)
    body = " ".join(f"[m{n}] p{n} = MatMul(t{n}, w{n}) [a{n}] t{n + 1} = Tanh(p{n})" for n in range(LAYERS))
    tail = "[neg] y = Neg(t5)"
    if norm:
        tail = "[up] u = Mul(t5, k) [square] s = Mul(u, u) [mean] m = ReduceMean(s) "
        tail += "[root] r = Sqrt(m) y = Div(u, r)"
    model = parse(f"g (float[n,{WIDTH}] t0) => (float[n,{WIDTH}] y) <float k = {{999}}> {{ {body} {tail} }}")
    for n in range(LAYERS):
        weight = (random.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5).astype(np.float32)
        weight[:, 0] *= n != 1
        weight[0, 0] = 12 if n == 2 else weight[0, 0]
        model.graph.initializer.append(numpy_helper.from_array(weight, f"w{n}"))
    return model


def inputs(seed=0):
    return {"t0": np.random.default_rng(seed).standard_normal((16, WIDTH)).astype(np.float32)}


def error(model, source, values=None, run=run_onnxruntime):
    values = values or inputs()
    got, want = (next(iter(run(each, values).values())) for each in (model, source))
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def in_true_types(model, values):
    with np.errstate(all="ignore"):
        return {"y": ReferenceEvaluator(model).run(None, values)[0]}


class Reader(quantization.CalibrationDataReader):
    def __init__(self):
        self.sets = iter([inputs()])

    def get_next(self):
        return next(self.sets, None)


def quantized(form, folder, **options):
    onnx.save(network(), source := folder / "source.onnx")
    logging.disable(logging.WARNING)
    if form == "dynamic":
        quantization.quantize_dynamic(source, folder / "low.onnx", **options)
    else:
        options |= {"quant_format": quantization.QuantFormat[form], "op_types_to_quantize": ["MatMul"]}
        quantization.quantize_static(source, folder / "low.onnx", Reader(), **options)
    logging.disable(logging.NOTSET)
    return onnx.load(folder / "low.onnx")


def repaired(models, path, tolerance, **options):
    compilation = passlens.compile(models, **{"inputs": inputs(), **options})
    report = compilation.triage(tolerance=tolerance)
    return report, repair(compilation, report, path)


def assert_is_tidy(model):
    onnx.checker.check_model(model, full_check=True)
    read = {name for node in model.graph.node for name in node.input}
    assert {each.name for each in model.graph.initializer} <= read
    casts = {node.output[0] for node in model.graph.node if node.op_type == "Cast"}
    to_float = [node for node in model.graph.node if node.op_type == "Cast" and node.attribute[0].i == 1]
    assert not any(node.input[0] in casts for node in to_float)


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
    blocked = convert_float_to_float16(
        network(norm=True), keep_io_types=True, node_block_list=result.to_json()["node_block_list"]
    )
    report, result = repaired([source, blocked], tmp_path / "again.onnx", 0.02)
    assert "the Cast" in report.culprit.message and "mean" in result.nodes
    (as_advised := OnnxModel(blocked)).remove_cascaded_cast_nodes()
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
    assert sum(each.data_type == dtype and len(each.dims) == 2 for each in fixed.graph.initializer) >= 4
    assert error(fixed, source, {"t0": inputs()["t0"][:8]}) < 0.06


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
