"""A real chip's profile, fusion counts and memory plan, on the command line and in the panels."""

import json

import numpy as np
import onnx
import pytest

import passlens
from compiler_core.adapters.ge.fusion_result import parse_fusion_result
from device_sim.profiles.measured_kernels import parse_op_summary
from passlens import PasslensError
from passlens.panels.canvas.colouring import by_measured_time
from passlens.panels.measurements import matched_profile_of
from passlens.panels.memory import tab as memory
from passlens.panels.shell import fusion_counts
from passlens.panels.timeline import tab as timeline
from tests.helpers.chip import Chip, small_model
from tests.helpers.chip_files import om_bytes
from tests.helpers.page import page_of, text_of
from tests.helpers.support import json_of, parse

MODEL, INPUTS = small_model()


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, chip = tmp_path_factory.mktemp("chip"), Chip().run(MODEL, INPUTS)
    onnx.save(MODEL, folder / "model.onnx")
    (folder / "PROF_1" / "mindstudio_profiler_output").mkdir(parents=True)
    (folder / "PROF_1" / "mindstudio_profiler_output" / "op_summary_1.csv").write_text(chip.profile(runs=2))
    chip.om(folder / "model.om")
    return lambda *names: [str(folder / name) for name in names]


@pytest.mark.parametrize("models", [["model.onnx"], ["model.om"], ["model.onnx", "model.om"]])
def test_fused_kernels_find_their_nodes_and_conversions_their_cause(files, models):
    kernels = json_of("compile", *files(*models, "PROF_1"))["profile"]["kernels"]
    by_name = {each["name"]: each for each in kernels}
    assert by_name["/a.0/Conv/a.0/Relu"]["origins"] == ["/a.0/Conv", "/a.0/Norm", "/a.0/Relu"]
    assert [name for name, each in by_name.items() if bool(each["origins"]) == bool(each["why"])] == []
    reasons = [each["why"] for each in by_name.values() if each["why"]]
    assert "reads NC1HWC0, but the" in reasons[1]
    assert "/a.0/Conv" in reasons[0] and "float16, but the" in reasons[0] and "input" in reasons[0]
    assert "/pool reads NCHW, but " in reasons[2] and "/b/Add gives NC1HWC0" in reasons[2]
    assert "/fc reads FRACTAL_NZ, but /pool gives" in reasons[3]
    assert "output" in reasons[-1] and "/soft gives float16" in reasons[-1]


def test_a_conversion_names_the_concat_that_runs_no_kernel(tmp_path):
    model = parse("""g (float[4,8] x) => (float[4,16] y) {
        [tanh] a = Tanh(x)  [sin] b = Sin(x)  [join] y = Concat <axis = 1> (a, b) }""")
    chip = Chip(in_place=("join",)).run(model, {"x": np.ones((4, 8), np.float32)})
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "op_summary.csv").write_text(chip.profile())
    found = json_of("compile", str(tmp_path / "model.onnx"), str(tmp_path / "op_summary.csv"))
    why = found["profile"]["kernels"][-1]["why"]
    assert why.startswith("The model's output must be float32, but join gives float16.")


def test_a_node_of_any_step_has_the_mean_time_of_its_kernel(files):
    page = page_of(passlens.compile(files("model.onnx", "model.om", "PROF_1")))
    matched, (first, last) = matched_profile_of(page), page.compilation.steps
    assert [matched.time_of(first.graph.find(x)) for x in ("/a.0/Norm", "/b/Add", "/flat")] == [3, 4, 0]
    assert [matched.time_of(node) for node in last.graph.operators] == list(range(1, last.nodes + 1))
    colours = [
        by_measured_time(page)(first.graph.find(x), page.compilation.registry) for x in ("/soft", "/flat")
    ]
    assert [words for words, _ in colours] == ["≥ 10 µs", "no measured kernel"]


@pytest.mark.parametrize("models", [[], ["model.om"], ["model.onnx"]])
@pytest.mark.parametrize("view", ["Lanes", "Measured"])
def test_a_profile_fills_the_timeline(files, models, view):
    compilation = passlens.compile(files(*models, "PROF_1"))
    text = text_of(timeline.draw(page_of(compilation, choices={"timeline": view})))
    assert timeline.TAB.can_fill(compilation) and "132.0 µs measured" in text and "6 conversions" in text


def test_columns_and_task_types_of_real_profiles():
    kernels = parse_op_summary(
        "Op Name,OP Type,Task Type,Task Duration(us),Block Num,Stream ID,mac_exe_time(us),vec_exe_time(us)\n"
        "a,Conv2D,AI_CORE,9,8,1,4,2\nb,Resize,AI_CORE,9,1,1,0,3\nc,hcom_allReduce_,HCCL,9,0,N/A,N/A,N/A\n"
        "d,,COMMUNICATION,9,0,N/A,,\ne,DSARandom,DSA_SQE,9,0,1,,\nf,X,N/A,9,0,1,,\n",
        "file",
    )
    assert [each.unit for each in kernels] == ["cube", "vector", "link", "link", "other", "other"]
    assert (kernels[0].cores, kernels[0].pipes_us) == (8, {"CUBE": 4, "VECTOR": 2})


def counts(id, matched, applied):
    passes = {"MulAddFusionPass": {"effect_times": str(applied), "match_times": str(matched)}}
    return json.dumps({"session_and_graph_id": f"0_{id}", "graph_fusion": passes, "ub_fusion": None})


@pytest.mark.parametrize("form", ["[{}, {}]", "{}{}", "null\n{}\n{}\n"])
def test_fusion_counts_stand_below_the_steps(files, tmp_path, form):
    (path := tmp_path / "fusion_result.json").write_text(form.format(counts(1, 12, 0), counts(11, 3, 2)))
    page = page_of(passlens.compile([*files("model.om"), path]))
    assert "MulAddFusionPass 2/15" in text_of(fusion_counts.draw(page))
    path.write_text(counts(1, "many", 0))
    with pytest.raises(PasslensError, match="of MulAddFusionPass must be whole numbers"):
        passlens.compile([*files("model.om"), path])


def test_the_newest_fusion_counts_have_their_graphs_as_keys():
    graphs = {f"session_and_graph_id_0_{id}": json.loads(counts(id, id + 2, 1)) for id in (1, 11)}
    text = json.dumps({key: {"graph_fusion": each["graph_fusion"]} for key, each in graphs.items()})
    found = parse_fusion_result(text, "file")
    assert [(x.graph, x.matched, x.applied) for x in found] == [("graph_1", 3, 1), ("graph_11", 13, 1)]


def test_the_memory_tab_shows_the_chips_plan_and_its_overlaps(files, tmp_path):
    healthy = passlens.compile(files("model.om"))
    assert memory.TAB.can_fill(healthy) and "no overlaps" in text_of(memory.draw(page_of(healthy)))
    ops = Chip().run(MODEL, INPUTS).planned()
    ops[4].offsets = ops[3].offsets
    (tmp_path / "bad.om").write_bytes(om_bytes(ops))
    text = text_of(memory.draw(page_of(passlens.compile(tmp_path / "bad.om"), node="/b/Add")))
    assert "1 overlap" in text and f"Offset {ops[3].offsets[0]:,}" in text
