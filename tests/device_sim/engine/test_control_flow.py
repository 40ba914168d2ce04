"""Calls and branches on different devices and streams run side by side, unless they share a workspace."""

from dataclasses import replace

import pytest

import passlens
from device_sim import simulate
from passlens import BufferType, Graph, TensorType, ops
from tests.helpers.device_spread import inputs_for, random_arrays

SHAPE = [512, 1024]
MATRIX = TensorType("float32", SHAPE)


def profile_of(build, count, **options):
    with Graph() as g:
        g.output(*build(*(g.input(f"x{d}", "float32", SHAPE, device=d) for d in range(count))))
    return passlens.compile(g, device="toy", precision="origin", **options).simulate()


def remembering(x):
    last = ops.buffer_create(BufferType("float32", SHAPE))
    y = ops.exp(x + ops.buffer_load(last))
    ops.buffer_store(last, y)
    return y


@pytest.mark.parametrize("scheduler", ["list", "gradient"])
def test_each_device_runs_its_call_while_the_host_launches_the_next(scheduler):
    layer = Graph("layer", remembering, [MATRIX])

    def build(*xs):
        return ops.parallel(xs, lambda x: ops.call(layer, x))

    one, three = (profile_of(build, count, scheduler=scheduler, search_seconds=0.05) for count in (1, 3))
    assert three.latency_us == pytest.approx(one.latency_us + 2 * one.device.host.op_us)


def test_a_call_in_a_side_stream_has_its_kernels_there():
    inner = Graph("inner", ops.exp, [MATRIX])
    outer = Graph("outer", lambda x: ops.call(inner, x), [MATRIX])
    profile = profile_of(
        lambda x: [*ops.side_stream([x], lambda x: ops.call(outer, x)), *ops.call(outer, x)], 1
    )
    assert sorted(run.side_stream for run in profile.kernels if run.op == "Exp") == [0, 1]


def test_those_that_may_call_one_subgraph_take_turns():
    layer = Graph("layer", ops.exp, [MATRIX])

    def build(a, b):
        chosen_by_0 = ops.cond(a[0, 0] > 0, None, lambda: ops.call(layer, b), lambda: ops.call(layer, -b))
        return [*chosen_by_0, *ops.call(layer, b)]

    runs = profile_of(build, 2).kernels
    calls, kernels = ([run for run in runs if run.op == op] for op in ("CallSubgraph", "Exp"))
    assert kernels[0].end_us <= calls[1].start_us


def test_a_subgraph_that_spans_devices_copies_nothing_to_the_host():
    arrays = random_arrays([[4, 8]] * 2)
    with Graph() as g:
        xs = inputs_for(g, "x", arrays)
        layer = g.add_subgraph("layer", lambda *xs: ops.allreduce(xs), [x.type for x in xs])
        g.output(*ops.call(layer, *ops.call(layer, *xs)))
    compilation = passlens.compile(g, precision="origin", inputs=dict(zip(["x0", "x1"], arrays, strict=True)))
    assert all(run.is_transfer for run in compilation.simulate().runs if run.unit == "copy")
    assert (compilation.run(arena=True)["output1"] == 2 * sum(arrays)).all()


def test_an_event_after_a_call_comes_from_that_calls_own_kernel():
    """Device 1's work is independent of device 0's, and made to end at the same instants."""
    layer = Graph("layer", lambda x: ops.exp(ops.softmax(x)), [MATRIX])

    def build(*xs):
        return [ops.sin(ops.call(layer, x)[0]) for x in xs]

    with Graph() as g:
        g.output(*build(*(g.input(f"x{d}", "float32", SHAPE, device=d) for d in range(2))))
    compilation = passlens.compile(g, precision="origin")
    program, target = compilation.steps[-1].program, compilation.context.target
    target.device = replace(target.device, host=replace(target.device.host, op_us=0))
    profile = simulate(program, target)
    pairs = [(profile.runs[source], profile.runs[target]) for source, target in profile.events]
    assert sorted((a.devices, b.devices) for a, b in pairs if b.op == "Sin" and a.op == "Exp") == [
        ((0,), (0,)),
        ((1,), (1,)),
    ]


def test_a_kernel_that_waits_for_cores_is_held_up_by_its_own_device():
    def build(a, b):
        return [ops.exp(a), ops.exp(b), *ops.side_stream([a], lambda x: [ops.abs(x)])]

    profile = profile_of(build, 2)
    assert [profile.runs[index].devices for index in profile.critical_path] == [(0,), (0,)]


def test_no_kernel_writes_over_a_result_that_the_caller_will_read():
    [array] = random_arrays([[4, 8]])
    with Graph() as g:
        x = g.input("x", "float32", [4, 8])
        both = g.add_subgraph("both", lambda x: [y := ops.softmax(x), ops.sin(y)], [x.type])
        g.output(*ops.call(both, x))
    compilation = passlens.compile(g, precision="origin", inputs={"x": array})
    assert (compilation.run(arena=True)["output0"] == compilation.run()["output0"]).all()
