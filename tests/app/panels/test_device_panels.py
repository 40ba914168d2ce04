"""The Timeline, Memory and Compare tabs as functions of a page. tests/browser clicks on them."""

import gc
import json
import math
import threading
import weakref

import numpy as np
import pytest
from dash.development.base_component import Component
from plotly import graph_objects

import passlens
from compiler_core.execute.interpreter import Interpreter
from compiler_core.program import ArenaBuffer, MemoryPlan
from compiler_core.support.errors import PasslensError
from device_sim.profiles.breakdown import explain
from device_sim.profiles.op_summary import op_summary_text
from passlens.driver.compilation import Compilation
from passlens.loading.settings import Settings
from passlens.loading.sources import load_source
from passlens.panels.lowered_program import LoweredProgram
from passlens.panels.memory import tab as memory
from passlens.panels.memory.usage import earlier_owners, live_at, live_bytes, usual_height
from passlens.panels.timeline import kernel_details
from passlens.panels.timeline import lanes as timeline_lanes
from passlens.panels.timeline import tab as timeline
from passlens.panels.timeline.files import keep_measured_profile
from passlens.panels.tuning import compare, compare_job
from passlens.panels.tuning.compare_kernels import KernelNote, differences
from passlens.panels.widgets.formatting import brief, microseconds
from passlens.session.state import NotReadyError, Page
from tests.helpers.jobs import workers_busy
from tests.helpers.page import BRANCHES, layered, page_of, text_of
from tests.helpers.support import distance, parse, run_onnxruntime

PATIENCE = 60  # seconds; only a failing test waits this long
NO_FUSION = {"disable": ["fuse_kernels", "fuse_ops"]}
VIEWS = [(timeline, {"timeline": name}) for name in timeline.VIEWS] + [
    (memory, {"memory": name}) for name in memory.VIEWS
]

WITH_HOST = """
g (float[8,8] x) => (float y, int64[2,?] where, float[64] flat) {
  [relu] r = Relu(x)
  [det] d = Det(r)
  [neg] y = Neg(d)
  [find] where = NonZero(r)
  [size] shape = Constant<value = int64[1] {64}>()
  [reshape] flat = Reshape(r, shape)
  [unused] z = Sin(x)
}"""
LOOP = """
g (float[64] x) => (float[64] y) <int64 trips = {5}> {
  [loop] y = Loop(trips, , x) <body = b (int64 i, bool go, float[64] v) => (bool on, float[64] w) {
    on = Identity(go)
    [tanh] w = Tanh(v)
  }>
}"""
NO_KERNELS = "g (float[4] x) => (float[2] y) { y = Constant<value = float[2] {1, 2}>() }"


def found(children, kind):
    """The first component of a kind."""
    waiting = [children]
    while waiting:
        item = waiting.pop()
        if type(item).__name__ == kind:
            return item
        if isinstance(item, Component):
            waiting.append(getattr(item, "children", None))
        elif isinstance(item, list):
            waiting += item
    return None


def figure_of(tab, compilation, **view):
    return found(tab.draw(page_of(compilation, **view)), "Graph").figure


def bars_of(figure):
    """Each as (node, start, length, y, thickness)."""
    return [
        (node, start, length, y, width)
        for trace in figure["data"]
        if trace.get("type") == "bar"
        for node, start, length, y, width in np.broadcast(
            *(np.array(trace[key], object) for key in ("customdata", "base", "x", "y", "width"))
        )
    ]


def trace_of(figure, name):
    return next(trace for trace in figure["data"] if trace.get("name") == name)


def selection_of(figure):
    shapes = [shape for shape in figure["layout"]["shapes"] if shape.get("name") == "selection"]
    return [(shape["x0"], shape["x1"]) for shape in shapes]


def viewed(page, **view):
    return Page.of(page.sessions, view)


def against(page, changes, **view):
    return viewed(page, choices={"against": json.dumps(changes)}, **view)


def compared(page):
    comparison = compare.start(page)
    comparison.job.future.result(PATIENCE)
    assert not comparison.job.is_running
    return comparison


def test_each_task_is_a_bar_in_the_lane_of_its_stream_and_unit(tour):
    figure = figure_of(timeline, tour)
    lanes = figure["layout"]["yaxis"]["ticktext"]
    drawn = sorted((start, length, lanes[y]) for _, start, length, y, _ in bars_of(figure))
    runs = tour.simulate().runs
    assert drawn == sorted(
        (round(run.start_us, 3), round(run.duration_us, 3), f"stream {run.stream} · {run.unit}")
        for run in runs
    )


def test_the_critical_path_is_as_long_as_the_latency_and_events_point_forwards(tour):
    figure, profile = figure_of(timeline, tour), tour.simulate()
    path, events = trace_of(figure, "critical path")["x"], trace_of(figure, "events")["x"]
    assert sum(path[1::3]) - sum(path[::3]) == pytest.approx(profile.latency_us, abs=0.01)
    assert len(events) == 3 * len(profile.events) > 0
    assert all(tail <= head for tail, head in zip(events[::3], events[1::3], strict=True))


@pytest.mark.parametrize("step", ["import", "fuse_ops", "plan_memory"])
@pytest.mark.parametrize("node", ["conv2", "bn2", "relu"])
def test_a_node_of_any_step_marks_its_kernel_and_its_buffer(tour, step, node):
    profile = tour.simulate()
    run = next(run for run in profile.kernels if run.unit == "cube" and node in run.origins)
    buffer = next(each for each in profile.memory.buffers if each.tensors and each.first == run.task)
    assert selection_of(figure_of(timeline, tour, step=step, node=node)) == [(run.start_us, run.end_us)]
    assert selection_of(figure_of(memory, tour, step=step, node=node)) == [(run.task, max(buffer.users) + 1)]
    page = page_of(tour, step=step, node=node)
    assert all(line in text_of(timeline.draw(page)) for line in explain(run, profile.device))
    section = text_of(kernel_details.lowered_to(page, page.selected))
    assert run.kernel in section and f"at offset {buffer.offset:,}" in section


@pytest.mark.parametrize("source", ["tour", "attention_block", WITH_HOST, BRANCHES, LOOP], ids=range(5))
def test_every_view_is_a_valid_figure_and_every_node_can_be_selected(source):
    compilation = passlens.compile(parse(source) if "{" in source else source)
    first = page_of(compilation)
    names = sorted({node.name for step in compilation.steps for node in step.graph.walk()})
    for tab, choices in VIEWS:
        if graph := found(tab.draw(viewed(first, choices=choices, node=names[0])), "Graph"):
            graph_objects.Figure(graph.figure)  # it refuses what Plotly does not know
    for name in names:
        page = viewed(first, node=name)
        lowered = LoweredProgram.of(page)
        assert ("Bound by" if lowered.runs else lowered.why_no_kernel()) in text_of(timeline.draw(page))
        assert ("Had its bytes" if lowered.buffers else "Live at the peak") in text_of(memory.draw(page))


def test_a_click_on_any_bar_marks_that_bar():
    compilation = passlens.compile(parse(WITH_HOST))
    first = page_of(compilation)
    for node, start, *_ in bars_of(figure_of(timeline, compilation)):
        assert start in [round(run.start_us, 3) for run in LoweredProgram.of(viewed(first, node=node)).runs]


def test_a_node_without_a_kernel_says_why_and_doubts_are_named():
    compilation = passlens.compile(parse(WITH_HOST))
    low, high = compilation.simulate().latency_range_us
    assert f"{microseconds(low)} to {microseconds(high)}" in text_of(timeline.draw(page_of(compilation)))
    assert "It is lowered to a view" in text_of(timeline.draw(page_of(compilation, node="reshape")))
    assert "It was removed" in text_of(timeline.draw(page_of(compilation, node="unused")))
    text = text_of(timeline.draw(page_of(compilation)))
    assert all(word in text for word in ("simulated", "uncalibrated", "Partial:", "Kernel registry"))
    assert any("host" in lane for lane in figure_of(timeline, compilation)["layout"]["yaxis"]["ticktext"])


@pytest.mark.parametrize("tab", [timeline, memory, compare])
def test_a_tab_says_why_it_has_no_program(tab):
    with pytest.raises(PasslensError, match="no program for the device, as validate failed"):
        tab.draw(page_of(passlens.compile("broken_unknown_op")))
    cancelled = Compilation(load_source("tour"), Settings())
    cancelled.cancel()
    with pytest.raises(NotReadyError):
        tab.draw(page_of(cancelled))


def test_a_program_without_kernels_says_so():
    page = page_of(passlens.compile(parse(NO_KERNELS)))
    assert "no kernels" in text_of(timeline.draw(page))
    assert "no buffers" in text_of(memory.draw(page))
    assert compared(against(page, {"precision": "fp16"})).errors == (0, 0, 0)
    assert "the same kernels" in text_of(compare.draw(against(page, {"precision": "fp16"})))


@pytest.mark.parametrize(
    ("tab", "choices"), [each for each in VIEWS if not {"Table", "Run"} & {*each[1].values()}]
)
def test_names_stay_text(tab, choices):
    model = parse("g (float[64] x) => (float[64] y) { y = Softmax(x) }")
    model.graph.node[0].name = model.graph.node[0].output[0] = model.graph.output[0].name = "<i>a&b</i>"
    figure = figure_of(tab, passlens.compile(model, precision="origin"), choices=choices)
    texts = " ".join(text for trace in figure["data"] for text in trace.get("hovertext", ()))
    assert "&lt;i&gt;a&amp;b" in texts and "<i>" not in texts


def test_a_long_program_has_few_traces_and_keeps_its_selection(monkeypatch):
    monkeypatch.setattr(timeline_lanes, "MOST_MARKS", 20)
    compilation = passlens.compile(layered(10), disable=NO_FUSION["disable"])
    shortest = min(compilation.simulate().kernels, key=lambda run: (run.duration_us, -run.index))
    figure = figure_of(timeline, compilation, node=shortest.name)
    assert len(bars_of(figure)) == 20 and len(figure["data"]) < 10
    assert selection_of(figure) == [(shortest.start_us, shortest.end_us)]


def test_no_kernel_is_above_the_roofline():
    compilation = passlens.compile("residual_net")
    figure = figure_of(timeline, compilation, choices={"timeline": "Roofline"})
    _, l2, cube_roof, _ = figure["data"][:4]
    points = trace_of(figure, "cube")
    assert len(points["x"]) == sum(run.unit == "cube" for run in compilation.simulate().kernels)
    assert cube_roof["y"][0] == pytest.approx(8 * 2 * 16**3 * 1060e6)
    for x, y in zip(points["x"], points["y"], strict=True):
        assert y <= min(cube_roof["y"][0], x * l2["y"][0] / l2["x"][0])


def test_tiles_lie_where_they_run():
    stripes = kernel_details.stripes([(1, 2), (2, 4)], 8, "cube")
    assert stripes.startswith("linear-gradient(to right, transparent 0 12.50%, var(--cube) 0 25.00%, ")
    assert stripes.endswith("transparent) 0 50.00%, transparent 0)")


def test_a_measured_profile_gets_lanes_and_a_column(tour):
    first = page_of(tour)
    text = op_summary_text(tour.simulate()).replace("conv2,", "bn2,").replace("pool,", "stranger,")
    key = keep_measured_profile(first, "real.csv", text.encode("utf-16"))
    page = viewed(first, choices={"measured": key})
    figure, total = found(timeline.draw(page), "Graph").figure, len(tour.simulate().kernels)
    assert "measured 0 · cube" in figure["layout"]["yaxis"]["ticktext"]
    assert len(bars_of(figure)) == len(tour.simulate().runs) + total
    assert f"real.csv: {total - 1} of {total} matched" in text_of(timeline.draw(page))
    table = found(timeline.draw(viewed(first, choices={"measured": key, "timeline": "Table"})), "AgGrid")
    rows = {row["name"]: row for row in table.rowData}
    assert rows["conv2"]["measured"] == pytest.approx(rows["conv2"]["duration"], abs=1e-3)
    assert rows["pool"]["measured"] is None


def test_a_measured_profile_stays_with_its_model(tour):
    first = page_of(tour)
    choices = {"measured": keep_measured_profile(first, "real.csv", b"Op Name,Task Duration(us)\nconv1,7")}
    for compilation, is_shown in (
        (tour.recompiled(device="toy"), True),
        (passlens.compile("conv_bn_relu"), False),
    ):
        compilation.advance()
        page = viewed(first, model=first.sessions.add(compilation).key, choices=choices)
        assert ("7.00 µs measured" in text_of(timeline.draw(page))) == is_shown


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"", "not an op_summary"), (b"ab\0\0", "binary"), (b"Op Name,Task Duration(us)\na,soon", "line 2")],
)
def test_a_bad_profile_is_refused_by_name(tour, data, message):
    with pytest.raises(PasslensError, match=rf"bad\.csv.*{message}"):
        keep_measured_profile(page_of(tour), "bad.csv", data)


def plan(*places):
    """From (offset, size, first task, last task)."""
    buffers = [
        ArenaBuffer(id, "abcdefgh"[id % 8], (), size, offset, first, (first, last))
        for id, (offset, size, first, last) in enumerate(places)
    ]
    return MemoryPlan(tuple(buffers), max(each.offset + each.size for each in buffers), 0, 0)


def test_live_bytes_and_earlier_owners_by_hand():
    planned = plan((0, 8, 0, 0), (2, 2, 1, 1), (8, 4, 0, 3), (2, 2, 2, 2), (1, 6, 3, 3))
    assert live_bytes(planned, 4) == [12, 6, 6, 10]
    assert [each.name for each in live_at(planned, 3)] == ["e", "c"]
    assert [(each.name, nbytes) for each, nbytes in earlier_owners(planned, planned.buffers[4])] == [
        ("d", 2),
        ("a", 4),
    ]
    assert earlier_owners(planned, planned.buffers[2]) == []


def test_a_few_huge_buffers_do_not_set_the_height():
    small = [(0, 10, task, task) for task in range(60)]
    assert usual_height(plan(*small, (0, 1000, 60, 60))) == 10
    assert usual_height(plan(*small, (0, 30, 60, 60))) == 30


@pytest.mark.parametrize("reuse", [True, False])
def test_the_memory_figures_agree_with_the_plan(reuse):
    compilation = passlens.compile("residual_net", memory_reuse=reuse)
    planned, figure = compilation.simulate().memory, figure_of(memory, compilation)
    assert figure["layout"]["yaxis"]["ticksuffix"] == " KiB"
    drawn = [(start, (y - height / 2) * 1024, height * 1024) for _, start, _, y, height in bars_of(figure)]
    assert sorted(drawn) == sorted((each.first, each.offset, each.size) for each in planned.buffers)
    curve = trace_of(figure_of(memory, compilation, choices={"memory": "Live bytes"}), "live bytes")
    assert max(curve["y"]) * 1024 == planned.lower_bound_bytes


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("/net/stages.2/layers.0/conv/Conv_output_0", "2.0/conv/Conv"),
        ("/model/embeddings/words/Gather", "words/Gather"),
        ("block1/first/conv", "block1/first/conv"),
        ("/", "/"),
    ],
)
def test_brief_names(name, expected):
    assert brief(name) == expected


def test_a_comparison_has_the_figures_of_both_compilations():
    model = parse("g (float[32,32] x) => (float[32,32] y) { [dot] p = MatMul(x, x) [act] y = Tanh(p) }")
    inputs = {"x": np.random.default_rng(0).normal(0, 0.2, (32, 32)).astype(np.float32)}
    this, other = (passlens.compile(model, inputs=inputs, precision=name) for name in ("fp16", "origin"))
    page = against(page_of(this), {"precision": "origin"})
    comparison, truth = compared(page), run_onnxruntime(model, inputs)["y"]
    for figures, profile in zip(comparison.simulated[:2], (this.simulate(), other.simulate()), strict=True):
        assert (figures.kernels, figures.latency_us) == (len(profile.kernels), profile.latency_us)
        assert figures.peak_bytes == profile.memory.peak_bytes
    assert comparison.errors.this == pytest.approx(distance(this.run()["y"], truth), rel=0.01)
    assert comparison.errors.other < 1e-6 < 1e-4 < comparison.errors.between
    assert "This: fp16 · Other: origin" in text_of(compare.draw(page))


def test_a_fused_kernel_is_matched_with_its_parts(tour):
    page = against(page_of(tour), NO_FUSION, node="bn2")
    compared(page)
    assert "This: fusion · Other: no fusion" in text_of(compare.draw(page))
    [row] = [row for row in found(compare.draw(page), "AgGrid").rowData if row["node"] == "bn2"]
    assert row["this"] == "conv_1x1" and row["other"].startswith("conv_1x1, ") and row["change"] > 0


def test_a_conversion_joins_one_group_and_ties_none_together():
    def kernel(origins, time_us=5, is_conversion=False):
        return KernelNote(origins, "kernel", time_us, tuple(origins), is_conversion)

    this = [kernel("ab"), kernel("c"), kernel("d"), kernel("e")]
    other = [kernel("a"), kernel("b", 9), kernel("cd", 1, True), kernel("c"), kernel("d"), kernel("e", 5.01)]
    assert [(each.node, len(each.other), each.change_us) for each in differences(this, other)] == [
        ("a", 2, 9),
        ("c", 2, 1),
    ]


def test_the_error_is_that_of_the_output_that_is_furthest_off():
    expected = {"near": np.array([3.0, 4.0]), "far": np.array([3.0, 4.0])}
    assert compare_job.distance({"near": np.array([3.0, 5.0]), "far": np.array([3.0, 9.0])}, expected) == 1
    assert compare_job.distance({"near": expected["near"]}, expected) == math.inf


def test_a_dtype_that_the_device_lacks_is_not_shown_as_exact(tour):
    page = against(page_of(tour), {"precision": "bf16"})
    compared(page)
    text = text_of(compare.draw(page))
    assert (
        "not lowered" in text and "nothing was lowered to bfloat16, as ascend310p3 has no such type" in text
    )


def test_a_cancelled_comparison_keeps_what_it_had_found(tour, monkeypatch):
    running, resume = threading.Event(), threading.Event()

    class Paused(Interpreter):
        def run(self, graph, inputs):
            running.set()
            resume.wait(PATIENCE)
            return super().run(graph, inputs)

    monkeypatch.setattr(compare_job, "Interpreter", Paused)
    page = against(page_of(tour), NO_FUSION)
    comparison = compare.start(page)
    assert running.wait(PATIENCE)
    assert "Running the source model" in text_of(compare.draw(page)) and comparison.job.share == 0.25
    comparison.job.cancel()
    resume.set()
    comparison.job.future.result(PATIENCE)
    text = text_of(compare.draw(page))
    assert comparison.errors is None and "was cancelled" in text and "Latency" in text
    assert tour.run()  # this side is not cancelled with it


def test_comparisons_do_not_pile_up(tour, monkeypatch):
    others, recompiled, first = [], tour.recompiled, page_of(tour)

    def watched(**changes):
        others.append(weakref.ref(other := recompiled(**changes)))
        return other

    monkeypatch.setattr(tour, "recompiled", watched)
    devices = ("toy", "ascend310", "ascend310b1", "ascend310b4", "ascend910b")
    pages = [against(first, {"device": name}) for name in devices]
    with workers_busy(monkeypatch):
        started = [compare.start(page) for page in pages]
    for thread in (each for each in threading.enumerate() if each.name == "passlens-job"):
        thread.join(PATIENCE)
    gc.collect()
    assert [each.errors is not None for each in started] == [False] * 4 + [True]
    assert [compare.comparison_of(page) for page in pages] == [None, *started[1:]]
    assert [other() for other in others] == [None] * 5


@pytest.mark.parametrize(
    "changes", [{"device": "chip.toml"}, {"precision": "fp4"}, {"disable": ["schedule"]}]
)
def test_a_configuration_that_cannot_be_is_refused(tour, changes):
    with pytest.raises(PasslensError):
        compare.start(against(page_of(tour), changes))
