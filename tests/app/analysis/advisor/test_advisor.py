"""The Advisor and its configuration file."""

import json

import numpy as np
import pytest

import passlens
from compiler_core.support import errors
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from passlens.analysis.advisor.observations import ObservationKind, observe
from passlens.analysis.advisor.proposals import propose
from passlens.analysis.advisor.search import tune
from passlens.analysis.advisor.trials import TrialRunner
from passlens.driver.config_export import config_of
from passlens.loading.config_file import read_config
from tests.helpers.lowering import EVEN_IF_SLOWER, model_of
from tests.helpers.paths import KNOWN_FAULTS
from tests.helpers.support import distance, run_onnxruntime

SQUARE = KNOWN_FAULTS / "square_overflows_fp16.onnxtxt"
INPUTS = {"x": np.random.default_rng(0).standard_normal((1, 3, 64, 64), np.float32)}
NET = model_of(
    """g (float[1,3,64,64] x) => (float[1,64,60,60] y) {
      [stem] a = Conv(x, w)  [relu] r = Relu(a)  [body] y = Conv(r, v) }""",
    w=(64, 3, 3, 3),
    v=(64, 64, 3, 3),
)
SLOW = {"precision": "origin", "layout": "nd", "inputs": INPUTS}
LONG = 3600  # so that no search is cut short on a busy machine


@pytest.fixture(scope="module")
def tuning():
    return passlens.compile(NET, **SLOW).tune(LONG)


def test_what_helps_is_combined_and_the_file_gives_it_again(tuning, tmp_path):
    assert tuning.is_complete and {"precision", "layout", "aipp"} <= tuning.options.keys()
    assert tuning.before_us == passlens.compile(NET, **SLOW).simulate().latency_us
    tuning.write(tmp_path / "tuned.json")
    again = passlens.compile(NET, inputs=INPUTS, config=tmp_path / "tuned.json")
    assert again.simulate().latency_us == tuning.after_us < tuning.before_us / 2
    error = distance(again.run()["y"], run_onnxruntime(NET, INPUTS)["y"])
    assert error == pytest.approx(tuning.best.error, rel=0.01) and error <= 0.02
    assert config_of(again) == tuning.config
    assert again.settings == passlens.compile(NET, **SLOW | tuning.options).settings


def test_every_gain_was_measured(tuning):
    helpful = [each for each in tuning.trials if not each.fault]
    assert tuning.after_us == min(each.latency_us for each in helpful)
    for trial in helpful[:3]:
        assert passlens.compile(NET, **SLOW | trial.options).simulate().latency_us == trial.latency_us
        assert trial.latency_us < tuning.before_us and trial.error <= 0.02


def test_int8_is_calibrated_once_for_all_late_options_unless_it_times_its_layers():
    start, said = passlens.compile(NET, precision="int8", inputs=INPUTS, disable=EVEN_IF_SLOWER), []
    runner = TrialRunner(start, CancelToken())
    late = {"layout": "greedy", "placement": "cost", "aipp": True}
    late["disable"] = ["absorb_conversion", EVEN_IF_SLOWER]
    assert (
        runner.compiled(late, said.append).simulate().kernels == start.recompiled(**late).simulate().kernels
    )
    assert not said
    for changes in ({"disable": []}, {"disable": [], "aipp": True}):
        runner.compiled(changes, said.append)
        assert "Calibrating" in said[0]
        said.clear()


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_neither_the_mode_in_use_nor_a_missing_dtype_is_proposed(precision):
    start = passlens.compile(NET, precision=precision, inputs=INPUTS)
    assert not {precision, "bf16"} & {each.changes.get("precision") for each in propose(start, [], 0.02)}


def test_scales_do_not_make_an_int8_kernel_a_float32_one():
    start = passlens.compile(NET, precision="int8", inputs=INPUTS, disable=EVEN_IF_SLOWER)
    kernels = start.simulate().kernels
    wide_us = sum(run.duration_us for run in kernels if str(run.inputs[0].dtype) == "float32")
    assert [run.op for run in kernels].count("Int8Conv") == 2
    assert propose(start, [], 0.02)[1].because == f"kernels that read float32 take {wide_us:,.1f} µs"


def test_a_tight_budget_leaves_only_exact_changes():
    tuning = passlens.compile(NET, **SLOW, error_budget=1e-5).tune(LONG)
    [half] = [each for each in tuning.trials if each.options == {"precision": "fp16"}]
    assert half.latency_us < tuning.before_us and "outside the error budget" in half.fault
    outputs = passlens.compile(NET, **SLOW | tuning.options, error_budget=1e-5).run()
    assert (
        distance(outputs["y"], run_onnxruntime(NET, INPUTS)["y"]) < 1e-5
        and tuning.after_us < tuning.before_us
    )


def test_a_faster_overflow_is_refused():
    inputs = SQUARE.with_suffix(".npz")
    tuning = passlens.compile(SQUARE, inputs=inputs, disable=["recognize", "fuse_kernels"]).tune(LONG)
    assert tuning.best.error < 0.02 and tuning.after_us < tuning.before_us
    assert all(each.fault for each in tuning.trials if each.error and each.error > 0.02)


def test_the_clock_ends_the_search_in_the_middle_of_a_trial(monkeypatch):
    compilation, now = passlens.compile(NET, **SLOW), [0.0]
    monkeypatch.setattr(errors.Deadline, "elapsed", property(lambda self: now[0]))

    def progress(share, doing):
        now[0] += 100 * doing.startswith("Checking the outputs of --layout")

    tuning = tune(compilation, 50, progress=progress)
    assert not tuning.is_complete and "layout" not in tuning.options and tuning.after_us < tuning.before_us
    assert (none := compilation.tune(0)).after_us == none.before_us and not none.trials


def test_cancelling_keeps_what_was_published():
    token, seen = CancelToken(), []

    def publish(tuning):
        seen.append(tuning)
        if tuning.options:
            token.cancel()

    compilation = passlens.compile(NET, **SLOW)
    with pytest.raises(CancelledError):
        tune(compilation, LONG, cancel=token, publish=publish)
    assert seen[-1].after_us < seen[-1].before_us and compilation.run()


def test_observations_name_their_kernels_and_cost_what_those_take():
    text = """g (float[1,3,64,64] x) => (float[1,64,62,62] a, float[1,64,62,62] y, float[1,64] d) {
      [stem] a = Conv(x, w)  [tanh] y = Tanh(a)  [host] d = Det(a) }"""
    compilation = passlens.compile(model_of(text, w=(64, 3, 3, 3)), disable="absorb_conversion")
    found = observe(compilation)
    times = {run.name: run.duration_us for run in compilation.simulate().runs}
    assert {each.kind for each in found} == set(ObservationKind)
    [padding] = [each for each in found if each.kind is ObservationKind.PADDING]
    assert padding.nodes == ("stem",) and "3 channels padded to 16: 81%" in padding.text
    [host] = [each for each in found if "Det" in each.text]
    assert (host.cost_us, padding.cost_us) == (times["host"], times["stem"])


def test_the_command_writes_a_file_that_the_others_read(cli, tmp_path):
    file, start = tmp_path / "tuned.json", ("conv_bn_relu", "--disable", "fuse_ops", "--device", "toy")
    status, out, _ = cli("tune", *start, "--seconds", LONG, "--json", "-o", file)
    result = json.loads(out)
    assert status == 0 and result["after_us"] < result["before_us"]
    simulated = json.loads(cli("simulate", "conv_bn_relu", "--config", file, "--json")[1])
    assert (simulated["device"], simulated["latency_us"]) == ("toy", result["after_us"])


def test_a_start_outside_the_budget_is_a_finding_and_writes_nothing(cli, tmp_path):
    file = tmp_path / "tuned.json"
    status, out, _ = cli("tune", "residual_net", "--error-budget", "1e-9", "-o", file, "--seconds", LONG)
    assert status == 1 and "above the budget" in out and not file.exists()


@pytest.fixture
def config(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "c.json").write_bytes(text.encode(encoding))
        return tmp_path / "c.json"

    return write


def test_explicit_options_win_even_where_they_are_the_defaults(config):
    file = config(
        '{"format": 1, "precision": "fp16", "aipp": true, "layout": "nd", "input_shape": {"x": [9]}}'
    )
    options = passlens.compile(NET, config=file, precision="mixed", aipp=False, inputs=INPUTS).context.options
    assert (options.precision, options.aipp, options.layout) == ("mixed", False, "nd")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_saved(config, encoding):
    text = '{\r\n\t"streams": null,\r\n\t"disable": ["é"],\r\n\t"format": 1\r\n}\r\n'
    assert read_config(config(text, encoding)) == {"streams": None, "disable": ["é"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is not JSON"),
        ("[1]", '"format": 1'),
        ('{"format": 2}', "reads format 1"),
        ('{"format": 1, "plugin": "evil.py"}', "cannot name a file"),
        ('{"format": 1, "calibration": "data"}', "cannot name a file"),
        ('{"format": 1, "device": "chip.toml"}', "with --device"),
        ('{"format": 1, "keep_dtype": "keep.txt"}', "lists of names"),
        ('{"format": 1, "config": "other.json"}', "no key 'config'"),
        ('{"format": 1, "precison": "fp16"}', "did you mean precision"),
        ('{"format": 1, "precision": "fp4"}', "c.json: there is no precision"),
        ('{"format": 1, "aipp": "no"}', "true or false"),
        ('{"format": 1, "aipp": true, "aipp": false}', "twice"),
    ],
)
def test_a_bad_file_is_refused(config, text, message):
    with pytest.raises(PasslensError, match=message):
        read_config(config(text))


def test_a_file_of_format_1_keeps_its_meaning(config):
    text = """{"format": 1, "device": "toy", "precision": "score", "ranges": "minmax", "placement": "cost",
      "layout": "greedy", "scheduler": "gradient", "aipp": true, "memory_reuse": false, "overlap": false,
      "streams": 1, "seed": 3, "error_budget": 0.01, "search_seconds": 0, "disable": ["mul_add"],
      "score_weights": "speed:1,accuracy:2,headroom:3,hardware:4", "outputs": ["r"],
      "input_shape": {"x": [1, 3, 64, 64]}, "keep_dtype": {"nodes": ["stem"], "ops": ["Relu"]}}"""
    assert config_of(passlens.compile(NET, config=config(text))) == json.loads(text)
