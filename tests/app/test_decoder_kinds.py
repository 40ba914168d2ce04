"""Decoders as other exporters write them, and models that only have the same names for their inputs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import passlens
from benchmarks.workloads.decoders import make_decoder
from compiler_core.support.errors import PasslensError
from tests.helpers.support import distance, run_onnxruntime

PAST = "past_key_values.0.key"


def model_of(text, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> {text}')
    random = np.random.default_rng(0)
    model.graph.initializer.extend(
        numpy_helper.from_array(random.standard_normal(shape, np.float32) / 2, name)
        for name, shape in weights.items()
    )
    return model


def attentions(model):
    return [node for node in model.graph.node if node.op_type == "GroupQueryAttention"]


def declare(ports, name, dtype, shape):
    ports.append(helper.make_tensor_value_info(name, dtype, shape))


def sliding(window=8):
    """As the GenAI builder writes Gemma: the first layer's cache holds only a window."""
    model = make_decoder()
    attributes = {"sliding_window_cache": 1, "local_window_size": window}
    attentions(model)[0].attribute.extend(helper.make_attribute(*each) for each in attributes.items())
    for port in (x for x in (*model.graph.input, *model.graph.output) if ".0." in x.name):
        port.type.tensor_type.shape.dim[2].dim_param = "sliding_length"
    return model


def with_lengths(room=None):
    """As for an NPU: the lengths are inputs, and the cache may be static."""
    model = make_decoder()
    for node in attentions(model):
        node.input[5:7] = ["last", "total"]
    first = next(i for i, node in enumerate(model.graph.node) if "input_ids" in node.input)
    del model.graph.node[:first], model.graph.input[1]
    declare(model.graph.input, "last", TensorProto.INT32, ["batch_size"])
    declare(model.graph.input, "total", TensorProto.INT32, [])
    for port in (x for x in (*model.graph.input, *model.graph.output) if room and "." in x.name):
        port.type.tensor_type.shape.dim[2].dim_value = room
    return model


def hybrid():
    """Beside its KV cache it has the state of a convolution, which does not grow."""
    model = make_decoder()
    declare(model.graph.input, "past.2.conv", TensorProto.FLOAT, ["batch_size", 64, 3])
    declare(model.graph.output, "present.2.conv", TensorProto.FLOAT, ["batch_size", 64, 3])
    model.graph.node.append(helper.make_node("Relu", ["past.2.conv"], ["present.2.conv"]))
    return model


ATTEND = "t = Transpose<perm = [0, 2, 1]>({0}) s = MatMul(x, t) p = Softmax(s) {1} = MatMul(p, {0})"


def unnamed():
    """No name tells the cache, and the table of positions begins with two rows for padding."""
    return model_of(
        f"""g (int64[b, n] ids, int64[b, n] position_ids, float[b, m, 16] k)
        => (float[b, n, 16] y, float[b, l, 16] all) <int64 two = {{2}}> {{
            e = Gather(words, ids) at = Add(position_ids, two) q = Gather(places, at) x = Add(e, q)
            all = Concat<axis = 1>(k, x) {ATTEND.format("all", "y")} }}""",
        words=(20, 16),
        places=(42, 16),
    )


def static():
    return model_of(
        f"""g (int64[1, n] ids, int64[n] cache_position, float[1, 40, 16] cache)
        => (float[1, n, 16] y, float[1, 40, 16] all) <int64[2] axes = {{0, 2}}> {{
            x = Gather(words, ids) column = Unsqueeze(cache_position, axes)
            shape = Shape(x) at = Expand(column, shape)
            all = ScatterElements<axis = 1>(cache, at, x) {ATTEND.format("all", "y")} }}""",
        words=(20, 16),
    )


def merged(join="past, x"):
    """As Optimum writes the decoder of T5 or Whisper: one graph for the first run, and one for the others."""
    return model_of(
        f"""g (int64[b, n] ids, float[b, e, 16] encoder_states, float[b, m, 16] past,
               float[b, e, 16] past_encoder, bool[1] use_cache_branch)
        => (float[b, n, 16] y, float[b, l, 16] present, float[?, ?, 16] present_encoder) {{
            x = Gather(words, ids)
            y, present, present_encoder = If(use_cache_branch) <
                then_branch = later () => (float[b, n, 16] y1, float[b, l, 16] all, float[0, 1, 16] none) {{
                    [append] all = Concat<axis = 1>({join}) {ATTEND.format("all", "own")}
                    u = Transpose<perm = [0, 2, 1]>(past_encoder) c = MatMul(own, u)
                    y1 = MatMul(c, past_encoder) none = Constant<value = float[0, 1, 16] {{}}>() }},
                else_branch = first () => (float[b, n, 16] y0, float[b, n, 16] new, float[b, e, 16] keys) {{
                    new = Neg(x) keys = MatMul(encoder_states, w) {ATTEND.format("keys", "y0")} }}> }}""",
        words=(20, 16),
        w=(16, 16),
    )


KINDS = [sliding, with_lengths, lambda: with_lengths(40), hybrid, unnamed, static, merged]
NAMES = ["sliding", "lengths", "static lengths", "hybrid", "unnamed", "static", "merged"]
each_kind = pytest.mark.parametrize("make", KINDS, ids=NAMES)


@each_kind
@pytest.mark.parametrize(("option", "phase"), [({"prefill": 11}, (11, 0)), ({"decode": 19}, (1, 19))])
def test_it_runs_on_the_device_and_as_in_onnx_runtime(make, option, phase):
    model = make()
    compilation = passlens.compile(model, **option)
    values = compilation.input_values()
    expected = run_onnxruntime(model, values)
    for outputs, tolerance in [(compilation.run(after="import"), 1e-5), (compilation.run(arena=True), 1e-2)]:
        assert max(distance(outputs[name], expected[name]) for name in expected) < tolerance
    on_host = {x.op for x in compilation.steps[-1].graph.operators if x.placement.unit == "host"}
    assert on_host <= {"ReduceSum"}
    assert passlens.compile(model, inputs=values).inputs.sizes.phase == phase


@each_kind
def test_triage_passes_both_phases(make):
    report = passlens.compile(make()).triage()
    assert report.verdict == "ok" and "and on decoding one token" in report.notes[0]


@pytest.mark.parametrize(
    ("make", "elements"),
    [
        (sliding, 2 * 32 * (8 + 20)),
        (lambda: with_lengths(40), 4 * 32 * 40),
        (unnamed, 16 * 20),
        (static, 16 * 40),
        (merged, 16 * (20 + 128)),  # the encoder's keys stay too
    ],
)
def test_the_cache_is_kept_in_half_precision(make, elements):
    assert passlens.compile(make(), decode=19).simulate().memory.cache_bytes == 2 * elements


@pytest.mark.parametrize("make", [unnamed, static, lambda: with_lengths(40)])
def test_no_length_beyond_the_models_is_simulated(make):
    assert [x.phase.cached for x in passlens.compile(make()).generation().decode] == [39]
    with pytest.raises(PasslensError, match="needs 41 positions, and the model has 40"):
        passlens.compile(make(), decode=40)


def test_a_static_caches_inputs_tell_the_phase():
    values = passlens.compile(static(), decode=7).input_values()
    assert values["cache_position"].tolist() == [7]
    with pytest.raises(PasslensError, match="those of decoding one token after 7, and not of"):
        passlens.compile(static(), inputs=values, decode=8)


@pytest.mark.parametrize(
    ("make", "changed"),
    [
        (merged, {"use_cache_branch": np.array([False])}),
        (with_lengths, {"last": np.array([4], np.int32), "total": np.array(5, np.int32)}),
    ],
)
def test_other_values_of_the_same_sizes_are_compiled_for_anew(make, changed):
    compilation = passlens.compile(make(), decode=9)
    values = compilation.input_values() | changed
    outputs, expected = compilation.run(values, arena=True), run_onnxruntime(make(), values)
    assert max(distance(outputs[name], expected[name]) for name in expected) < 1e-2
    assert compilation.triage(values).verdict == "ok"


def test_a_merged_decoders_export_keeps_both_branches():
    values = passlens.compile(merged(), prefill=3).input_values()
    exported = passlens.compile(merged(), decode=9).export()
    assert distance(*(run_onnxruntime(x, values)["y"] for x in (exported, merged()))) < 1e-5


@pytest.mark.parametrize("room", [8, 11])
def test_a_sliding_cache_gives_what_a_whole_one_does(room):
    """Token after token, each on the cache that the last has left."""
    whole = make_decoder()
    attentions(whole)[0].attribute.append(helper.make_attribute("local_window_size", 8))
    compilation = passlens.compile(sliding(), prefill=5, dim={"sliding_length": room})
    values, ids = compilation.input_values(), np.arange(22)[None]
    expected = run_onnxruntime(whole, passlens.compile(whole, prefill=22).input_values() | {"input_ids": ids})
    for start, end in [(0, 5), *((n, n + 1) for n in range(5, 19)), (19, 22)]:
        values |= {"input_ids": ids[:, start:end], "attention_mask": np.ones((1, end), np.int64)}
        outputs = compilation.run(values, after="import")
        assert distance(outputs["logits"], expected["logits"][:, start:end]) < 1e-5
        values |= {x.replace("present", "past_key_values"): outputs[x] for x in outputs if x != "logits"}


def test_rows_of_a_sliding_cache_that_hold_no_token_are_not_compared():
    assert passlens.compile(sliding(window=200), with_="onnxruntime").triage().verdict == "ok"


def test_norms_inside_the_attention_give_what_separate_ones_do():
    """ONNX Runtime has this mode only on a GPU, so the oracle normalises the heads before the op."""
    random = np.random.default_rng(0)
    values = {name: random.standard_normal((1, 3, 32), np.float32) for name in "qkv"}
    values |= {f"g{name}": random.standard_normal(16, np.float32) for name in "qk"}
    head = """<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>
        g (float[1, 3, 32] q, float[1, 3, 32] k, float[1, 3, 32] v, float[16] gq, float[16] gk)
        => (float[1, 3, 32] y) <int32[1] last = {2}, int32 total = {3},
        int64[4] split = {1, 3, 2, 16}, int64[3] joined = {1, 3, 32}>"""
    op = "y, a, b = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 2"
    norm = """{0}1 = Reshape({0}, split) {0}2 = RMSNormalization<epsilon = 0.5>({0}1, g{0})
        {0}3 = Reshape({0}2, joined)"""
    absent = ', ""' * 7
    fused = f'{op}, qk_norm_epsilon = 0.5>(q, k, v, "", "", last, total{absent}, gq, gk)'
    apart = f'{norm.format("q")} {norm.format("k")} {op}>(q3, k3, v, "", "", last, total)'
    fused, apart = (onnx.parser.parse_model(f"{head} {{ {body} }}") for body in (fused, apart))
    found = passlens.compile(fused, precision="origin").run(values)["y"]
    assert distance(found, run_onnxruntime(apart, values)["y"]) < 1e-5


def test_an_attention_on_the_host_still_tells_its_head_size():
    model = make_decoder()
    for node in attentions(model):
        node.attribute.append(helper.make_attribute("causal", 0))
    assert passlens.compile(model, decode=3).input_values()[PAST].shape == (1, 2, 3, 16)


def negated_keys():
    model = sliding()
    node = attentions(model)[0]
    node.input[3] = "negated"
    model.graph.node.insert(0, helper.make_node("Neg", [PAST], ["negated"]))
    return model


@pytest.mark.parametrize(
    ("right", "wrong", "node"),
    [(merged, lambda: merged("x, past"), "append"), (sliding, negated_keys, attentions(sliding())[0].name)],
)
def test_a_fault_that_only_a_cache_shows_is_found(tmp_path, right, wrong, node):
    paths = [tmp_path / "before.onnx", tmp_path / "after.onnx"]
    list(map(onnx.save, (right(), wrong()), paths))
    report = passlens.compile(paths).triage()
    assert (report.verdict, report.culprit.kind) == ("diverged", "wrong-rewrite")
    assert node in report.culprit.nodes and "--decode 128" in report.notes[0]


LOOKALIKES = {
    "a forecaster": (
        """g (float[b, t, 3] past_values, float[b, h, 3] future) => (float[b, h, 3] y) <int64[1] time = {1}> {
            mean = ReduceMean(past_values, time) y = Add(future, mean) }""",
        {"past_values": (1, 128, 3), "future": (1, 128, 3)},
    ),
    "two frames": (
        "g (float[b, 3, h, w] now, float[b, 3, h, w] past) => (float[b, 3, h, w] y) { y = Sub(now, past) }",
        {"now": (1, 3, 224, 224), "past": (1, 3, 224, 224)},
    ),
    "a recurrent state": (
        "g (float[n, t, 8] x, float[1, n, 8] cache) => (float[n, t, 8] y) { y = Add(x, cache) }",
        {"x": (1, 128, 8), "cache": (1, 1, 8)},
    ),
    "streaming speech": (
        f"""g (float[1, t, 16] chunk, float[1, m, 16] att_cache)
        => (float[1, ?, 16] y, float[1, ?, 16] all) {{
            f = Transpose<perm = [0, 2, 1]>(chunk) c = Conv<strides = [4]>(f, w)
            x = Transpose<perm = [0, 2, 1]>(c) all = Concat<axis = 1>(att_cache, x)
            {ATTEND.format("all", "y")} }}""",
        {"chunk": (1, 128, 16), "att_cache": (1, 128, 16)},
    ),
}


@pytest.mark.parametrize(("text", "shapes"), LOOKALIKES.values(), ids=LOOKALIKES)
def test_a_name_does_not_make_a_decoder(text, shapes):
    compilation = passlens.compile(model_of(text, w=(16, 16, 7)))
    assert {name: value.shape for name, value in compilation.input_values().items()} == shapes
    with pytest.raises(PasslensError, match="for a decoder with a KV cache"):
        compilation.recompiled(decode=3)
