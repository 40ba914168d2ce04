import numpy as np
import pytest

import passlens
from compiler_core.backend.memory.lifetimes import block_size
from compiler_core.rewrite import Reason
from tests.helpers.branching_graphs import branching_graph
from tests.helpers.lowering import assert_sound_lowering, lowered, model_of, program_of, refusals
from tests.helpers.paths import KNOWN_FAULTS
from tests.helpers.support import parse

APART = {"precision": "origin", "disable": ["fuse_kernels", "fuse_ops"]}
CHAIN = model_of(
    "g (float[4,256] x) => (float[4,256] y) { a = Softmax(x) b = LogSoftmax(a) c = Softmax(b) y = Neg(c) }"
)
SIZE = 4096 + 512


def sharing(compilation):
    program = program_of(compilation)
    names = [
        [program.graph[ref.node].tensor_names[ref.output] for ref in each.tensors]
        for each in program.memory.buffers
    ]
    return sorted("".join(sorted(each)) for each in names)


@pytest.mark.parametrize(("nbytes", "size"), [(0, 512), (480, 512), (481, 1024), (512, 1024), (4096, SIZE)])
def test_alignment(nbytes, size):
    assert block_size(nbytes) == size


def test_dead_buffers_are_reused():
    compilation = lowered(CHAIN, **APART)
    memory = program_of(compilation).memory
    assert sharing(compilation) == ["a", "b", "cy", "x"]
    assert (memory.peak_bytes, memory.lower_bound_bytes, memory.no_reuse_bytes) == (
        2 * SIZE,
        2 * SIZE,
        5 * SIZE,
    )


def test_reuse_and_in_place_can_be_switched_off():
    memory = program_of(lowered(CHAIN, memory_reuse=False, **APART)).memory
    assert memory.peak_bytes == memory.no_reuse_bytes == 5 * SIZE
    assert len(sharing(lowered(CHAIN, precision="origin", disable="run_in_place"))) == 5


def test_no_write_in_place_while_a_view_still_needs_the_bytes():
    path = KNOWN_FAULTS / "in_place_through_view.onnxtxt"
    compilation = lowered(parse(path.read_text()))
    assert "p" in sharing(compilation)
    assert refusals(compilation, "plan_memory") == [
        ("run_in_place", Reason.SHARED, "n_y may still have to read x")
    ]


@pytest.mark.parametrize(
    ("result", "body", "in_place"),
    [
        ("float[8,8]", "y = Mul(x, x)", True),
        ("float[1,8,8]", "v = Unsqueeze(x, zero) y = Mul(x, v)", True),
        ("int32[8,8]", "y = Cast<to=6>(x)", True),
        ("float16[8,8]", "y = Cast<to=10>(x)", False),
        ("float[8,8,8]", "v = Unsqueeze(x, one) y = Mul(x, v)", False),
        ("float[8,8]", "y = Transpose(x)", False),
    ],
)
def test_in_place_needs_each_element_at_the_same_byte(result, body, in_place):
    model = model_of(f"g (float[8,8] x) => ({result} y) {{ {body} }}", zero=np.array([0]), one=np.array([1]))
    assert len(sharing(lowered(model, **APART))) == (1 if in_place else 2)


def test_events_are_added_where_free_streams_would_raise_the_peak():
    added = 0
    for seed in range(25):
        model, inputs = branching_graph(seed)
        compilation = passlens.compile(model)
        before, after = (compilation.trace[step].program for step in ("schedule", "plan_memory"))
        assert after.memory.peak_bytes <= 1.03 * after.memory.lower_bound_bytes
        assert all(buffer.offset % 512 == 0 for buffer in after.memory.buffers)
        if [task.waits for task in before.tasks] != [task.waits for task in after.tasks]:
            assert_sound_lowering(compilation, inputs)
            added += 1
    assert added


def test_the_branches_of_an_if_share_a_workspace_beside_what_stays_live():
    model = model_of(
        """g (float[4,256] x, bool c) => (float[4,256] y) {
            kept = Softmax(x)
            r = If(c) <
                then_branch = t () => (float[4,256] p) { p = LogSoftmax(kept) },
                else_branch = e () => (float[4,256] q) { q = Softmax(kept) }>
            y = Add(r, kept)
        }"""
    )
    program = program_of(lowered(model, {"c": np.array(True)}))
    [workspace] = [buffer for buffer in program.memory.buffers if not buffer.tensors]
    assert (workspace.size, program.memory.peak_bytes) == (2 * SIZE, 3 * SIZE)
    for body in program.tasks[workspace.first].bodies.values():
        assert sorted(buffer.offset - workspace.offset for buffer in body.memory.buffers) == [0, SIZE]
