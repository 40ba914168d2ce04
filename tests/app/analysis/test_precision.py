"""Errors tensor by tensor, the first overflow, a node alone, and the nodes to keep in float32."""

import math
import tracemalloc

import numpy as np
import pytest

import passlens
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from compiler_core.triage.precision.single_node import run_alone
from compiler_core.triage.precision.tensor_errors import compute_alike, measure
from passlens import BufferType, Graph, TensorType, ops
from passlens.analysis.keep_dtype import baseline_of, find_keep_dtype
from passlens.panels.precision import tab as panel
from passlens.panels.precision.figures import selected_error
from passlens.panels.precision.jobs import measurements_of
from passlens.panels.precision.routes import VIEWS
from tests.helpers.page import BRANCHES, page_of, text_of
from tests.helpers.paths import KNOWN_FAULTS
from tests.helpers.support import distance, parse, run_onnxruntime

# Subtracting two near values rounds exactly, and lays bare the error that they came with.
CANCELLING = """
g (float[64] x) => (float[64] y) {
  [sine] s = Sin(x)
  [scale] t = Tanh(x)
  [minus] d = Sub(s, t)
  [flip] y = Neg(d)
}"""


def fault(name, **options):
    path = KNOWN_FAULTS / f"{name}_overflows_fp16.onnxtxt"
    return passlens.compile(
        path, inputs=path.with_suffix(".npz"), **{"precision": "fp16", "disable": "recognize"} | options
    )


def measured(compilation, step=-1):
    return measure(baseline_of(compilation), compilation.steps[step].graph, CancelToken())


def alone(compilation, name, step="assign_precision"):
    graph = compilation.trace[step].graph
    return run_alone(baseline_of(compilation), graph, graph.find(name), CancelToken())


def test_each_packed_tensor_is_held_against_onnx_runtimes_value_of_it():
    compilation = passlens.compile("residual_net")
    inputs, graph = compilation.input_values(), compilation.steps[-1].graph
    found = measured(compilation)
    packed = [each for each in found.tensors if not each.node.desc().format.is_plain and not each.node.note]
    assert len(packed) > 3
    for each in (packed[0], packed[-1]):
        cut = passlens.compile("residual_net", outputs=[each.tensor])
        [expected] = run_onnxruntime(cut.export(after="import"), inputs).values()
        assert each.metrics.distance == pytest.approx(
            distance(cut.run(inputs)[each.tensor], expected), rel=0.01
        )
    expected = run_onnxruntime(compilation.export(after="import"), inputs)
    apart = max(distance(value, expected[name]) for name, value in compilation.run(inputs).items())
    assert found.distance == pytest.approx(apart, rel=0.01)
    assert {node.id for node in graph.operators} <= found.by_node.keys()


@pytest.mark.parametrize("sample", ["tour", "attention_block", "conv_bn_relu"])
def test_no_step_of_a_sound_model_pairs_tensors_that_differ(sample):
    compilation = passlens.compile(sample, precision="origin")
    for index in range(len(compilation.steps)):
        found = measured(compilation, index)
        assert found.tensors
        assert found.overflow is None
        assert max(each.metrics.distance for each in found.tensors) < 1e-5


def test_only_steps_that_change_no_value_share_a_run():
    trace = passlens.compile("conv_bn_relu").trace
    assert compute_alike(trace["assign_precision"].graph, trace["place"].graph)
    assert not compute_alike(trace["specialize"].graph, trace["assign_precision"].graph)


@pytest.mark.parametrize("step", ["assign_precision", "plan_memory"])
def test_the_first_overflow_is_found_though_the_output_is_finite(step):
    compilation = fault("square")
    found = measured(compilation, compilation.trace.index(step))
    assert np.isfinite(compilation.run()["y"]).all()
    assert found.overflow.node.origins == ("n_q",)
    assert (
        found.overflow.message
        == "The source reaches 1.6e5, and float16 ends at 65504: 2 of 4 values are lost."
    )
    assert found.distance == 1


def test_a_weight_that_overflows_is_named():
    overflow = measured(fault("mask")).overflow
    assert "n_k" in overflow.node.origins
    assert overflow.message == "Its weight big holds -3.4e38, and float16 ends at 65504."


def test_an_infinity_that_the_source_has_too_is_no_overflow():
    model = parse("g (float[4] x) => (float[4] y) <float low = {-inf}> { s = Add(x, low) y = Max(s, x) }")
    assert measured(passlens.compile(model, precision="fp16")).overflow is None
    assert measured(fault("square", precision="mixed")).overflow is None


def test_a_node_alone_tells_its_own_error_from_what_it_inherits():
    x = np.linspace(0.05, 0.2, 64, dtype=np.float32)
    compilation = passlens.compile(parse(CANCELLING), precision="fp16", inputs={"x": x})
    half = x.astype(np.float16).astype(np.float32)
    exact = np.sin(x) - np.tanh(x)
    real = np.sin(half).astype(np.float16) - np.tanh(half).astype(np.float16)
    [flip] = alone(compilation, "flip")
    assert flip.total.distance == pytest.approx(distance(real, exact), rel=1e-3)
    assert flip.own.distance == pytest.approx(distance(exact.astype(np.float16), exact), rel=1e-2)
    assert flip.inherited == pytest.approx(distance(real, exact.astype(np.float16)), rel=1e-2)
    assert flip.inherited > 20 * flip.own.distance
    assert flip.differences.cells[0] == pytest.approx(abs(real - exact), abs=1e-7)
    assert sum(flip.values.counts["step"]) == 64


def test_a_fused_kernel_runs_alone_as_a_whole():
    compilation = fault("mask")
    kernel = next(node for node in compilation.steps[-1].graph if "n_k" in node.origins and node.bodies)
    [closeup] = alone(compilation, kernel.name, "plan_memory")
    assert closeup.own.distance == math.inf
    assert np.isinf(closeup.differences.cells).all()


def test_a_node_inside_a_branch_runs_alone_if_the_branch_is_taken():
    model = parse("""g (float[4] x, bool flag) => (float[4] y) {
        y = If (flag) <
            then_branch = a () => (float[4] t) { [square] t = Mul (x, x) },
            else_branch = b () => (float[4] e) { [negate] e = Neg (x) }> }""")
    inputs = {"x": np.array([1, 2, 3, 300], np.float32), "flag": np.array(True)}
    compilation = passlens.compile(model, precision="fp16", inputs=inputs, disable="fuse_kernels")
    assert alone(compilation, "square", "import")[0].own.distance == 0
    assert alone(compilation, "square", "plan_memory")[0].own.distance == math.inf  # 300² is beyond float16
    with pytest.raises(PasslensError, match=r"negate is in a branch, .* that these inputs never enter"):
        alone(compilation, "negate", "import")


def test_a_node_of_a_subgraph_runs_alone_with_its_first_calls_weights_and_buffers():
    row = TensorType("float32", [4])

    def scaled(x):
        with g.scope("inner"):
            return x * ops.constant_external("w", row)

    def layer(buffer):
        with g.scope("outer"):
            return ops.call(inner, ops.buffer_load(buffer))

    with Graph() as g:
        buffer = ops.buffer_create(BufferType("float32", [4]))
        inner = g.add_subgraph("scaled", scaled, [row])
        outer = g.add_subgraph("layer", layer, [buffer.type])
        ops.buffer_store(buffer, g.input("x", "float32", [4]))
        g.output(*ops.call(outer, buffer, prefix="a."), *ops.call(outer, buffer, prefix="b."))
    x, w = np.float32([1, 2, 3, 4]) / 3, np.float32([5, 6, 7, 8]) / 7
    weights = {"a.w": w, "b.w": w * 100}
    compilation = passlens.compile(g, weights=weights, inputs={"x": x}, precision="fp16")
    rounded = x.astype(np.float16) * w.astype(np.float16)
    nodes = [node for node in compilation.steps[-1].graph.walk() if node.op in ("Mul", "CallSubgraph")]
    for node in nodes[:2]:  # the product, and the inner call
        [closeup] = alone(compilation, node.name, "plan_memory")
        assert closeup.own.expected.high == (x * w).max()
        assert closeup.own.distance == pytest.approx(distance(rounded, x * w), rel=1e-3)


def test_a_load_has_no_error_of_its_own_after_a_store_that_had_none():
    with Graph() as g:
        x, buffer = g.input("x", "float32", [2, 4]), ops.buffer_create(BufferType("float32", [3, 4]))
        buffer[:2] = x
        buffer[2] = ops.sin(x)[0]
        g.output(
            ops.call(
                g.add_subgraph("read", lambda b, x: b[:2] + x, [buffer.type, x.type]), buffer, ops.cos(x)
            )[0]
        )
    assert max(each.own for each in measured(passlens.compile(g, precision="fp16")).tensors) < 2e-3


def test_what_cannot_run_alone_says_why():
    compilation = passlens.compile(parse(BRANCHES))
    assert alone(compilation, "choose", "import")[0].total.distance == 0
    with pytest.raises(PasslensError, match="computes nothing"):
        alone(compilation, compilation.steps[0].graph.input_nodes[0].name, "import")


def test_tensors_are_let_go():
    chain = " ".join(f"t{index + 1} = Tanh(t{index})" for index in range(60))
    compilation = passlens.compile(
        parse(f"g (float[65536] t0) => (float[65536] t60) {{ {chain} }}"), precision="fp16"
    )
    baseline = baseline_of(compilation)
    tracemalloc.start()
    measure(baseline, compilation.steps[-1].graph, CancelToken())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 65536 * 4


@pytest.mark.parametrize("name", ["square", "mask"])
def test_the_file_mends_the_model_and_each_of_its_lines_is_needed(name, tmp_path):
    compilation, file = fault(name), tmp_path / "keep.txt"
    expected = run_onnxruntime(compilation.export(after="import"), compilation.input_values())["y"]
    kept = find_keep_dtype(compilation, seconds=1e6)
    kept.write(file)
    fixed = fault(name, keep_dtype=file)
    assert kept.meets
    assert kept.is_minimal
    assert fixed.diagnostics == []
    assert kept.after.distance == pytest.approx(distance(fixed.run()["y"], expected), abs=1e-6)
    assert (kept.before.latency_us, kept.after.latency_us) == tuple(
        each.simulate().latency_us for each in (compilation, fixed)
    )
    for node in kept.nodes:
        file.write_text("\n".join(set(kept.nodes) - {node}))
        assert distance(fault(name, keep_dtype=file).run()["y"], expected) > 2e-2


def test_what_triage_writes_run_honours(cli, tmp_path):
    model, keep = KNOWN_FAULTS / "square_overflows_fp16", str(tmp_path / "keep.txt")
    words = [f"{model}.onnxtxt", "--inputs", f"{model}.npz", "--precision", "fp16", "--disable", "recognize"]
    assert cli("triage", *words, "--write-keep-dtype", keep)[0] == 1
    running = ["run", *words, "--keep-dtype", keep, "-o", str(tmp_path / "y.npz")]
    assert cli(*running)[0] == 0
    with np.load(tmp_path / "y.npz") as outputs:
        assert outputs["y"][0] == pytest.approx(np.array([-4, -1, 1, 4]) / math.sqrt(8.5), rel=2e-3)


def test_the_search_adds_to_what_is_kept_already(tmp_path):
    (tmp_path / "keep.txt").write_text("OpType::Pow")
    kept = find_keep_dtype(fault("square", keep_dtype=tmp_path / "keep.txt"))
    assert kept.meets
    assert "n_q" not in kept.nodes
    assert "OpType::Pow" in kept.text.splitlines()


def test_the_search_says_when_it_is_needless_hopeless_or_cancelled():
    compilation, cancel = passlens.compile("conv_bn_relu"), CancelToken()
    assert find_keep_dtype(compilation).summary.startswith("Nothing more needs to stay")
    assert not find_keep_dtype(compilation, tolerance=0).meets  # folding BatchNorm rounds differently
    with pytest.raises(PasslensError, match="origin lowers nothing"):
        find_keep_dtype(passlens.compile("conv_bn_relu", precision="origin"))
    with pytest.raises(PasslensError, match="at least 0, not nan"):
        find_keep_dtype(compilation, tolerance=math.nan)
    with pytest.raises(CancelledError):
        find_keep_dtype(compilation, tolerance=1e-6, progress=lambda *_: cancel.cancel(), cancel=cancel)


def tab_texts(compilation, step, node):
    first = page_of(compilation, step=step, node=node)
    measurements = measurements_of(first)
    measurements.start_measuring()
    measurements.start_search(2e-2)
    measurements.start_closeup(first.position.step, first.selected)
    for job in (
        measurements.measuring,
        measurements.searching,
        measurements.closeup(first.position.step, first.selected),
    ):
        job.future.result()
    view = {"step": step, "node": node}
    pages = {name: first.of(first.sessions, view | {"choices": {"precision": name}}) for name in VIEWS}
    return {name: text_of(panel.draw(page)) for name, page in pages.items()}


def test_the_tab_works_on_another_compilers_steps():
    before = "g (float[8] x) => (float[8] y) { [first] a = Sin(x) [second] b = Abs(a) [third] y = Exp(b) }"
    compilation = passlens.compile([parse(before), parse(before.replace("Abs", "Relu"))])
    found = measured(compilation)
    assert [each.node.name for each in found.tensors if each.own] == ["second"]
    texts = tab_texts(compilation, compilation.steps[-1].name, "third")
    assert "Failing: 2 of 3 tensors" in texts["Along the graph"]
    assert "Its own 0 Inherited 0." in texts["Node alone"]
    assert "another compiler's" in texts["Keep in fp32"]


def test_the_tab_says_why_a_broken_model_cannot_be_measured():
    compilation = passlens.compile("broken_unknown_op")
    texts = tab_texts(compilation, "import", compilation.steps[0].graph.operators[0].name)
    assert all("The source cannot be run" in text for text in texts.values())


def test_the_tab_says_why_ge_dumps_cannot_be_measured():
    compilation = passlens.compile("ge_stages")
    texts = tab_texts(compilation, "import", compilation.steps[0].graph.operators[0].name)
    assert "but not run" in texts["Table"]


def test_a_node_inside_a_kernel_shows_its_own_tensor():
    compilation = fault("square")
    [inner] = [each.node for each in measured(compilation).tensors if each.tensor == "e"]
    page = page_of(compilation, step="plan_memory", node=inner.name)
    assert page.selected.op == "FusedKernel"
    assert selected_error(page, measured(compilation)).tensor == "e"
    assert alone(compilation, inner.name, "plan_memory")[0].tensor == "e"
