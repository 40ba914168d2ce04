import numpy as np
import pytest

import passlens
from compiler_core.program import TaskKind
from compiler_core.rewrite import Reason
from passlens import BufferType, Graph, TensorType, ops
from tests.helpers.lowering import lowered, model_of, nodes, program_of, refusals

# The host node sits on one of two paths, so one subgraph for all the rest would wait for itself.
DIAMOND = model_of(
    """g (float[64,64] x) => (float[4096] y) {
        [product] a = MatMul(x, u)
        [scale] b = Mul(a, tenth)
        [det] d = Det(b)
        [side] s = Softmax(a)
        [join] j = Max(s, d)
        [flat] y = Reshape(j, shape)
    }""",
    u=(64, 64),
    tenth=np.float32(0.1),
    shape=np.array([-1]),
)


def placements(compilation):
    return {node.name: node.placement for node in nodes(compilation, "place")}


def kinds(compilation):
    return [task.kind for task in program_of(compilation).tasks]


def test_units_subgraphs_and_reasons():
    compilation = lowered(DIAMOND, precision="origin", disable="fuse_ops")
    assert {name: (each.unit, each.subgraph) for name, each in placements(compilation).items()} == {
        "product": ("cube", 0),
        "scale": ("vector", 0),
        "side": ("vector", 0),
        "det": ("host", None),
        "join": ("vector", 1),
        "flat": ("view", None),
    }
    assert all(each.reason for each in placements(compilation).values())
    assert refusals(compilation, "place") == [
        ("delegate_subgraph", Reason.NO_KERNEL, "Det is a fallback op, which only the host computes")
    ]
    assert "det runs on the host" in program_of(compilation).partial[0]


def test_a_view_needs_no_kernel_and_no_copy():
    model = model_of("g (float[2,3] x) => (float[6] y) { y = Reshape(x, shape) }", shape=np.array([6]))
    assert kinds(lowered(model, precision="fp16")) == []


def test_sizes_that_depend_on_values_stay_outside_the_arena():
    model = model_of("g (float[64] x) => (int64[1,n] y) { a = Relu(x) i = NonZero(a) y = Neg(i) }")
    compilation = lowered(model)
    assert [each.unit for each in placements(compilation).values()] == ["vector", "host", "host"]
    assert [buffer.name for buffer in program_of(compilation).memory.buffers] == ["x"]
    assert "depends on values (likewise 1 more)" in program_of(compilation).partial[0]


def test_by_cost_only_what_pays_is_delegated():
    model = model_of(
        """g (float[8] x, float[256,256] m) => (float[8] y, float[256,256] z) {
            [small] y = Relu(x)
            [large] p = MatMul(m, u)
            [between] q = Softmax(p)
            [again] z = MatMul(q, u)
        }""",
        u=(256, 256),
    )
    by_cost, everything = (lowered(model, placement=how, precision="fp16") for how in ("cost", "all"))
    assert [name for name, each in placements(by_cost).items() if each.unit == "host"] == ["small"]
    assert "it does not pay" in placements(by_cost)["small"].reason
    assert by_cost.trace["place"].graph.find("small").desc().dtype.bits == 32
    totals = [each.simulate().latency_us + each.simulate().transfer_us for each in (by_cost, everything)]
    assert totals[0] < totals[1]


def through_a_call(graph, x):
    return ops.call(graph.add_subgraph("relu", ops.relu, [TensorType("float32", x.shape)]), x)[0]


def through_a_buffer(graph, x):
    buffer = ops.buffer_create(BufferType("float32", [4096, 256]))
    buffer[:64] = x
    return ops.buffer_load(buffer)


@pytest.mark.parametrize("through", [through_a_call, through_a_buffer])
def test_by_cost_what_stays_on_the_device_is_not_charged_for_copies(through):
    with Graph() as g:
        weight = np.eye(256, dtype=np.float32)[::-1]
        g.output(through(g, g.input("x", "float32", [64, 256]) @ weight) @ weight)
    by_cost, everything = (passlens.compile(g, placement=how).simulate() for how in ("cost", "all"))
    assert by_cost.latency_us == everything.latency_us


def test_by_cost_a_side_stream_and_a_collective_stay_on_the_device():
    with Graph() as g:
        x = g.input("x", "float32", [8])
        g.output(*ops.side_stream([x], lambda x: [ops.exp(x)]), ops.transfer_to(x, 1), ops.sin(x))
    units = {node.op: node.placement.unit for node in nodes(passlens.compile(g, placement="cost"), "place")}
    assert (units["Exp"], units["Transfer"], units["Sin"]) == ("vector", "link", "host")


@pytest.mark.parametrize("name", ["place", "delegate_subgraph"])
def test_switched_off_everything_runs_on_the_host(name):
    assert set(kinds(lowered(DIAMOND, precision="origin", disable=name))) == {TaskKind.HOST}
