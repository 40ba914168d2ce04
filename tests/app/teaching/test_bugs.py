"""Each entry of the gallery reads without a mistake, and its fault is one that the ordinary tools find."""

from functools import cache

import numpy as np
import onnx
import pytest

from compiler_core.support.errors import ArenaError, CancelToken
from compiler_core.triage.precision.tensor_errors import measure
from passlens import PasslensError
from passlens.analysis.keep_dtype import baseline_of
from passlens.analysis.triage import triage
from passlens.teaching.checker import check_lesson
from passlens.teaching.library import Library, built_in_folders, lesson_files
from tests.helpers.paths import ROOT
from tests.helpers.support import json_of, run_onnxruntime, run_reference

GALLERY = built_in_folders()[1]
LIBRARY = Library()


@cache
def compiled(name, variant="main"):
    return LIBRARY.compilations(name).compilation(variant)


def found(compilation):
    return [(each.code, each.step, each.node) for each in compilation.diagnostics]


@pytest.mark.parametrize("path", lesson_files([GALLERY]), ids=lambda path: path.stem)
def test_an_entry_gives_the_symptom_a_hunt_and_a_hint_before_the_cause(path):
    assert check_lesson(path).mistakes == []
    paragraphs = LIBRARY.compilations(path.stem).lesson.paragraphs
    kinds = [each.kind for each in paragraphs]
    assert kinds == sorted(kinds, key=["plain", "hint", "cause"].index) and len(set(kinds)) == 3
    assert paragraphs[kinds.index("hint") - 1].exercise


def test_the_entries_are_listed_and_in_the_manual():
    listed = json_of("list", "bugs")["bugs"]
    manual = (ROOT / "docs" / "how-to/teach.md").read_text(encoding="utf-8")
    assert len(listed) == 10 and [each["name"] for each in listed if f"`{each['name']}`" not in manual] == []


@pytest.mark.parametrize(
    ("name", "variant", "step", "rule", "kind", "node"),
    [
        ("double_scale", "main", "validate", None, "invalid-graph", "quantize2"),
        ("short_inferer", "main", "import", None, "descriptor-mismatch", "accumulate"),
        ("short_inferer", "narrow", "import", None, "descriptor-mismatch", "accumulate"),
        ("changed_default", "both", "2_upgraded", None, "wrong-rewrite", "object_softmax"),
        ("negative_values", "main", "fuse_ops", "share_relu", "wrong-rewrite", "mix"),
        ("negative_values", "pixels", "fuse_ops", "share_relu", "wrong-rewrite", "mix"),
        ("missing_event", "main", "fewer_events", None, "memory-trampled", "gate2"),
        ("mask_overflow", "main", "assign_precision", "lower_region", "overflow", "penalize"),
        ("square_overflow", "main", "assign_precision", "lower_region", "overflow", "square"),
        ("false_layernorm", "main", "recognize", "eager_norm", "wrong-rewrite", "mean"),
    ],
)
def test_triage_names_the_fault(name, variant, step, rule, kind, node):
    culprit = triage(compiled(name, variant)).culprit
    assert (culprit.step, culprit.kind) == (step, kind) and node in culprit.nodes
    assert culprit.rule == rule


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("short_inferer", "fixed"),
        ("negative_values", "without"),
        ("missing_event", "sound"),
        ("missing_event", "one_stream"),
        ("mask_overflow", "mixed"),
        ("square_overflow", "mixed"),
        ("square_overflow", "fused"),
        ("false_layernorm", "built_in"),
    ],
)
def test_triage_finds_nothing_without_the_fault(name, variant):
    assert triage(compiled(name, variant)).verdict == "ok"


@pytest.mark.parametrize(("name", "node"), [("mask_overflow", "penalize"), ("square_overflow", "square")])
def test_the_precision_tab_names_the_first_overflow(name, node):
    found = measure(
        baseline_of(compiled(name)), compiled(name).trace["assign_precision"].graph, CancelToken()
    )
    assert found.overflow.node.name == node


def test_validate_names_both_readers_of_the_double():
    assert found(compiled("double_scale")) == [
        ("input-dtype", "validate", x) for x in ("quantize2", "dequantize2")
    ]


def test_the_short_inferer_is_harmless_when_narrow_and_overwrites_when_wide():
    for variant, corrupted_columns in [
        ("narrow", 0),
        ("main", 384),
    ]:  # 2,048 bytes too many, less 512 of padding
        compilation = compiled("short_inferer", variant)
        x = compilation.input_values()["x"]
        strayed = x - x.mean(0)
        right = np.cumsum(strayed, 0) - strayed + x.mean(0)
        is_wrong = ~np.isclose(compilation.run(arena=True, assertions=False)["y"], right, atol=1e-5)
        assert is_wrong[:, :corrupted_columns].mean() > 0.99 if corrupted_columns else not is_wrong.any()
        assert not is_wrong[:, corrupted_columns:].any()
        with pytest.raises(ArenaError, match="descriptor mismatch") as fault:
            compilation.run(arena=True)
        assert ("corrupt mean" in str(fault.value)) == bool(corrupted_columns)


def test_the_old_model_is_warned_of_and_both_opsets_mean_what_onnxruntime_says():
    assert found(compiled("changed_default", "old")) == [("changed-default", "import", "object_softmax")]
    assert found(compiled("changed_default")) == []
    for variant, total in [("old", 1), ("main", 10)]:
        compilation = compiled("changed_default", variant)
        [theirs, _] = as_list(run_onnxruntime(compilation.export(after="import"), compilation.input_values()))
        assert theirs.sum() == pytest.approx(total)
        assert np.allclose(compilation.run()["objects"], theirs, atol=1e-3)


def as_list(outputs):
    return list(outputs.values() if isinstance(outputs, dict) else outputs)


def test_the_fixed_shape_is_refused_and_triage_says_so():
    steps = {x: compiled("fixed_shape", x).trace["fuse_ops"] for x in ("digits", "main", "fixed")}
    assert [step.nodes for step in steps.values()] == [1, 2, 1]
    assert [(each.rule, each.reason) for each in steps["main"].refusals] == [
        ("merge_dense", "changes-descriptor")
    ]
    [note] = triage(compiled("fixed_shape")).notes
    assert "refused merge_dense" in note and "256×26 to f32 256×10" in note


def test_the_op_without_a_kernel_is_warned_of():
    assert found(compiled("no_kernel")) == [("no-effect", "import", None), ("no-kernel", "place", "center")]
    assert "did you mean course.Center?" in compiled("no_kernel").diagnostics[0].message
    assert found(compiled("no_kernel", "fixed")) == []


def test_an_op_that_nothing_computes_says_so(tmp_path):
    plugin = tmp_path / "declared.py"
    plugin.write_text(
        (GALLERY / "06_no_kernel/fixed.py").read_text("utf-8").replace("def evaluate", "def run")
    )
    with pytest.raises(PasslensError, match=r"course\.Bend is registered, but its class has no `evaluate`"):
        compiled("no_kernel").recompiled(plugin=plugin).run()


def test_without_its_event_the_gate_reads_an_earlier_tensor():
    compilation = compiled("missing_event")
    with pytest.raises(ArenaError, match="missing event: gate2 reads h4"):
        compilation.run(arena=True)
    inner = compilation.recompiled(outputs="g1,h2", plugin=[], precision="origin").run(
        compilation.input_values()
    )
    gates = compilation.run(arena=True, assertions=False)["gates"]
    assert np.allclose(gates, inner["g1"] * inner["h2"], atol=5e-3)


@pytest.mark.parametrize(
    ("name", "variant"),
    [("mask_overflow", "mixed"), ("square_overflow", "fused"), ("false_layernorm", "built_in")],
)
def test_the_sound_variant_gives_the_reference_values(name, variant):
    compilation = compiled(name, variant)
    model = onnx.parser.parse_model(LIBRARY.compilations(name).variant(variant).graph.read_text("utf-8"))
    [right] = as_list(run_reference(model, compilation.input_values()))
    assert np.allclose(compilation.run()["y"], right, atol=2e-3)
    assert not np.allclose(compiled(name).run()["y"], right, atol=0.1)
