"""Options as people give them."""

import gc

import numpy as np
import pytest

import passlens
from compiler_core.passes.graph.prune import Prune

SAMPLE = "conv_bn_relu"


@pytest.mark.parametrize(
    "keywords",
    [
        {"input_shape": (2, 4)},
        {"outputs": [0]},
        {"disable": True},
        {"keep_dtype": ["conv"]},
        {"config": {"format": 1}},
        {"plugin": np},
        {"device": 3},
        {"aipp": "no"},
        {"precision": 16},
    ],
    ids=lambda keywords: next(iter(keywords)),
)
def test_a_value_of_the_wrong_type_names_its_option(keywords):
    with pytest.raises(passlens.PasslensError, match=f"{next(iter(keywords))} takes"):
        passlens.compile(SAMPLE, **keywords)


def test_numpy_scalars_and_arrays_of_either_byte_order_are_taken():
    compilation = passlens.compile(SAMPLE, seed=np.int64(3), aipp=np.False_)
    inputs = passlens.compile(SAMPLE, seed=3).input_values(None)
    swapped = {name: array.astype(">f4") for name, array in inputs.items()}
    np.testing.assert_equal(compilation.run(swapped), compilation.run())


def test_letter_case_does_not_matter_in_options_or_their_file(tmp_path):
    (tmp_path / "c.json").write_text(
        '{"Format": 1, "PRECISION": "FP16", "Layout": "ND", "Keep_Dtype": {"Ops": ["Relu"]}}'
    )
    for keywords in ({"config": tmp_path / "c.json"}, {"precision": "FP16", "layout": "ND"}):
        compilation = passlens.compile(SAMPLE, **keywords)
        assert (compilation.settings.precision, compilation.context.options.layout) == ("fp16", "nd")
    (tmp_path / "c.json").write_text('{"format": 1, "aipp": true, "AIPP": false}')
    with pytest.raises(passlens.PasslensError, match="aipp appears twice"):
        passlens.compile(SAMPLE, config=tmp_path / "c.json")


def test_passes_and_rules_are_switched_off_in_any_letter_case(tmp_path):
    (tmp_path / "c.json").write_text('{"format": 1, "disable": ["Conv_BatchNorm", "DEDUPLICATE"]}')
    compilation = passlens.compile(SAMPLE, config=tmp_path / "c.json")
    assert compilation.settings.disabled == {"conv_batchnorm", "deduplicate"}
    assert "BatchNormalization" in {node.op for node in compilation.trace["fuse_ops"].graph}
    with pytest.raises(passlens.PasslensError, match="validate cannot be switched off"):
        passlens.compile(SAMPLE, disable="Validate")


def test_a_switch_that_is_both_on_and_off_is_told(tmp_path):
    (tmp_path / "switches.cfg").write_text("conv_batchnorm:on\nCONV_BATCHNORM:off\n")
    compilation = passlens.compile(SAMPLE, fusion_switch_file=tmp_path / "switches.cfg")
    assert ["both on and off" in each.message for each in compilation.diagnostics] == [True]
    assert "conv_batchnorm" in compilation.context.options.disable


def test_the_cycle_collector_rests_only_while_a_pass_runs(monkeypatch):
    usual, during = gc.get_threshold(), []
    monkeypatch.setattr(Prune, "run", lambda *_: during.append(gc.get_threshold()[0]))
    gc.set_threshold(900)
    try:
        passlens.compile(SAMPLE)
        assert during[0] > 900 == gc.get_threshold()[0]
    finally:
        gc.set_threshold(*usual)
