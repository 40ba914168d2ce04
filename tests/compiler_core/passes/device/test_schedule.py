import networkx as nx
import numpy as np
import pytest

import passlens
from compiler_core.program import TaskKind
from tests.helpers.branching_graphs import branching_graph
from tests.helpers.lowering import lowered, model_of, program_of

# Each kernel needs only one of the chip's cores, so the branches can overlap.
BRANCHES = model_of(
    """g (float[1,512] x) => (float[1,512] y) {
        [s1] s = Softmax(x) [s2] t = LogSoftmax(s)
        [l1] a = LogSoftmax(x) [l2] b = Softmax(a) [l3] c = LogSoftmax(b) [l4] d = Softmax(c)
        [join] y = Add(t, d)
    }"""
)
LAYERS = model_of(
    "g (float[256,512] x) => (float[256,512] y) { a = MatMul(x, u) b = MatMul(a, v) y = MatMul(b, w) }",
    u=(512, 512),
    v=(512, 512),
    w=(512, 512),
)


def kernel_tasks(compilation):
    return [task for task in program_of(compilation).tasks if task.kind is TaskKind.KERNEL]


def test_the_longer_branch_goes_first():
    assert [task.name for task in kernel_tasks(lowered(BRANCHES, streams=1))][:2] == ["l1", "l2"]


def test_branches_overlap_on_two_streams():
    two, one = lowered(BRANCHES), lowered(BRANCHES, streams=1)
    streams = {task.name: task.stream for task in kernel_tasks(two)}
    assert streams["s1"] == streams["s2"] != streams["l1"] == streams["l4"]
    assert streams == {node.name: node.placement.stream for node in two.trace["schedule"].graph.operators}
    assert two.simulate().latency_us < one.simulate().latency_us


@pytest.mark.parametrize("seed", range(12))
def test_no_event_is_implied_by_the_others(seed):
    compilation = passlens.compile(branching_graph(seed)[0])
    for step in ("schedule", "plan_memory"):
        tasks = compilation.trace[step].program.tasks
        events = [(id, task.id) for task in tasks for id in task.waits]
        order = nx.DiGraph(events)
        for stream in {task.stream for task in tasks}:
            nx.add_path(order, [task.id for task in tasks if task.stream == stream])
        assert all(first < second and tasks[first].stream != tasks[second].stream for first, second in events)
        assert set(events) <= set(nx.transitive_reduction(order).edges)


def test_weights_are_prefetched_where_that_gains_time():
    fetched, cold = lowered(LAYERS), lowered(LAYERS, disable="prefetch_weight")
    names = [task.name for task in program_of(fetched).tasks if task.kind is TaskKind.PREFETCH]
    assert {"v prefetch", "w prefetch"} <= set(names)
    assert fetched.simulate().latency_us < cold.simulate().latency_us


def test_no_prefetch_while_memory_is_the_limit():
    shapes = dict.fromkeys("uv", (1024, 1024))
    model = model_of(
        "g (float[1,1024] x) => (float[1,1024] y) { a = MatMul(x, u) y = MatMul(a, v) }", **shapes
    )
    refused = [each.message for each in lowered(model, device="toy").trace["schedule"].refusals]
    assert any(message.startswith("loading v during") for message in refused)


def test_a_tensor_is_copied_once_and_only_the_graphs_own_copies_are_transfers():
    model = model_of(
        """g (float[4,4] x, float[4] unused) => (float[4,4] a, float[4,4] y, float[4,4] z) {
            a = Relu(x) d = Det(a) y = Add(x, d) z = Mul(x, d)
        }"""
    )
    copies = {task.name: task.is_transfer for task in program_of(lowered(model)).tasks if task.tensor}
    assert copies == {
        "x to device": True,
        "a to host": False,
        "d to device": False,
        "y to host": True,
        "z to host": True,
    }


def test_a_loop_has_a_program_of_its_own():
    model = model_of(
        """g (float[32,32] x) => (float[32,32] y) {
            y = Loop(three, , x) <body = b (int64 i, bool go, float[32,32] s) => (bool go, float[32,32] t) {
                t = MatMul(s, u)
            }>
        }""",
        three=np.array(3),
        u=(32, 32),
    )
    [task] = program_of(lowered(model)).tasks
    inner = task.bodies["body"]
    assert "cube" in [
        inner.graph[each.node].placement.unit for each in inner.tasks if each.kind is TaskKind.KERNEL
    ]
    assert not any(each.is_transfer for each in inner.tasks)
