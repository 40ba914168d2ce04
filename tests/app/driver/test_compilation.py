"""The Python API, on the samples."""

import json

import ml_dtypes
import numpy as np
import pytest

import passlens
from compiler_core.ir.printer import print_graph
from compiler_core.onnx import parse_text
from passlens.driver.config_export import config_of, left_out
from passlens.loading.settings import parse_input_shape
from passlens.loading.sources import list_samples
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_onnxruntime

SAMPLES = {
    sample.name: parse_text(sample.text) for sample in list_samples() if not (sample.folder or sample.script)
}
BROKEN = {
    "broken_unknown_op": [("unknown-op", "activation")],
    "broken_input_count": [("input-count", "conv")],
    "broken_input_dtype": [("input-dtype", "add")],
    "broken_attribute": [("attribute-range", "conv"), ("attribute-missing", "pool")],
    "broken_inference": [("inference-failed", "dense")],
    "broken_edge": [("edge-mismatch", "conv")],
}
OPEN = parse("g (float[n,m] a, float[n,2] b) => (float[n,?] y) { y = Concat <axis = 1> (a, b) }")


def ones(*shape):
    return np.ones(shape, np.float32)


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - BROKEN.keys()))
@pytest.mark.parametrize(("precision", "tolerance"), [("origin", 1e-5), ("fp16", 1e-2), ("mixed", 1e-2)])
def test_every_step_of_a_sample_agrees_with_onnxruntime(name, precision, tolerance):
    compilation = passlens.compile(name, precision=precision)
    assert_sound_trace(compilation)
    expected = run_onnxruntime(SAMPLES[name], compilation.input_values())
    if any(each.dtype == np.float16 for each in expected.values()):  # which ONNX Runtime computes in float32
        tolerance = max(tolerance, 2 * np.finfo(np.float16).eps)
    for step in compilation.steps:
        assert_same_outputs(compilation.run(after=step.name), expected, tolerance, step.name)


def test_the_first_sample_gives_every_pass_something_to_do():
    compilation = passlens.compile(next(iter(SAMPLES)))
    no_ops = [step.name for step in compilation.steps[:-1] if not step.rewrites]
    # Two wait for int8, and the last has the sample split_and_concat.
    assert no_ops == ["import", "validate", "quantize", "fuse_int8", "elide_copies"]
    memory = compilation.steps[-1].program.memory
    assert memory.peak_bytes < memory.no_reuse_bytes


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_sample_is_diagnosed_and_still_has_a_graph(name):
    compilation = passlens.compile(name)
    assert [(each.code, each.node) for each in compilation.diagnostics] == BROKEN[name]
    assert all(each.expected and each.actual and each.hint for each in compilation.diagnostics)
    last = compilation.steps[-1]
    assert last.status == "skipped" and BROKEN[name][0][1] in last.reason
    assert BROKEN[name][0][1] in print_graph(last.graph)
    for use in (compilation.simulate, lambda: compilation.run(after="import")):
        with pytest.raises(passlens.PasslensError, match="validate failed"):
            use()


def test_outputs_cut_the_graph_before_an_unknown_op():
    compilation = passlens.compile("broken_unknown_op", outputs=["c"])
    assert compilation.diagnostics == []
    assert compilation.run()["c"].shape == (1, 2, 8, 8)


def test_sizes_stay_symbolic_until_specialize_and_defaults_are_warned_of():
    compilation = passlens.compile(OPEN)
    assert "y: f32 n×(m+2)" in print_graph(compilation.trace["fuse_ops"].graph)
    assert "y: f32 1×130" in print_graph(compilation.trace["specialize"].graph)
    assert [(each.code, each.severity) for each in compilation.diagnostics] == [
        ("default-size", "warning")
    ] * 2
    assert passlens.compile(OPEN, input_shape={"a": (4, 1)}).diagnostics == []


def test_defaults_that_do_not_fit_are_blamed():
    model = parse("g (float[1,n] x, float[1,7] z) => (float[1,7] y) { y = Add (x, z) }")
    compilation = passlens.compile(model)
    [error] = [each for each in compilation.diagnostics if each.is_error]
    assert error.step == "specialize" and "default sizes of x" in error.hint
    assert compilation.run({"x": ones(1, 7), "z": ones(1, 7)})["y"].tolist() == [[2] * 7]


def test_a_default_follows_a_formula_in_a_sizes_name():
    model = parse(
        """g (float[1,"past + new"] m, float[1,past] a, float[1,new] b) => (float[1,?] y)
        { c = Concat <axis = 1> (a, b)  y = Add (c, m) }"""
    )
    assert passlens.compile(model, input_shape="b:1,5").run()["y"].shape == (1, 133)


def test_run_compiles_again_for_other_sizes():
    compilation = passlens.compile(OPEN)
    for rows in (3, 5, 3):
        assert compilation.run({"a": ones(rows, 4), "b": ones(rows, 2)}, arena=True)["y"].shape == (rows, 6)
    assert "1×130" in print_graph(compilation.steps[-1].graph)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"a": ones(1, 1)}, "no value is given for the input b"),
        ({"a": ones(1, 1), "b": ones(1, 2), "B": ones(1)}, "no input 'B'; did you mean b"),
        ({"a": ones(1, 1), "b": np.full((1, 2), 1e39)}, "b is float64 and holds 1e.39, which float32 cannot"),
        ({"a": ones(1, 1), "b": ones(1, 3)}, "b is given as 1×3 but the model takes n×2"),
        ({"a": ones(1, 1), "b": ones(2, 2)}, "size n is given as 1 in a and as 2 in b"),
        ({"a": ones(1, 1), "b": "text"}, "b is not an array of float32"),
        ([ones(1, 1)], "1 array has no name, and the model has the inputs a, b"),
    ],
)
def test_wrong_inputs_are_named(inputs, message):
    with pytest.raises(passlens.PasslensError, match=message):
        passlens.compile(OPEN).run(inputs, after="import")


def test_narrow_dtypes_sequences_and_optionals_go_in_and_out():
    model = parse("""g (bfloat16[2] x, seq(float[1]) s, optional(float[1]) o)
        => (bfloat16[2] y, seq(float[1]) t, bool has)
        { y = Neg (x)  t = Identity (s)  has = OptionalHasElement (o) }""")
    outputs = passlens.compile(model).run(
        {"x": np.array([1, 2], ml_dtypes.bfloat16), "s": [ones(1)] * 2, "o": None}
    )
    assert (outputs["y"].dtype, outputs["y"].tolist()) == (ml_dtypes.bfloat16, [-1, -2])
    assert [each.tolist() for each in outputs["t"]] == [[1], [1]] and not outputs["has"]


def test_random_inputs_follow_the_seed_and_are_valid_indices():
    model = parse(
        "g (int64[200] ids) => (float[200] y) <float[5] table = {0, 1, 2, 3, 4}> { y = Gather (table, ids) }"
    )
    first, again, other = (passlens.compile(model, seed=seed).run()["y"].tolist() for seed in (1, 1, 2))
    assert first == again != other
    assert set(first) == {0, 1, 2, 3, 4}


def test_input_shapes_are_read_as_people_type_them():
    assert parse_input_shape("a:1,3; input:0: 2 x 4 ;s:;") == {"a": (1, 3), "input:0": (2, 4), "s": ()}
    for text in ("a", "a:1,x,b", "a:-2", "a:1;a:1", ":1", "a:1.5"):
        with pytest.raises(passlens.PasslensError, match="shape"):
            parse_input_shape(text)


def applied(compilation):
    return {each.rule for step in compilation.steps for each in step.rewrites}


def test_an_option_that_is_given_as_a_generator_is_not_used_up():
    compilation = passlens.compile("conv_bn_relu", disable=(name for name in ["fuse_ops"]))
    assert "fuse_ops" in compilation.recompiled(seed=1).context.options.disable


def test_a_configuration_holds_a_built_in_device_in_any_letter_case():
    compilation = passlens.compile("conv_bn_relu", device="Ascend910B")
    assert (config_of(compilation)["device"], left_out(compilation)) == ("ascend910b", [])


def test_a_pass_that_is_off_takes_its_rules_from_later_passes_too():
    assert "fold_known_value" in applied(passlens.compile("tour"))
    compilation = passlens.compile("tour", disable=["fold_constants", "silu"])
    assert compilation.trace["fold_constants"].status == "disabled"
    assert not {"fold_known_value", "silu"} & applied(compilation)


@pytest.mark.parametrize(
    ("name", "message"), [("fuse_op", "did you mean fuse_ops"), ("validate", "cannot be switched off")]
)
def test_what_cannot_be_switched_off_is_an_error(name, message):
    with pytest.raises(passlens.PasslensError, match=message):
        passlens.compile("tour", disable=[name])


def test_a_device_file_cannot_switch_off_what_is_required(tmp_path):
    (tmp_path / "mine.toml").write_text('base = "toy"\ndisabled_rules = ["schedule"]')
    compilation = passlens.compile("conv_bn_relu", device=tmp_path / "mine.toml")
    assert [each.code for each in compilation.diagnostics] == ["no-effect"]
    assert compilation.simulate().kernels


def with_switches(tmp_path, text, encoding="utf-8"):
    (tmp_path / "switches.cfg").write_text(text, encoding=encoding)
    return passlens.compile(
        "tour", fusion_switch_file=tmp_path / "switches.cfg", input_shape="image:1,3,32,32"
    )


def test_a_name_in_a_switch_file_overrides_all(tmp_path):
    switches = {"GraphFusion": {"ConvBatchnormFusionPass": "on", "ALL": "off"}, "UBFusion": {"ALL": "off"}}
    compilation = with_switches(tmp_path, json.dumps({"Switch": switches}))
    steps = [compilation.trace[name] for name in ("recognize", "fuse_ops", "fuse_kernels")]
    assert {each.rule for step in steps for each in step.rewrites} == {"conv_batchnorm"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_plain_switch_lines_work_and_unknown_names_are_reported(tmp_path, encoding):
    compilation = with_switches(
        tmp_path, "# mine\r\nConvBatchnormFusionPass : OFF\r\n\r\nNoSuchPass:off", encoding
    )
    assert "conv_batchnorm" not in applied(compilation) and "silu" in applied(compilation)
    assert [(each.code, each.actual) for each in compilation.diagnostics] == [("no-effect", "NoSuchPass")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("silu:maybe", "line 1: silu must be"),
        ("\nsilu", "line 2"),
        ('{"Switch"', "not valid JSON"),
        ("[]", "must look like"),
    ],
)
def test_a_bad_switch_file_is_an_error(tmp_path, text, message):
    with pytest.raises(passlens.PasslensError, match=message):
        with_switches(tmp_path, text)


def test_an_empty_switch_file_is_reported(tmp_path):
    assert [each.message for each in with_switches(tmp_path, "").diagnostics] == [
        "switches.cfg holds no switch"
    ]


@pytest.mark.parametrize(("option", "text"), [("keep_dtype", ""), ("modify_mixlist", '{"black-list": {}}')])
def test_a_precision_file_that_names_nothing_is_reported(tmp_path, option, text):
    (tmp_path / "empty").write_text(text)
    [warning] = passlens.compile("conv_bn_relu", **{option: tmp_path / "empty"}).diagnostics
    assert warning.message == f"{option} had no effect"


def test_each_of_atcs_names_stands_for_rules_that_exist():
    from passlens.loading.switches import ATC_NAMES, switchable

    known = switchable(passlens.compile("conv_bn_relu").passes)
    assert [rule for rules in ATC_NAMES.values() for rule in rules if rule not in known] == []
