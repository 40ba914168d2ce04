import json

import numpy as np
import pytest

import passlens
from compiler_core.ir import DType, Weight
from compiler_core.metadef import Code
from tests.helpers.lowering import lowered, model_of, nodes, refusals
from tests.helpers.paths import KNOWN_FAULTS
from tests.helpers.support import distance, parse, run_onnxruntime

STEP = "assign_precision"
CHAIN = model_of(
    """g (float[16,32] x) => (float[16,32] y) {
        [first] a = MatMul(x, u)
        [soft] b = Softplus(a)
        [exp] c = Exp(b)
        [second] y = MatMul(c, v)
    }""",
    u=(32, 32),
    v=(32, 32),
)


def in_half(compilation):
    return {node.name for node in nodes(compilation, STEP) if not node.note and node.desc().dtype.bits == 16}


def casts(compilation):
    return [node for node in nodes(compilation, STEP, "Cast") if node.note]


def warnings(compilation):
    return [f"{each.message}. {each.hint}" for each in compilation.diagnostics if each.code is Code.NO_EFFECT]


@pytest.mark.parametrize(
    ("precision", "expected", "count"),
    [
        ("origin", set(), 0),
        ("fp16", {"first", "soft", "exp", "second"}, 2),
        ("mixed", {"first", "soft", "second"}, 4),
    ],
)
def test_modes(precision, expected, count):
    compilation = lowered(CHAIN, precision=precision)
    assert (in_half(compilation), len(casts(compilation))) == (expected, count)


def test_bf16_needs_a_device_that_has_it():
    compilation = lowered(CHAIN, precision="bf16", device="ascend910b")
    assert {node.desc().dtype for node in nodes(compilation, STEP, "MatMul")} == {DType.BFLOAT16}
    compilation = lowered(CHAIN, precision="bf16", device="ascend310")
    assert not in_half(compilation)
    assert "the precision bf16 had no effect. No node was lowered: " in warnings(compilation)[0]


def test_each_cast_says_why_and_what_it_costs():
    notes = [node.note for node in casts(lowered(CHAIN))]
    assert notes[0].startswith("first reads float16, but the input x is float32. Cost: ")
    assert "exp stays in float32: Exp is on the black list." in notes[1]
    assert all(note.endswith(" µs.") for note in notes)


def test_grey_nodes_go_where_they_save_casts_and_readers_share_one():
    model = model_of(
        """g (float[16,32] x) => (float[16,32] y) {
            a = MatMul(x, u)
            b = MatMul(x, v)
            [join] y = Sum(a, b, x)
        }""",
        u=(32, 32),
        v=(32, 32),
    )
    compilation = lowered(model)
    assert "join" in in_half(compilation)
    assert len(casts(compilation)) == 2


def test_a_graph_with_no_cube_op_gets_no_cast():
    assert not casts(lowered(model_of("g (float[8] x) => (float[8] y) { a = Relu(x) y = Add(a, x) }")))


@pytest.mark.parametrize("name", ["mask_overflows_fp16", "square_overflows_fp16"])
def test_known_overflows_are_avoided_by_mixed_and_real_under_fp16(name):
    model, inputs = (
        parse((KNOWN_FAULTS / f"{name}.onnxtxt").read_text()),
        dict(np.load(KNOWN_FAULTS / f"{name}.npz")),
    )
    lowered(model, inputs, disable="recognize")
    strict = passlens.compile(model, precision="fp16", disable="recognize").run(inputs)
    assert distance(strict["y"], run_onnxruntime(model, inputs)["y"]) > 0.5


KEEP = np.tril(np.ones((160, 160), np.float32), -1)  # the first row is masked in full
LOWEST = np.finfo(np.float32).min
NORMALISE = "e = Add(m, eps) r = Sqrt(e) z = Div(s, r)"


@pytest.mark.parametrize(
    "middle",
    [
        "i = Sub(one, keep) k = Mul(i, lowest) a = Add(s, k) z = Softmax(a)",
        "i = Sub(one, keep) k = Mul(billion, i) a = Sub(s, k) z = Softmax(a)",
        "c = Cast<to=9>(keep) a = Where(c, s, lowest) z = Softmax(a)",
        "a = Add(baked, s) z = Softmax(a)",
        "k = Gather(baked, rows) a = Add(k, s) z = Softmax(a)",
        "k = Transpose(given) a = Add(s, k) z = Softmax(a)",
        "a = Add(s, given) z = Softmax(a)",
        "a = Add(s, baked) m = ReduceMax(a, last) d = Sub(a, m) "
        "e = Exp(d) t = ReduceSum(e, last) z = Div(e, t)",
        f"q = Mul(s, s) m = ReduceMean(q, last) {NORMALISE}",
        f"q = Pow(s, two) m = ReduceSum(q, last) {NORMALISE}",
        f"m = ReduceSumSquare(s, last) {NORMALISE}",
        "t = Transpose(s) g = MatMul(s, t) z = Div(g, billion)",
        "a = Mul(s, large) b = Relu(a) z = Div(b, large)",
        "a = Div(s, billion) b = MatMul(a, u) z = Mul(b, billion)",
        "a = Mul(s, billion) b = MatMul(a, u) z = Div(b, billion)",
        "n = Mul(s, keep) a = Abs(n) m = ReduceMax(a, last) e = Max(m, eps) z = Div(n, e)",
    ],
)
@pytest.mark.parametrize("disable", [[], ["recognize", "fuse_ops"]])
def test_overflows_between_cube_ops(middle, disable):
    """Each of these goes wrong in plain float16."""
    numbers = {"one": 1, "two": 2, "eps": 1e-12, "large": 1e5, "billion": 1e9, "lowest": LOWEST}
    model = model_of(
        f"""g (float[160,160] x, float[160,160] keep, float[160,160] given, int64[160] rows)
            => (float[160,160] y) {{
            s = MatMul(x, u)
            {middle}
            [after] y = MatMul(z, v)
        }}""",
        u=(160, 160),
        v=(160, 160),
        baked=(1 - KEEP) * LOWEST,
        last=np.array([-1]),
        **{name: np.float32(value) for name, value in numbers.items()},
    )
    x = np.random.default_rng(0).standard_normal((160, 160), np.float32) * (
        2 if "Softmax" in middle or "Exp" in middle else 300
    )
    inputs = {"x": x, "keep": KEEP, "given": (1 - KEEP) * LOWEST, "rows": np.arange(160)}
    compilation = lowered(model, inputs, disable=disable)
    stays_out_of_range = "Div(g" in middle or "(b, " in middle
    assert stays_out_of_range or "after" in in_half(compilation)
    strict = passlens.compile(model, precision="fp16", disable=["recognize", "fuse_ops"]).run(inputs)
    assert distance(strict["y"], run_onnxruntime(model, inputs)["y"]) > 0.05


def test_a_mask_is_followed_into_a_branch():
    model = model_of(
        """g (float[16,16] x, float[16,16] drop, bool c) => (float[16,16] y) {
            k = Mul(drop, lowest)
            y = If(c) <
                then_branch = t () => (float[16,16] r) { s = MatMul(x, u) a = Add(s, k) r = Tanh(a) },
                else_branch = e () => (float[16,16] n) { [inner] n = MatMul(x, u) }>
        }""",
        u=(16, 16),
        lowest=LOWEST,
    )
    compilation = lowered(
        model, {"drop": np.eye(16, dtype=np.float32), "c": np.array(True)}, disable="fuse_ops"
    )
    assert "inner" in in_half(compilation)
    assert nodes(compilation, STEP, "Add")[0].desc().dtype is DType.FLOAT32


@pytest.mark.parametrize("disable", [[], ["fuse_ops"]])
@pytest.mark.parametrize(("scale", "expected"), [(0.1, {"up", "down", "head"}), (15, {"up", "head"})])
def test_a_residual_stream_that_starts_large_stays_in_float32(scale, expected, disable):
    """As in T5, where the projection into the stream overflows."""
    dice = np.random.default_rng(0)
    model = model_of(
        """g (int64[16] ids) => (float[16,64] y) {
            x = Gather(table, ids)
            n = LayerNormalization(x, gain)
            [up] h = MatMul(n, u)
            [down] d = MatMul(h, v)
            s = Add(x, d)
            m = LayerNormalization(s, gain)
            [head] y = MatMul(m, u)
        }""",
        gain=np.ones(64, np.float32),
        **{
            name: dice.standard_normal((rows, 64), np.float32) * size
            for name, rows, size in (("table", 20_000, scale), ("u", 64, 2 * scale), ("v", 64, 2 * scale))
        },
    )
    compilation = lowered(model, disable=disable)
    assert in_half(compilation) & {"up", "down", "head"} == expected


def test_a_gate_that_only_feeds_the_cube_needs_no_cast():
    text = """g (float[16,32] x) => (float[16,32] y) {
        a = MatMul(x, u) b = MatMul(x, v) c = Mul(a, b) y = MatMul(c, u)
    }"""
    assert len(casts(lowered(model_of(text, u=(32, 32), v=(32, 32))))) == 2


@pytest.mark.parametrize("precision", ["fp16", "mixed"])
def test_what_becomes_an_index_or_a_size_is_not_lowered(precision):
    model = model_of(
        """g (float[1] at, float[1,1,2,2] x) => (int64[1] i, float[1,1,2,4098] y) {
            a = Add(at, one)
            i = Cast<to=7>(a)
            s = Add(scales, one)
            y = Resize(x, , s)
        }""",
        one=np.float32(1),
        scales=np.array([0, 0, 0, 2048], np.float32),
    )
    inputs = {"at": np.array([2048], np.float32)}
    compilation = lowered(model, inputs, precision=precision, disable=["fold_constants", "fold_shapes"])
    assert compilation.run(compilation.input_values() | inputs)["i"] == 2049


def test_the_models_own_casts_keep_their_meaning():
    model = model_of(
        """g (float[16,16] x, bool[16,16] keep) => (float[16,16] y, float[16,16] z) {
            [mask] k = Cast<to=1>(keep)
            y = MatMul(k, u)
            h = Cast<to=10>(x)
            z = Cast<to=1>(h)
        }""",
        u=(16, 16),
    )
    compilation = lowered(model, {"x": np.full((16, 16), 1e6, np.float32)})
    assert "mask" in in_half(compilation), "it gives float16 at once, with no second Cast"
    assert len(casts(compilation)) == 1


def test_a_weight_shared_by_both_precisions_is_stored_twice_and_never_cast():
    model = model_of(
        "g (float[16,16] x) => (float[16,16] y, float[16,16] z) { y = MatMul(x, u) z = Pow(u, two) }",
        u=(16, 16),
        two=np.float32(2),
    )
    compilation = lowered(model, disable=["fold_constants", "fold_shapes"])
    assert len(casts(compilation)) == 2
    assert compilation.trace[STEP].graph.find("u/float16").desc().dtype is DType.FLOAT16


def test_large_filters_are_not_read(monkeypatch):
    model = model_of(
        "g (int64[16] ids) => (float[16,256] y) { x = Gather(table, ids) a = MatMul(x, u) y = Softmax(a) }",
        table=(5000, 256),
        u=(256, 256),
    )
    read, load = [], Weight.load
    monkeypatch.setattr(
        Weight, "load", lambda self, **rest: read.append(self.desc.elements) or load(self, **rest)
    )
    assert len(in_half(passlens.compile(model))) == 3
    assert 256 * 256 not in read


def test_a_node_on_the_host_keeps_its_dtype():
    model = model_of("g (float[4,4] x) => (float y) { a = MatMul(x, x) [det] y = Det(a) }")
    compilation = lowered(model, precision="fp16")
    assert "det" not in in_half(compilation)
    assert "fallback op" in refusals(compilation, STEP)[0][2]


@pytest.mark.parametrize(
    ("text", "expected"),
    [("second", {"first", "soft"}), ("OpType::MatMul", set()), ("OpType::MatMulV2", set())],
)
def test_keep_dtype(tmp_path, text, expected):
    (tmp_path / "keep").write_text(text)
    compilation = lowered(CHAIN, keep_dtype=tmp_path / "keep")
    assert (in_half(compilation), warnings(compilation)) == (expected, [])


def test_keep_dtype_finds_a_node_that_was_fused_away(tmp_path):
    model = model_of(
        "g (float[16,16] x) => (float[16,16] y) { a = MatMul(x, u) [relu] y = Relu(a) }", u=(16, 16)
    )
    (tmp_path / "keep").write_text("relu")
    compilation = lowered(model, keep_dtype=tmp_path / "keep", precision="fp16")
    assert [node.op for node in nodes(compilation, STEP)] == ["FusedMatMul"]


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"black-list": {"to-remove": ["Exp"]}}, {"first", "soft", "exp", "second"}),
        ({"white-list": {"to-add": ["Exp"]}}, {"first", "soft", "exp", "second"}),
        ({"black-list": {"to-add": ["Softplus"]}}, {"first", "second"}),
        ({"white-list": {"to-remove": ["MatMul"]}}, set()),
    ],
)
def test_modify_mixlist(tmp_path, lists, expected):
    (tmp_path / "lists").write_text(json.dumps(lists))
    compilation = lowered(CHAIN, modify_mixlist=tmp_path / "lists")
    assert (in_half(compilation), warnings(compilation)) == (expected, [])


@pytest.mark.parametrize(
    ("option", "text", "more", "expected"),
    [
        ("keep_dtype", "secnod", {}, "did you mean second?"),
        ("keep_dtype", "OpType::Conv", {}, "Nothing in the graph is called Conv"),
        ("keep_dtype", "exp", {}, "exp computes in its own dtype either way"),
        ("keep_dtype", "first", {"precision": "origin"}, "origin lowers nothing"),
        ("keep_dtype", "first", {"disable": STEP}, "assign_precision is switched off"),
        ("modify_mixlist", '{"white-list": {"to-add": ["MatMul"]}}', {}, "in half precision either way"),
        (
            "modify_mixlist",
            '{"black-list": {"to-add": ["Exp"]}}',
            {"precision": "fp16"},
            "only under the precisions auto and mixed",
        ),
    ],
)
def test_an_override_with_no_effect_is_a_warning(tmp_path, option, text, more, expected):
    (tmp_path / "file").write_text(text)
    [warning] = warnings(passlens.compile(CHAIN, **{option: tmp_path / "file"}, **more))
    assert warning.startswith(option)
    assert expected in warning
