"""The rules of `normalize`, one by one. The ops' property test compares each version with ONNX Runtime."""

import numpy as np
import pytest

import passlens
from compiler_core.execute.interpreter import Interpreter
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import import_model
from compiler_core.passes.graph.normalize import UPGRADES
from compiler_core.rewrite import replay
from tests.helpers.op_checks import REGISTRY, assert_close, normalized, run, validated
from tests.helpers.support import parse, run_onnxruntime, run_reference

X = "float[2,4,3,2] x"
FOUR = "float[4] c = {1, 2, 3, 4}"
UPGRADED = [
    ("upgrade_dropout", 9, "", "y, mask = Dropout<ratio=0.3>(x)", "Dropout"),
    ("count_split_outputs", 11, "", "y, z = Split<axis=1>(x)", "Split"),
    ("move_attributes_to_inputs", 9, "", "y = Clip<min=0.0>(x)", "Clip"),
    ("move_attributes_to_inputs", 9, "", "y = Slice<starts=[1], ends=[3], axes=[1]>(x)", "Slice"),
    ("move_attributes_to_inputs", 17, "", "y = ReduceMean<axes=[-1], keepdims=0>(x)", "ReduceMean"),
    ("upgrade_softmax", 11, "", "y = Softmax<axis=3>(x)", "Softmax"),
    ("upgrade_softmax", 11, "", "t = GlobalMaxPool(x) y = Softmax(t)", "GlobalMaxPool Softmax"),
    ("upgrade_softmax", 11, "", "y = LogSoftmax(x)", "Flatten LogSoftmax Reshape Shape"),
    ("upgrade_upsample", 7, "", "y = Upsample<scales=[1.0, 1.0, 2.0, 1.5]>(x)", "Resize"),
    ("upgrade_upsample", 10, "float[4] s = {1, 1, 0.7, 0.5}", "y = Resize(x, s)", "Resize"),
    ("upgrade_resize", 11, "float[0] e = {}, int64[4] s = {2, 4, 5, 5}", "y = Resize(x, e, e, s)", "Resize"),
    (
        "rename_scatter",
        9,
        "int64[1,1,1,1] i = {1}, float[1,1,1,1] u = {9}",
        "y = Scatter(x, i, u)",
        "ScatterElements",
    ),
    ("upgrade_batch_norm", 7, FOUR, "y = BatchNormalization<spatial=1>(x, c, c, c, c)", "BatchNormalization"),
    (
        "upgrade_group_norm",
        18,
        "float[2] c = {1, 2}",
        "y = GroupNormalization<num_groups=2>(x, c, c)",
        "Gather Gather GroupNormalization",
    ),
    ("upgrade_attention", 23, "", "y = Attention<q_num_heads=4, kv_num_heads=4>(x, x, x)", "Attention"),
]
FEEDS = {"x": np.random.default_rng(0).normal(size=(2, 4, 3, 2)).astype(np.float32)}


def model_of(opset, constants, body, inputs=X):
    return parse(f"g ({inputs}) => (y) {f'<{constants}>' if constants else ''} {{ {body} }}", opset)


def outdated(graph):
    return [node.op for node in graph.walk() if REGISTRY.is_outdated(node)]


def test_each_rule_has_a_case():
    assert {case[0] for case in UPGRADED} == {rule.name for rule in UPGRADES}


@pytest.mark.parametrize(("rule", "opset", "constants", "body", "ops"), UPGRADED)
def test_a_rule_upgrades_its_node_and_keeps_its_numbers(rule, opset, constants, body, ops):
    model = model_of(opset, constants, body)
    before = validated(import_model(model))
    after, log = normalized(before)
    assert rule in [each.rule for each in log.rewrites]
    assert sorted(node.op for node in after.operators) == ops.split()
    assert outdated(after) == []
    assert replay(before, log.rewrites) == after == validated(after)
    assert_close(run(after, FEEDS), list(run_onnxruntime(model, FEEDS).values()))


@pytest.mark.parametrize(("rule", "opset", "constants", "body", "ops"), UPGRADED)
def test_a_node_whose_rule_is_switched_off_keeps_its_opset_and_still_runs(rule, opset, constants, body, ops):
    model = model_of(opset, constants, body)
    compilation = passlens.compile(model, precision="origin", disable=[rule])
    assert len(outdated(compilation.steps[1].graph)) == 1
    assert_close(compilation.run(FEEDS)["y"], run_onnxruntime(model, FEEDS)["y"])


@pytest.mark.parametrize(
    ("opset", "inputs", "constants", "body", "reason"),
    [
        (10, X, "float[4] s = {1, 1, 0.5, 2}", "y = Resize(x, s)", "both shrinks and enlarges"),
        (10, f"{X}, float[4] s", "", "y = Resize(x, s)", "is not a constant"),
        (
            11,
            X,
            f"float[0] e = {{}}, {FOUR}",
            'y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn">(x, e, c)',
            "dropped the mode",
        ),
        (9, X, FOUR, "y, a, b, d, e = BatchNormalization(x, c, c, c, c)", "is training"),
        (
            7,
            f"{X}, float[4,3,2] c",
            "",
            "y = BatchNormalization<spatial=0>(x, c, c, c, c)",
            "for each position",
        ),
        (
            18,
            "float[2,n,3] x, float[2] c",
            "",
            "y = GroupNormalization<num_groups=2>(x, c, c)",
            "is not known",
        ),
        (23, f"{X}, float[3,1] m", "", "y = Attention(x, x, x, m)", "broadcasts its mask"),
    ],
)
def test_what_the_current_version_cannot_express_keeps_its_opset(opset, inputs, constants, body, reason):
    after, log = normalized(validated(import_model(model_of(opset, constants, body, inputs))))
    [refusal] = log.refusals
    assert reason in refusal.message
    assert len(outdated(after)) == 1


def test_an_op_that_has_lost_its_dtype_keeps_its_opset():
    after, _ = normalized(validated(import_model(model_of(9, "", "t = Erf(x) y = Neg(t)", "int32[2] x"))))
    assert outdated(after) == ["Erf"]


def test_a_signal_gets_the_axis_that_the_standard_asks_for():
    model = model_of(17, "int64 step = {4}, int64 size = {8}", "y = STFT(x, step, , size)", "float[2,24] x")
    after, _ = normalized(validated(import_model(model)))
    assert [node.op for node in after.operators] == ["Unsqueeze", "STFT"]
    feeds = {"x": FEEDS["x"].reshape(2, 24)}
    assert_close(Interpreter(REGISTRY).run(after, [feeds["x"]]), list(run_onnxruntime(model, feeds).values()))


def test_an_invalid_node_keeps_its_opset():
    graph, _ = validate_graph(
        import_model(model_of(11, "", "t = Relu(x) y = Squeeze<axes=[0]>(t)")), REGISTRY
    )
    assert outdated(normalized(graph)[0]) == ["Squeeze"]


def test_the_old_dropout_mask_keeps_its_dtype():
    after, _ = normalized(validated(import_model(model_of(9, "", "t, y = Dropout(x)"))))
    assert outdated(after) == []
    assert_close(run(after, FEEDS), [np.ones_like(FEEDS["x"])])


def test_nested_graphs_are_upgraded_and_sizes_stay_symbolic():
    body = """y = If(go) <then_branch = a () => (p) { p = Softmax(x) },
                          else_branch = b () => (q) { q = Pad<pads=[0, 0, 0, 0, 0, 0]>(x) }>"""
    model = model_of(9, "", body, "float[n,m,2] x, bool go")
    before = validated(import_model(model))
    after, log = normalized(before)
    assert outdated(after) == []
    assert replay(before, log.rewrites) == after
    assert str(after.desc(after.results[0])) == "f32 n×m×2"
    feeds = {"x": FEEDS["x"][0], "go": np.array(True)}
    assert_close(run(after, feeds), list(run_onnxruntime(model, feeds).values()))


def test_a_local_function_is_inlined_and_then_upgraded():
    model = parse("""<ir_version: 10, opset_import: ["" : 11, "local" : 1]>
        g (float[2,4,3,2] x) => (y) { y = local.Lift(x) }
        <domain: "local", opset_import: ["" : 11]>
        Lift (a) => (b) { b = Unsqueeze<axes=[0]>(a) }""")
    after, _ = normalized(validated(import_model(model)))
    assert [(node.op, node.opset, len(node.inputs)) for node in after.operators] == [("Unsqueeze", None, 2)]
    assert_close(run(after, FEEDS), list(run_reference(model, FEEDS).values()))
