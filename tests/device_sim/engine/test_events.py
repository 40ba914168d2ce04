from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
import simpy
from onnx import numpy_helper

import passlens
from compiler_core.support.errors import CancelledError, CancelToken, PasslensError
from device_sim import device_names, simulate
from device_sim.engine.resources import Bandwidth, Cores
from device_sim.profiles.breakdown import explain, tiles_of
from tests.helpers.support import parse

TWO_STEPS = "g (float16[65536] x) => (float16[65536] y) { a = Neg(x)  y = Abs(a) }"
BRANCHES = """
g (float[256, 512] x, float[512, 512] w) => (float[256, 512] y, float d) <int64[2] shape = {512, 256}> {
    a = MatMul(x, w)
    b = MatMul(a, w)
    s = Softmax(x)
    t = Transpose(s)
    u = Transpose(b)
    v = Add(t, u)
    y = Transpose(v)
    square = MatMul(v, y)
    d = Det(square)
}"""
LOOP = """
g (float16[4096] x%s) => (float16[4096] y) <bool go = {1}%s> {
    y = Loop(n, go, x) <body = step (int64 i, bool c, float16[4096] a) => (bool more, float16[4096] b) {
        more = Identity(c)
        b = Softmax(a)
    }>
}"""


def compiled(text, device="toy", **options):
    return passlens.compile(parse(text), device=device, **options)


def test_two_kernels_by_hand():
    # A core moves 64 KiB each way in two tiles. The first kernel loads from DRAM, at 32 B a cycle and core;
    # the second finds its input in L2, at 128. One tile's vector work, 128 cycles, is not hidden.
    profile = compiled(TWO_STEPS, disable="fuse_kernels").simulate()
    first, second = 1 + (2048 + 512 + 128) / 1000, 1 + (512 + 512 + 128) / 1000
    assert [run.duration_us for run in profile.kernels] == pytest.approx([first, second])
    assert [(run.bound, run.dram_bytes) for run in profile.kernels] == [("DRAM", 131072), ("L2", 0)]
    assert profile.latency_us == pytest.approx(first + second)
    copy = 10 + 131072 / 10_000
    assert profile.transfer_us == pytest.approx(2 * copy)
    assert [run.start_us for run in profile.runs] == pytest.approx([-copy, 0, first, first + second])


@pytest.mark.parametrize("device", device_names())
def test_a_timeline_keeps_order_and_is_the_same_each_time(device):
    compilation = compiled(BRANCHES, device)
    profile, tasks = compilation.simulate(), compilation.steps[-1].program.tasks
    assert profile == compiled(BRANCHES, device).simulate()
    assert sorted(profile.task_order) == [task.id for task in tasks]
    position = {task: index for index, task in enumerate(profile.task_order)}
    assert {(position[id], position[task.id]) for task in tasks for id in task.waits} == set(profile.events)
    for source, target in profile.events:
        assert source < target
        assert profile.runs[source].end_us <= profile.runs[target].start_us + 1e-9
    path = [profile.runs[index] for index in profile.critical_path]
    assert sum(run.duration_us for run in path) == pytest.approx(profile.latency_us)
    assert all(a.end_us == pytest.approx(b.start_us) for a, b in pairwise(path))
    assert "host" in {run.unit for run in path}


def test_a_second_stream_helps_only_where_the_vector_cores_are_separate():
    text = """g (float16[1024, 1024] x, float16[512, 1024] z)
    => (float16[1024, 1024] y, float16[512, 1024] s) {
        y = MatMul(x, x)
        s = Softmax(z)
    }"""

    def speedup(device):
        # With reuse, the memory plan would put one after the other to save a buffer.
        one, two = (compiled(text, device, streams=count, memory_reuse=False) for count in (1, 2))
        return one.simulate().latency_us / two.simulate().latency_us

    assert speedup("ascend310b1") > 1.1
    assert speedup("ascend310") == pytest.approx(1, abs=0.02)


def test_tasks_that_want_more_than_dram_has_share_it():
    env, ends = simpy.Environment(), {}
    dram = Bandwidth(env)
    for name, (duration, demand) in {"light": (30, 0.2), "short": (4, 1), "long": (12, 1)}.items():
        dram.use(duration, demand).callbacks.append(lambda _, name=name: ends.update({name: env.now}))
    env.run()
    # The light one is not slowed. The others get 0.4 each, until the long one gets 0.8.
    assert ends == pytest.approx({"short": 10, "long": 20, "light": 30})


def test_cores_go_to_the_most_urgent_task_that_fits():
    env, starts = simpy.Environment(), {}
    cores = Cores(env, {"cube": 4})

    def task(priority, count):
        yield cores.acquire({"cube": count}, priority)
        starts[priority] = env.now
        yield env.timeout(10)
        cores.release({"cube": count})

    for priority, count in ((2, 4), (1, 3), (3, 1)):
        env.process(task(priority, count))
    env.run()
    assert starts == {1: 0, 3: 0, 2: 10}


def test_a_prefetched_weight_is_read_from_l2(tmp_path):
    model = parse("g (float16[32, 512] x) => (float16[32, 512] y) { s = Softmax(x)  y = MatMul(s, w) }")
    model.graph.initializer.append(numpy_helper.from_array(np.ones((512, 512), np.float16), "w"))

    def profile(disabled):
        device = f'base = "toy"\ndisabled_rules = {disabled}\nvector.instruction_cycles = 200'
        (tmp_path / "slow_vector.toml").write_text(device)
        return passlens.compile(model, device=tmp_path / "slow_vector.toml").simulate()

    early, late = profile([]), profile(["prefetch_weight"])
    assert [run.nbytes for run in early.runs if run.unit == "prefetch"] == [512 * 512 * 2]
    products = [next(run for run in each.runs if run.unit == "cube") for each in (early, late)]
    assert [run.dram_bytes for run in products] == [0, 512 * 512 * 2]
    assert early.latency_us < late.latency_us


def test_a_loop_takes_as_long_as_its_trips():
    profiles = [compiled(LOOP % ("", f", int64 n = {{{trips}}}")).simulate() for trips in (100, 200, 400)]
    a, b, c = (profile.latency_us for profile in profiles)
    assert c - b == pytest.approx(2 * (b - a)) and b - a > 100
    assert [(run.depth, run.repeats) for run in profiles[0].runs if run.op == "Softmax" and run.kernel] == [
        (1, 100)
    ]
    assert not any("trip" in reason for reason in profiles[0].partial)


def test_a_loop_of_unknown_length_makes_the_profile_partial():
    assert any(
        "one trip is timed" in reason for reason in compiled(LOOP % (", int64 n", "")).simulate().partial
    )


def test_the_slower_branch_is_timed():
    text = """g (bool c, float16[4096] x) => (float16[4096] y) {
        y = If(c) <then_branch = a () => (float16[4096] p) { p = Neg(x) },
                   else_branch = b () => (float16[4096] q) { q = Softmax(x) }>
    }"""
    profile = compiled(text).simulate()
    assert [run.op for run in profile.kernels] == ["If", "Softmax"]
    assert any("the slower one" in reason for reason in profile.partial)


def test_streams_that_wait_for_each_other_are_an_error():
    compilation = compiled(TWO_STEPS)
    program = compilation.steps[-1].program
    stuck = replace(program, tasks=(replace(program.tasks[0], waits=(1,)), *program.tasks[1:]))
    with pytest.raises(PasslensError, match="wait for each other"):
        simulate(stuck, compilation.target)


def test_a_simulation_can_be_cancelled():
    compilation, token = compiled(TWO_STEPS), CancelToken()
    token.cancel()
    with pytest.raises(CancelledError):
        simulate(compilation.steps[-1].program, compilation.target, token)


def test_a_kernel_explains_its_time_and_its_tiles_fill_it():
    profile = compiled(TWO_STEPS, disable="fuse_kernels").simulate()
    copy, run = profile.runs[:2]
    assert "2,688 cycles at 1000 MHz + 1 µs to launch = 3.69 µs." in explain(run, profile.device)
    tiles = tiles_of(run, profile.device)
    assert [(tile.number, tile.pipe) for tile in tiles] == [
        (n, pipe) for n in (0, 1) for pipe in ("MTE2", "VECTOR", "MTE3")
    ]
    assert (tiles[0].start_us, tiles[-1].start_us + tiles[-1].duration_us) == pytest.approx((1, run.end_us))
    assert len(tiles_of(run, profile.device, limit=1)) == 3
    assert tiles_of(copy, profile.device) == []
    assert "131,072 B at 10 GB/s" in explain(copy, profile.device)[0]
