"""These tests need TensorFlow and tf2onnx. `make test-adapters` runs them."""

from pathlib import Path

import numpy as np
import pytest

import passlens
from compiler_core.adapters.tensorflow import conversion
from compiler_core.adapters.workers.process import Interpreter
from compiler_core.adapters.workers.session import Session
from compiler_core.execute.distances import output_error
from tests.helpers.frameworks import PYTHON, run_script


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """All the tests share one worker, as a new one takes seconds to import TensorFlow."""
    folder = tmp_path_factory.mktemp("tensorflow")
    run_script(Path(__file__).with_name("make_models.py"), folder)
    session = Session(conversion.TENSORFLOW, Interpreter.at(PYTHON))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(conversion, "Session", lambda *_: session)
        yield folder


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("saved", 1e-5),
        ("frozen.pb", 1e-5),
        ("float.tflite", 1e-5),
        ("hybrid.tflite", 0.03),
        ("int8.tflite", 0.1),
    ],
)
def test_each_form_compiles_to_the_networks_own_result(folder, name, tolerance):
    compilation, run = (
        passlens.compile(folder / name, python=PYTHON, precision="origin"),
        np.load(folder / "run.npz"),
    )
    source = compilation.steps[0].graph
    inputs = {source.input_nodes[0].attrs["name"]: run["image"]}
    [scores] = compilation.run(inputs).values()
    assert output_error(scores, run["scores"]) < tolerance
    assert any("pointwise" in node.name for node in source.operators if node.op == "Conv")
    transposes = [
        [x.op for x in compilation.trace[step].graph].count("Transpose") for step in ("import", "fuse_ops")
    ]
    assert transposes[0] >= 6 and transposes[1] == 1  # that of the input
    assert compilation.simulate().latency_us > 0
    report = compilation.triage(inputs)
    assert report.verdict == "ok" and "converted model's outputs are at most" in report.notes[0]


def test_a_model_of_tensorflow_1_has_the_inputs_of_its_signature(folder):
    compilation = passlens.compile(folder / "session", python=PYTHON)
    assert [node.attrs["name"] for node in compilation.steps[0].graph.input_nodes] == ["rows"]
    assert compilation.triage().verdict == "ok"


def test_a_wrong_conversion_is_blamed_on_import_at_its_node(folder):
    report = passlens.compile(folder / "mistranslated.pb", python=PYTHON).triage()
    assert (report.verdict, report.culprit.step, report.culprit.nodes) == ("diverged", "import", ("halve",))
    assert "TensorFlow" in report.culprit.message


@pytest.mark.parametrize(
    ("name", "outputs"),
    [
        ("loop.pb", ["Identity:0"]),
        ("call.pb", ["Sin:0"]),
        ("passes_on", ["twice", "x:output"]),
        ("gru", ["output_0"]),
    ],
)
def test_control_flow_and_odd_ends_give_the_frameworks_result(folder, name, outputs):
    compilation = passlens.compile(folder / name, python=PYTHON)
    source = compilation.steps[0].graph
    assert len(source.inputs) == 1 and [node.attrs["name"] for node in source.output_nodes] == outputs
    assert compilation.triage().verdict == "ok" and all(
        x.code == "default-size" for x in compilation.diagnostics
    )


@pytest.mark.parametrize("name", ["several", "several.tflite"])
def test_one_of_several_signatures_is_chosen_by_its_name(folder, name):
    def opened(**options):
        return passlens.compile(folder / name, python=PYTHON, **options)

    [warning] = opened().diagnostics
    assert warning.code == "other-graphs" and "gelu" in warning.message and "halve" in warning.message
    assert opened(graph="gelu").triage(tolerance=2e-3).verdict == "ok"
    assert opened(graph="halve").triage().culprit.step == "import"
    with pytest.raises(passlens.PasslensError, match="has no signature 'half'; its signatures are"):
        opened(graph="half")


def test_random_numbers_are_no_fault_of_the_conversion(folder):
    report = passlens.compile(folder / "noisy", python=PYTHON).triage()
    assert report.verdict == "unchecked" and "random numbers" in report.unchecked[0].reason


def test_an_op_that_tf2onnx_lacks_is_a_diagnostic_on_its_node(folder):
    compilation = passlens.compile(folder / "unknown.pb", python=PYTHON)
    assert [(each.code, each.node) for each in compilation.diagnostics if each.is_error] == [
        ("unknown-op", "odd")
    ]
    assert compilation.triage().verdict == "unchecked"


@pytest.mark.parametrize("name", ["frozen.pb", "float.tflite"])
def test_a_file_that_is_cut_off_is_refused(folder, tmp_path, name):
    (tmp_path / name).write_bytes((folder / name).read_bytes()[:5000])
    with pytest.raises(passlens.PasslensError, match=f"^TensorFlow cannot load {name}"):
        passlens.compile(tmp_path / name, python=PYTHON)
