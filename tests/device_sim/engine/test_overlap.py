"""Time on links, overlap, side streams, and each device's memory."""

import runpy
from itertools import combinations

import numpy as np
import pytest

import passlens
from compiler_core.program import TaskKind
from device_sim import load_device
from device_sim.profiles.breakdown import explain
from device_sim.profiles.exposure import Span, link_use
from device_sim.profiles.perfetto import trace_events
from passlens import Graph, ops
from tests.helpers.device_spread import assert_gives, inputs_for, random_arrays
from tests.helpers.paths import ROOT
from tests.helpers.support import distance, parse

SAMPLES = ROOT / "sample_graphs/built"
MEGABYTE = [250, 1000]  # of float32; it takes 100 µs on a link of `toy`, and a round 5 µs more


def sample(name):
    return runpy.run_path(str(SAMPLES / f"{name}.py"))


@pytest.fixture(scope="module")
def mlp():
    return passlens.compile("tensor_parallel_mlp")


def profile_of(build, **options):
    with Graph() as g:
        g.output(*build([g.input(f"x{d}", "float32", MEGABYTE, device=d) for d in range(4)]))
    return passlens.compile(g, **{"device": "toy", "precision": "origin"} | options).simulate()


@pytest.mark.parametrize(
    ("build", "time_us"),
    [
        (lambda xs: [ops.transfer_to(xs[0], 1)], 1 + 5 + 100),
        (lambda xs: ops.distributed_broadcast(xs[0], range(4)), 1 + 5 + 300),
        (lambda xs: ops.shard_and_stack(xs[:1], range(4), axis=1), 1 + 5 + 75),
        (ops.allgather, 1 + 5 + 300),
        (ops.reducescatter, 1 + 5 + 75),
        (ops.allreduce, 1 + 2 * (5 + 75)),
        (lambda xs: ops.bundled_allreduce([[x, x] for x in xs])[0], 1 + 2 * (5 + 150)),
        (lambda xs: ops.allreduce(xs[:1]), 1),
        (lambda xs: [ops.transfer_to(xs[0], 1), ops.transfer_to(xs[2], 3)], 106),  # on different links
        (lambda xs: [ops.transfer_to(xs[0], 3), ops.transfer_to(xs[2], 3)], 212),  # both on link 3
    ],
)
def test_link_times_by_hand(build, time_us):
    profile = profile_of(build)
    assert profile.latency_us == pytest.approx(time_us)
    assert profile.communication.exposed_us == profile.communication.busy_us == pytest.approx(time_us)


def test_a_device_file_may_set_its_link_or_leave_it_out(tmp_path):
    old, fast = tmp_path / "old.toml", tmp_path / "fast.toml"
    old.write_text((ROOT / "device_sim/devices/toy.toml").read_text().partition("[link]")[0])
    fast.write_text('base = "toy"\n[link]\ngb_per_s = 20\nlatency_us = 0\n')
    assert load_device(old).link.gb_per_s == 12
    profile = profile_of(lambda xs: [ops.transfer_to(xs[0], 1)], device=fast)
    assert profile.latency_us == pytest.approx(51)
    assert "Round 1: 0 µs + 1,000,000 B" in explain(profile.collectives[0], profile.device)[1]


def test_devices_share_no_cores_and_no_memory():
    one, four = (profile_of(lambda xs, n=n: [ops.exp(x) for x in xs[:n]]) for n in (1, 4))
    assert four.latency_us == one.latency_us
    assert [plan.peak_bytes for plan in four.memory.devices.values()] == [one.memory.peak_bytes] * 4
    assert four.memory.peak_bytes == 4 * one.memory.peak_bytes


def test_independent_work_fills_the_wait_for_a_link_even_on_one_stream():
    def build(xs):
        return [ops.exp(ops.transfer_to(xs[0], 1)), ops.sin(xs[1])]

    with_overlap, without = (profile_of(build, streams=1, overlap=each) for each in (True, False))
    early, late = sorted(with_overlap.kernels, key=lambda run: run.start_us)
    assert (early.op, early.start_us) == ("Sin", 0)
    assert with_overlap.links[1].exposed_us == pytest.approx(late.start_us - early.duration_us)
    assert without.links[1].exposed_us == without.links[1].busy_us
    assert with_overlap.latency_us < without.latency_us


def test_exposure_by_hand():
    use = link_use(
        [Span(0, 10), Span(20, 30, repeats=2)], [Span(2, 4), Span(3, 5), Span(9, 22), Span(40, 50)]
    )
    assert use.exposed == (Span(0, 2), Span(5, 9), Span(22, 30, 2))
    assert (use.busy_us, use.exposed_us) == (30, 22)


def test_the_mlp_on_four_devices_matches_that_on_one(mlp):
    inputs = mlp.input_values()
    alone = passlens.compile(sample("tensor_parallel_mlp")["on_one_device"]())
    one = alone.run(inputs, after="import")["y"]
    assert mlp.simulate().latency_us < alone.simulate().latency_us
    assert distance(mlp.run(inputs, after="import")["y"], one) < 1e-5
    assert distance(mlp.run(inputs, arena=True)["y"], one) < 2e-3


def test_the_mlp_is_faster_with_overlap(mlp):
    fast, slow = mlp.simulate(), passlens.compile("tensor_parallel_mlp", overlap=False).simulate()
    assert fast.devices == [0, 1, 2, 3]
    assert fast.latency_us < 0.9 * slow.latency_us
    assert all(use.exposed_us < 0.9 * use.busy_us for use in fast.links.values())
    assert all(use.exposed_us == pytest.approx(use.busy_us) for use in slow.links.values())


def test_the_json_and_the_trace_have_each_device_and_link(mlp):
    profile = mlp.simulate()
    summary, events = profile.to_json(), trace_events(profile)["traceEvents"]
    assert {each["device"] for each in summary["kernels"]} == {0, 1, 2, 3}
    assert sum(each["duration_us"] for each in summary["collectives"]) == pytest.approx(
        summary["communication_us"]
    )
    assert sum(each["memory"]["peak_bytes"] for each in summary["devices"]) == summary["memory"]["peak_bytes"]
    for each in summary["devices"]:
        own = [event for event in events if event["ph"] == "X" and event["pid"] == each["device"] + 1]
        for category, key in (("link", "communication_us"), ("exposed", "exposed_communication_us")):
            assert sum(x["dur"] for x in own if x["cat"] == category) == pytest.approx(each[key], abs=0.05)


@pytest.mark.parametrize("options", [{}, {"streams": 1}, {"memory_reuse": False}, {"precision": "origin"}])
def test_a_side_stream_shortens_the_timeline(options):
    aside, plain = (passlens.compile(sample("side_stream")["towers"](x), **options) for x in (True, False))
    runs = aside.simulate().kernels
    assert {run.side_stream for run in runs if any("context_tower" in name for name in run.origins)} == {1}
    assert aside.simulate().latency_us < 0.9 * plain.simulate().latency_us
    np.testing.assert_equal(aside.run(arena=True), plain.run())


def test_no_kernel_is_fused_across_the_border_of_a_side_stream():
    [x] = random_arrays([[64]])
    with Graph() as g:
        g.output(ops.sin(ops.side_stream([ops.cos(g.input("x", "float32", [64]))], ops.tanh, stream_id=2)))
    profile = assert_gives(g, [x], [np.sin(np.tanh(np.cos(x)))]).simulate()
    assert [run.stream_name for run in profile.kernels] == ["stream 0", "side stream 2", "stream 0"]


@pytest.mark.parametrize("name", ["side_stream", "tensor_parallel_mlp", "expert_parallel"])
def test_saving_memory_costs_no_overlap(name):
    compilation = passlens.compile(name)
    before, after = (compilation.trace[step].program for step in ("schedule", "plan_memory"))
    assert [task.waits for task in after.tasks] == [task.waits for task in before.tasks]
    assert after.memory.peak_bytes < after.memory.no_reuse_bytes


@pytest.mark.parametrize("name", ["side_stream", "expert_parallel"])
def test_triage_finds_no_fault(name):
    assert passlens.compile(name).triage().verdict == "ok"


def test_the_expert_sample_is_a_mixture_of_experts():
    known = sample("expert_parallel")
    tokens = random_arrays([[known["TOKENS"], known["WIDTH"]]] * 2)

    def expert(x, up, down):
        return x @ up / (1 + np.exp(-x @ up)) @ down

    def layer(x):
        scores = x @ known["ROUTER"]
        weights = np.exp(scores) * (scores >= np.sort(scores)[:, -2:-1])
        routed = (weights / weights.sum(1, keepdims=True)).T[..., None] * expert(
            x, known["UP"], known["DOWN"]
        )
        return routed.sum(0) + expert(x, known["SHARED_UP"], known["SHARED_DOWN"])

    assert_gives(known["graph"], tokens, list(map(layer, tokens)))


def test_a_tensor_is_transferred_where_the_graph_forgot_to():
    model = parse("""g (float[4] a, float[4] b) => (float[4] y) {
      s, t = passlens.AllReduce<from_devices = [0, 1], to_devices = [0, 1]>(a, b)
      y = Neg(t)
    }""")
    a, b = random_arrays([[4]] * 2)
    compilation = assert_gives(model, [a, b], [-a - b])
    assert [run.op for run in compilation.simulate().collectives] == ["Transfer", "AllReduce", "Transfer"]


def test_a_loop_may_span_devices():
    arrays = random_arrays([[4, 8]] * 2)
    with Graph() as g:
        start = [ops.constant(0), *inputs_for(g, "x", arrays)]
        ends = ops.while_loop(start, lambda i, a, b: i < 3, lambda i, a, b: [i + 1, *ops.allreduce([a, -b])])
        g.output(ops.abs(ends[2]), ops.abs(ends[1]))
    compilation = assert_gives(g, arrays, [np.zeros((4, 8), "float32")] * 2)
    assert [run.op for run in compilation.simulate().collectives] == ["AllReduce"]
    memory = compilation.steps[-1].program.memory
    assert [each.device for each in memory.buffers if not each.tensors] == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_random_graphs_keep_their_numbers_and_their_links_apart(seed):
    dice, arrays = np.random.default_rng(seed), random_arrays([[16, 32]] * 3)
    weight = np.eye(32, dtype="float32")[::-1]
    with Graph() as g:
        values = [[each] for each in inputs_for(g, "x", arrays)]
        for _ in range(24):
            picked = [own[dice.integers(len(own))] for own in values]
            x, kind = picked[dice.integers(3)], dice.integers(5)
            with ops.side_stream() if dice.random() < 0.3 else g.scope("main"):
                made = (
                    ops.allreduce([picked[d] for d in dice.permutation(3)[: dice.integers(2, 4)]])
                    if kind == 0
                    else [ops.transfer_to(x, dice.integers(3)) if kind == 1 else ops.tanh(x @ weight + x)]
                )
            for each in made:
                values[each.device].append(each)
        g.output(*(sum(own[-4:]) for own in values))
    feeds = {f"x{d}": x for d, x in enumerate(arrays)}
    expected = passlens.compile(g).run(feeds, after="import").values()
    profile = assert_gives(g, arrays, expected, 2e-2, "mixed", overlap=bool(seed % 2)).simulate()
    busy = profile.collectives + [run for run in profile.runs if run.kind is TaskKind.KERNEL and not seed % 2]
    for a, b in combinations(busy, 2):
        if TaskKind.LINK in (a.kind, b.kind) and set(a.devices) & set(b.devices):
            assert a.end_us <= b.start_us + 1e-6 or b.end_us <= a.start_us + 1e-6
