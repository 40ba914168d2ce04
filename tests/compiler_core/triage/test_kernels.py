"""Triage of a chip's tensor dumps. The chip is tests/helpers/chip.py, which computes with ONNX Runtime."""

import json

import numpy as np
import onnx
import pytest

from passlens import PasslensError
from passlens.api import Compilation
from tests.helpers.chip import Chip, small_model
from tests.helpers.chip_files import Stored, dump_bytes
from tests.helpers.support import distance, json_of, parse, run_onnxruntime

MODEL, INPUTS = small_model()
KERNELS = [name for name, *_ in Chip().run(MODEL, INPUTS).kernels]
FIRST, SECOND = "/a.0/Conv/a.0/Relu", "/b/Conv/b/Add"
SQUARES = """g (float[4,8] x) => (float[4,8] y) <float[1] k = {1000}> {
    [scale] a = Mul(x, k)  [top] t = ReduceMax(a)  [square] s = Mul(a, a)
    [sum] u = ReduceSum(s)  [root] r = Sqrt(u)  [max] m = Max(r, t)  [divide] y = Div(a, m)
}"""
RAMP = {"x": np.linspace(-1, 1, 32, dtype=np.float32).reshape(4, 8)}


def skewed(value):
    return 1.1 * value + 0.02


@pytest.fixture
def triage(tmp_path_factory):
    def triage(chip, model=MODEL, inputs=INPUTS, om=False, given=None, dump={}):  # noqa: B006
        folder = chip.run(model, inputs).dump(tmp_path_factory.mktemp("dump"), **dump)
        source = [model, chip.om(folder / "model.om")] if om else model
        return Compilation.of(source, {"inputs": given or inputs, "tensors": folder}).triage()

    return triage


@pytest.mark.parametrize("om", [False, True])
@pytest.mark.parametrize("dump", [{}, {"inputs": False}, {"origins": False}])
def test_a_healthy_run_is_ok(triage, om, dump):
    report = triage(chip := Chip(), om=om, dump=dump)
    assert (report.verdict, report.unchecked) == ("ok", ())
    assert report.distance == pytest.approx(
        distance(chip.outputs[0], run_onnxruntime(MODEL, INPUTS)["y"]), 0.01
    )


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize(("om", "dump"), [(False, {}), (True, {"inputs": False, "origins": False})])
def test_the_wrong_kernel_is_named(triage, kernel, om, dump):
    if om and kernel == KERNELS[0]:  # nothing tells a wrong first Cast from other inputs
        with pytest.raises(PasslensError, match="dumped for other inputs"):
            triage(Chip({kernel: skewed}), om=om, dump=dump)
        return
    culprit = triage(Chip({kernel: skewed}), om=om, dump=dump).culprit
    assert (culprit.kind, culprit.kernel) == ("kernel", kernel)


@pytest.mark.parametrize("kernel", KERNELS[1:])
def test_with_outputs_alone_no_fault_passes(triage, kernel):
    assert triage(Chip({kernel: skewed}), dump={"inputs": False, "origins": False}).verdict == "diverged"


def test_of_two_wrong_kernels_the_first_is_named_with_its_nodes_and_its_pass(triage):
    culprit = triage(Chip({SECOND: skewed, "/fc": skewed}), om=True).culprit
    assert (culprit.kernel, culprit.nodes, culprit.tensor) == (SECOND, ("/b/Conv", "/b/Add"), "s")
    assert json.loads(culprit.workaround) == {"Switch": {"UBFusion": {"TbeTestFusionPass": "off"}}}


@pytest.mark.parametrize("kernel", [FIRST, SECOND, "/soft", KERNELS[-1]])
def test_a_kernel_that_read_overwritten_memory_is_not_called_wrong(triage, kernel):
    culprit = triage(Chip(misreads={kernel: skewed})).culprit
    assert (culprit.kind, culprit.kernel) == ("memory-trampled", kernel)
    assert "--disable_reuse_memory" in culprit.advice


def test_a_part_of_the_kernels_is_judged_by_its_own_inputs(triage):
    only = {"only": [SECOND]}
    healthy = triage(Chip(), dump=only)
    assert (healthy.verdict, healthy.unchecked[0].nodes) == ("unchecked", ("/pool", "/flat", "/fc", "/soft"))
    assert triage(Chip({SECOND: skewed}), dump=only).culprit.nodes == ("/b/Conv", "/b/Add")
    assert triage(Chip({FIRST: skewed}), dump=only).culprit.nodes == ("/a.0/Conv", "/a.0/Norm", "/a.0/Relu")


@pytest.mark.parametrize("om", [False, True])
@pytest.mark.parametrize("dump", [{}, {"inputs": False, "origins": False}])
def test_an_output_that_kernels_write_in_parts_is_checked_by_its_cast(triage, om, dump):
    """As a detector's boxes and scores are. The other output has as many elements."""
    model = parse("""g (float[4,8] x) => (float[4,16] y, float[8,8] z) {
        [tanh] a = Tanh(x)  [sin] b = Sin(x)  [join] y = Concat <axis = 1> (a, b)
        [stack] z = Concat <axis = 0> (b, a) }""")
    healthy = triage(chip := Chip(in_place=("join",)), model, RAMP, om, dump=dump)
    assert healthy.verdict == "ok" and 0 < healthy.distance < 1e-3
    *others, cast, last = [name for name, *_ in chip.kernels]
    assert triage(Chip({cast: skewed}, in_place=("join",)), model, RAMP, om, dump=dump).culprit.kernel == cast
    short = triage(Chip(in_place=("join",)), model, RAMP, om, dump=dump | {"only": [*others, last]})
    assert (short.verdict, short.unchecked[0].nodes) == ("unchecked", ("join",))


def test_aipp_in_a_kernel_may_be_what_is_wrong(tmp_path):
    model = parse("g (float[1,3,2,2] x) => (float[1,3,2,2] y) { [Sqrt_0] y = Sqrt(x) }")
    image, name = np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3) * 20, "x_0_huawei_aippSqrt_0"
    x = np.float32(image.transpose(0, 3, 1, 2) / 255)
    ends = [Stored(image, "NHWC", ())], [Stored(np.float16(np.sqrt(x)), "NCHW", x.shape)]
    (tmp_path / f"Aipp.{name}.1.2.1704081600000090").write_bytes(dump_bytes(name, *ends))
    right, swapped = (
        Compilation.of(model, {"inputs": {"x": each}, "tensors": tmp_path}).triage()
        for each in (x, x[:, ::-1])
    )
    assert right.verdict == "ok"
    assert "or else AIPP" in swapped.culprit.message and "--insert_op_conf" in swapped.culprit.advice


def test_dumps_of_inputs_alone_are_refused(tmp_path):
    data = dump_bytes("/soft", [Stored(np.zeros((2, 20), np.float16), "ND", ())], [])
    (tmp_path / "SoftmaxV2._soft.90.2.1704081600000090").write_bytes(data)
    with pytest.raises(PasslensError, match="no kernel's outputs; dump the run again"):
        Compilation.of(MODEL, {"inputs": INPUTS, "tensors": tmp_path}).triage()


@pytest.mark.parametrize("saturates", [False, True])
def test_the_first_overflow_is_named_and_its_keep_dtype_cures_it(triage, saturates):
    model = parse(SQUARES)
    culprit = triage(Chip(saturates=saturates), model, RAMP).culprit
    assert (culprit.kind, culprit.kernel, culprit.tensor) == ("overflow", "square", "s")
    kept = tuple(culprit.files["keep_dtype"].split())
    assert kept == ("square", "sum", "root")
    assert triage(Chip(keep=kept, saturates=saturates), model, RAMP).verdict == "ok"


@pytest.mark.parametrize("sign", [1, -1])
def test_an_input_that_overflows_in_its_cast(triage, sign):
    model = parse("g (float[4,8] x) => (float[4,8] y) { [tanh] y = Tanh(x) }")
    culprit = triage(Chip(), model, {"x": sign * 1e5 * (RAMP["x"] + 1)}).culprit
    assert (culprit.kind, culprit.kernel, culprit.workaround) == ("overflow", "trans_Cast_0", "tanh")


@pytest.mark.parametrize("saturates", [False, True])
def test_a_mask_is_no_overflow(triage, saturates):
    model = parse(
        "g (float[4,8] x, float[8] m) => (float[4,8] y) { [add] s = Add(x, m) [soft] y = Softmax(s) }"
    )
    inputs = {"x": 20 * RAMP["x"], "m": np.float32([0] * 6 + [-3e38] * 2)}
    assert triage(Chip(saturates=saturates), model, inputs).verdict == "ok"


def test_other_inputs_and_other_models_are_refused(triage):
    with pytest.raises(PasslensError, match="dumped for other inputs"):
        triage(Chip(), given={"x": -INPUTS["x"]})
    with pytest.raises(PasslensError, match="inputs of other sizes"):
        triage(Chip(), given={"x": INPUTS["x"][:1]})


def test_the_command_writes_the_files_to_try(tmp_path):
    onnx.save(MODEL, tmp_path / "model.onnx")
    np.savez(tmp_path / "x.npz", **INPUTS)
    dumps = Chip({FIRST: skewed}).run(MODEL, INPUTS).dump(tmp_path / "dump")
    words = ["triage", tmp_path / "model.onnx", "--inputs", tmp_path / "x.npz", "--tensors", dumps]
    words += ["--write-keep-dtype", tmp_path / "keep.cfg", "--write-fusion-switch", tmp_path / "off.cfg"]
    assert json_of(*map(str, words))["culprit"]["kernel"] == FIRST
    assert (tmp_path / "keep.cfg").read_text() == "/a.0/Conv\n/a.0/Norm\n/a.0/Relu\n"
    sections = json.loads((tmp_path / "off.cfg").read_text())["Switch"]
    assert sections == {"UBFusion": {"ALL": "off"}, "GraphFusion": {"ALL": "off"}}
    with pytest.raises(PasslensError, match="no dumped kernel is one of this model"):
        Compilation.of(parse(SQUARES), {"inputs": RAMP, "tensors": dumps}).triage()


def test_a_kernel_that_cannot_be_compared_is_never_ok_and_the_chips_flag_counts(tmp_path):
    folder = Chip().run(MODEL, INPUTS).dump(tmp_path, only=KERNELS[:-2])
    [run] = {path.parent for path in folder.rglob("Cast.*")}
    odd = Stored(np.zeros((2, 2), np.float16), "FRACTAL_Z_3D", (2, 20), ("/soft", 0))
    (run / "SoftmaxV2._soft.90.2.1704081600000090").write_bytes(dump_bytes("/soft", [], [odd]))
    compilation = Compilation.of(MODEL, {"inputs": INPUTS, "tensors": folder})
    assert "FRACTAL_Z_3D shape (2, 2) cannot hold (2, 20)" in compilation.triage().unchecked[-1].reason
    status = Stored(np.ones(2048, np.int8), "ND", ())
    (run / "Opdebug.Node_OpDebug.90.2.1704081600000091").write_bytes(dump_bytes("", [], [status]))
    culprit = compilation.recompiled().triage().culprit
    assert (culprit.kind, culprit.nodes) == ("overflow", ("/soft",))


def test_a_sum_that_overflows_inside_a_kernel_is_an_overflow(triage):
    culprit = triage(Chip({"/fc": lambda value: np.where(value > 0, np.inf, value)})).culprit
    assert (culprit.kind, culprit.kernel, culprit.workaround) == ("overflow", "/fc", "/fc")
