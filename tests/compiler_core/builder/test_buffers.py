"""What buffers hold between runs, ops that change them in place, and the mistakes that they refuse."""

import numpy as np
import pytest

import passlens
from passlens import BufferType, Graph, PasslensError, TensorType, ops
from passlens.plugin import Op, Port
from tests.helpers.building import floats
from tests.helpers.support import changed_steps

ROW, BUFFER = TensorType("float32", [4]), BufferType("float32", [4])
X = np.float32([1, 2, 3, 4])


class Accumulate(Op):
    """Adds X to a buffer, and gives what the buffer held before."""

    inputs = (Port("total"), Port("X"))

    def infer(self, site, total, x):
        return x

    def evaluate(self, site, total, x):
        before = total.copy()
        total += x
        return before


def test_an_op_in_place_is_neither_merged_nor_pruned_nor_folded():
    with Graph() as g:
        x, total = g.input("x", "float32", [4]), ops.buffer_create(BUFFER, name="total")
        first, second, _ = (ops.inplace_custom(Accumulate, 0, [total, x], [ROW])[0] for _ in range(3))
        ops.inplace_custom(Accumulate, None, [total, ops.constant(X)], [ROW])
        g.output(first, second, ops.buffer_load(total))
    compilation = passlens.compile(g, inputs={"x": X})
    for options in [*({"after": step.name} for step in changed_steps(compilation)), {"arena": True}]:
        compilation.reset_buffers()
        for held in (0, 4):
            np.testing.assert_equal([*compilation.run(**options).values()], np.outer([0, 1, 4], X) + held * X)
    assert compilation.triage().verdict == "ok"


def test_a_run_that_fails_changes_no_buffer():
    with Graph() as g:
        at, buffer = g.input("at", "int32", []), ops.buffer_create(BUFFER, name="b")
        buffer[:] += 1
        buffer[at] = 7
        g.output()
    compilation = passlens.compile(g)
    compilation.run({"at": np.int32(-1)})
    with pytest.raises(PasslensError, match="the index 4 is outside axis 0"):
        compilation.run({"at": np.int32(4)}, arena=True)
    assert compilation.buffers["b"].tolist() == [1, 1, 1, 7]
    with pytest.raises(PasslensError, match="ONNX has no buffers"):
        compilation.export()


def test_a_number_fills_a_buffer_and_a_loop_may_carry_nothing_else():
    with Graph() as g:
        buffer = ops.buffer_create(BUFFER)
        ops.buffer_store(buffer, 1)
        buffer[1:3] = 0.5
        ops.while_loop([], lambda: buffer[0] < 5, lambda: ops.buffer_store(buffer, buffer[:] * 2))
        g.output(y=buffer[...])
    assert passlens.compile(g).run({}, arena=True)["y"].tolist() == [8, 4, 4, 8]


def test_int8_leaves_alone_the_layers_that_calibration_cannot_judge():
    weight, x = floats(32, 32), floats(16, 32)
    with Graph() as g:
        given, last = g.input("x", "float32", x.shape), ops.buffer_create(BufferType("float32", x.shape))
        y = ops.buffer_load(last) @ weight
        ops.buffer_store(last, given @ weight)
        g.output(y=y)
    compilation = passlens.compile(g, precision="int8", inputs={"x": x})
    compilation.run(after="quantize")
    np.testing.assert_allclose(compilation.run(after="quantize")["y"], x @ weight @ weight, atol=1e-3)
    assert ["buffer" in each.message for each in compilation.trace["quantize"].refusals] == [True, True]


def test_two_buffers_cannot_get_one_name_from_their_prefixes():
    def remember(x):
        ops.buffer_store(ops.buffer_create(BUFFER, name="last"), x)

    with Graph() as g:
        x = g.input("x", "float32", [4])
        ops.call(g.add_subgraph("layer", remember, [ROW]), x, prefix="sub")
        ops.call(g.add_subgraph("sublayer", remember, [ROW]), x)
        g.output()
    with pytest.raises(PasslensError, match="two buffers would both be named sublayer/last"):
        passlens.compile(g)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda b, x: b + x, "is a buffer but must be a tensor.*ops.buffer_load"),
        (lambda b, x: ops.transfer_to(b, 1), "ops.buffer_load"),
        (lambda b, x: x.graph.output(b), "is a buffer; load it"),
        (lambda b, x: ops.buffer_store(x, b), "needs a buffer"),
        (lambda b, x: ops.buffer_store(b, b), "cannot be stored in another"),
        (lambda b, x: ops.buffer_store(b, x[:2]), "f32 4 cannot take f32 2"),
        (lambda b, x: ops.buffer_store(b, x.cast("float16")), "is float16 but must be float32"),
        (lambda b, x: ops.buffer_store(b, ops.transfer_to(x, 1)), "on devices 0 and 1"),
        (lambda b, x: ops.buffer_store_slice(b, 1, [4]), "the index 4 is outside axis 0"),
        (lambda b, x: ops.buffer_store_slice(b, x, [slice(2, 6)]), r"part \[2:6\] is 2, and cannot take 4"),
        (lambda b, x: ops.buffer_store_slice(b, 1, [0, 0]), "at most 1 indices"),
        (lambda b, x: ops.buffer_store_slice(b, 1, [x[0]]), "is float32 but must be int"),
        (lambda b, x: ops.buffer_create(BufferType("float32", ["n"])), "its sizes must be numbers"),
        (lambda b, x: ops.inplace_custom(Accumulate, 0, [x, x], [ROW]), "with a buffer in it"),
    ],
)
def test_a_mistake_raises_at_its_line(build, message):
    with Graph() as g, pytest.raises(PasslensError, match=f"test_buffers.py:.*{message}"):
        build(ops.buffer_create(BUFFER), g.input("x", "float32", [4]))
