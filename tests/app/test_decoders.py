"""Decoders with a KV cache: their sizes, their numbers, their cache on the device, and their speed."""

import json
from functools import cache

import numpy as np
import onnx
import pytest

import passlens
from app.panels.timeline import tokens as tokens_view
from benchmarks.workloads.decoders import FORMS, make_decoder
from compiler_core.program import TaskKind
from compiler_core.support.errors import PasslensError
from tests.helpers.page import page_of
from tests.helpers.support import distance, run_onnxruntime

KINDS = [("grouped", "int4"), ("grouped", "float16"), ("separate", "float32"), ("plain", "float32")]
PHASES = [{"prefill": 7}, {"decode": 9}]
PAST = "past_key_values.0.key"
decoder = cache(make_decoder)


def shapes(compilation):
    return {name: value.shape for name, value in compilation.input_values().items()}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("options", "batch", "tokens", "cached"),
    [
        ({}, 1, 128, 0),
        ({"prefill": 5}, 1, 5, 0),
        ({"decode": 9}, 1, 1, 9),
        ({"decode": 0}, 1, 1, 0),
        ({"decode": 9, "dim": {"batch_size": 3}}, 3, 1, 9),
        ({"dim": "past_sequence_length=6"}, 1, 1, 6),
        ({"dim": ["past_sequence_length=6", "sequence_length=2"]}, 1, 2, 6),
        ({"input_shape": "input_ids:2,5"}, 2, 5, 0),
        ({"input_shape": f"input_ids:-1,-1;attention_mask:-1,-1;{PAST}:-1,2,-1,16"}, 1, 128, 0),
        ({"input_shape": f"input_ids:2,1~16;attention_mask:2,1~64;{PAST}:2,2,0~63,16"}, 2, 16, 0),
        ({"input_shape": f"input_ids:1,1~16;attention_mask:1,-1;{PAST}:1,2,-1,16", "decode": 9}, 1, 1, 9),
        ({"input_shape": "input_ids:2,1;attention_mask:2,12"}, 2, 1, 11),
    ],
)
def test_the_sizes_and_random_inputs_agree(form, options, batch, tokens, cached):
    values = passlens.compile(decoder(form=form), **options).input_values()
    assert (values["input_ids"].shape, values[PAST].shape) == ((batch, tokens), (batch, 2, cached, 16))
    np.testing.assert_array_equal(values["attention_mask"], np.ones((batch, cached + tokens)), strict=False)
    assert values["attention_mask"].shape == (batch, cached + tokens)
    if form != "grouped":
        assert values["position_ids"].tolist() == [list(range(cached, cached + tokens))] * batch


@pytest.mark.parametrize("form", FORMS)
def test_sizes_without_names_agree_too(form):
    model = onnx.ModelProto.FromString(decoder(form=form).SerializeToString())
    for port in (*model.graph.input, *model.graph.output):
        for size in port.type.tensor_type.shape.dim:
            size.ClearField("dim_param")
    found = shapes(passlens.compile(model, decode=4))
    assert (found["input_ids"], found["attention_mask"], found[PAST]) == ((1, 1), (1, 5), (1, 2, 4, 16))


@pytest.mark.parametrize("form", FORMS)
def test_the_default_stays_within_the_models_positions(form):
    compilation = passlens.compile(decoder(form=form, positions=20))
    assert shapes(compilation)["input_ids"] == (1, 19)
    with pytest.raises(PasslensError, match="needs 21 positions, and the model has 20"):
        compilation.recompiled(decode=20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"prefill": 3, "decode": 3}, "give one of them"),
        ({"prefill": 0}, "--prefill takes a whole number of at least 1"),
        ({"decode": "many"}, "--decode takes a whole number"),
        ({"dim": "batch_sise=2"}, "no size named 'batch_sise'.*batch_size"),
        ({"dim": "batch_size"}, "write it as batch=2"),
        ({"dim": "batch_size=-1"}, "write it as batch=2"),
        ({"dim": "batch_size=1,batch_size=2"}, "given twice"),
        ({"prefill": 3, "dim": "sequence_length=4"}, "--prefill makes sequence_length 3, but"),
        ({"dim": "sequence_length=0"}, "needs at least one new token"),
        ({"dim": "batch_size=3", "input_shape": "input_ids:2,5"}, "--dim makes batch_size 3, but"),
    ],
)
def test_sizes_that_cannot_hold_are_refused(options, message):
    with pytest.raises(PasslensError, match=message):
        passlens.compile(decoder(), **options)


@pytest.mark.parametrize("form", FORMS)
def test_lengths_that_the_graph_contradicts_are_not_simulated(form):
    given = f"input_ids:1,1;attention_mask:1,40;{PAST}:1,2,9,16"
    with pytest.raises(PasslensError, match="40"):
        passlens.compile(decoder(form=form), input_shape=given).simulate()


@pytest.mark.parametrize(
    ("tokens", "cached", "masked", "message"),
    [(1, 9, 5, "needs a mask of 10 tokens, and it has 5"), (300, 0, 300, "needs 300 positions")],
)
def test_sizes_that_only_a_run_would_trip_over_are_refused(tokens, cached, masked, message):
    given = f"input_ids:1,{tokens};attention_mask:1,{masked};{PAST}:1,2,{cached},16"
    with pytest.raises(PasslensError, match=message):
        passlens.compile(decoder(form="plain"), input_shape=given)


def test_dim_serves_any_model_and_the_phases_only_a_decoder():
    [name] = {repr(shape[0]) for shape, _ in passlens.compile("tour").open_sizes.values()}
    assert {shape[0] for shape in shapes(passlens.compile("tour", dim={name: 5})).values()} == {5}
    with pytest.raises(PasslensError, match="for a decoder with a KV cache"):
        passlens.compile("tour", decode=3)


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(("form", "weights"), KINDS)
def test_the_arena_gives_what_onnx_runtime_does(form, weights, phase):
    model = decoder(form=form, weights=weights)
    compilation = passlens.compile(model, **phase)
    expected = run_onnxruntime(model, compilation.input_values())
    exact = 5e-3 if weights == "float16" else 1e-5
    for outputs, tolerance in [(compilation.run(after="import"), exact), (compilation.run(arena=True), 1e-2)]:
        assert max(distance(outputs[name], expected[name]) for name in expected) < tolerance


@pytest.mark.parametrize(("form", "weights"), KINDS)
def test_an_export_runs_in_onnx_runtime(form, weights):
    model = decoder(form=form, weights=weights)
    compilation = passlens.compile(model, decode=4)
    before, after = (run_onnxruntime(x, compilation.input_values()) for x in (model, compilation.export()))
    assert distance(after["logits"], before["logits"]) < 5e-3


@pytest.mark.parametrize("phase", PHASES)
@pytest.mark.parametrize(("form", "weights"), KINDS)
def test_the_cache_stays_on_the_device_and_outside_the_arena(form, weights, phase):
    compilation = passlens.compile(decoder(form=form, weights=weights), precision="fp16", **phase)
    profile = compilation.simulate()
    copies = [run.name for run in profile.runs if run.kind in (TaskKind.TO_DEVICE, TaskKind.TO_HOST)]
    assert not [name for name in copies if "past" in name or "present" in name]
    total = phase.get("prefill") or phase["decode"] + 1
    assert profile.memory.cache_bytes == 2 * 2 * (2 * total * 16) * 2  # layers, K and V, elements, float16
    assert not [each.name for each in profile.memory.buffers if each.name.startswith(("past", "present"))]


@pytest.mark.parametrize(("form", "weights"), KINDS)
def test_a_token_writes_only_its_own_keys(form, weights):
    def written(cached):
        runs = passlens.compile(decoder(form=form, weights=weights), decode=cached).simulate().kernels
        return [x.work.written for x in runs if x.kernel in ("append_to_cache", "group_query_attention")]

    assert written(8) == written(200) != []


def test_switched_off_the_cache_travels_with_every_token():
    kept, sent = (
        passlens.compile(decoder(), decode=200, disable=off) for off in ([], ["update_cache_in_place"])
    )
    assert sent.simulate().transfer_us > 2 * kept.simulate().transfer_us
    assert sent.simulate().memory.cache_bytes == 0
    np.testing.assert_array_equal(sent.run(arena=True)["logits"], kept.run(arena=True)["logits"])


@pytest.mark.parametrize("device", ["ascend310p3", "ascend910b"])
@pytest.mark.parametrize(("form", "weights"), KINDS)
def test_decoding_is_no_faster_than_its_bytes_allow(form, weights, device):
    sizes = {"layers": 1, "heads": 8, "kv_heads": 8, "head_size": 64, "inner": 2048, "positions": 9000}
    compilation = passlens.compile(
        decoder(form=form, weights=weights, **sizes), device=device, precision="fp16"
    )
    found, rate = compilation.generation(), compilation.target.device.memory.dram_gb_per_s * 1e9
    parameters = 512 * (4 * 512 + 3 * 2048 + 96)
    assert [each.phase.cached for each in found.decode] == [128, 512, 2048, 8192]
    for each in found.decode:
        nbytes = parameters * (0.5 if weights == "int4" else 2) + 2 * 512 * each.phase.total * 2
        assert each.tokens_per_s < each.most_tokens_per_s <= rate / nbytes
    assert found.decode[-1].tokens_per_s < found.decode[0].tokens_per_s < found.prefill.tokens_per_s


@pytest.mark.parametrize(("form", "weights"), KINDS)
def test_triage_tries_both_phases(form, weights):
    report = passlens.compile(decoder(form=form, weights=weights)).triage()
    assert report.verdict == "ok"
    assert "a prefill of 128 tokens, and on decoding one token after 128" in report.notes[0]


def test_a_fault_that_only_a_cache_shows_is_found(tmp_path):
    """The keys go in front of the cached ones, which makes no difference while there are none."""
    model = decoder(form="plain")
    wrong = onnx.ModelProto.FromString(model.SerializeToString())
    concat = next(node for node in wrong.graph.node if PAST in node.input)
    concat.input[:] = concat.input[::-1]
    paths = [tmp_path / "before.onnx", tmp_path / "after.onnx"]
    list(map(onnx.save, (model, wrong), paths))
    assert passlens.compile(paths, prefill=8).triage().verdict == "ok"
    report = passlens.compile(paths).triage()
    assert report.verdict == "diverged" and concat.name in report.culprit.nodes
    assert "--decode 128" in report.notes[0]
    json.dumps(report.to_json())


def test_a_mode_that_is_not_native_is_left_to_the_host():
    model = onnx.ModelProto.FromString(decoder().SerializeToString())
    attention = next(node for node in model.graph.node if node.op_type == "GroupQueryAttention")
    attention.attribute.append(onnx.helper.make_attribute("causal", 0))
    compilation = passlens.compile(model, prefill=6, precision="origin")
    assert compilation.steps[-1].graph.find(attention.name).placement.unit == "host"
    expected = run_onnxruntime(model, compilation.input_values())["logits"]
    assert distance(compilation.run()["logits"], expected) < 1e-5


def test_the_link_to_another_phase_keeps_the_batch():
    page = page_of(passlens.compile(decoder(), dim="batch_size=3,sequence_length=5"))
    tokens_view.job_of(page).future.result()
    _, side = tokens_view.draw(page)
    assert '"dim": "batch_size=3"' in str(side)
