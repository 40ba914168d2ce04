"""A mistake raises at the line that made it, and leaves the graph usable."""

import numpy as np
import pytest

import passlens
from passlens import BuildError, Graph, PasslensError, ops
from tests.helpers.building import floats
from tests.helpers.support import parse

MISTAKES = [
    (lambda x: x + floats(5), "broadcast"),
    (lambda x: x.reshape(["batch", 5]), "cannot be reshaped|elements"),
    (lambda x: x.reshape(["other", 4]), "no tensor of the graph has the size"),
    (lambda x: x[0].reshape(3), "4"),
    (lambda x: x.squeeze(1), "1"),
    (lambda x: x.transpose(0, 2), "has no axis 2"),
    (lambda x: x.permute(0, 0), "perm"),
    (lambda x: x.sum(2), "2"),
    (lambda x: x.sum(2**70), "64 bits"),
    (lambda x: x[:, 4], "index 4 is out of range"),
    (lambda x: x[0, 0, 0], "at most 2 indices"),
    (lambda x: x[1.5], "an index is"),
    (lambda x: x[::0], "step"),
    (lambda x: x[:, [True, False]], "mask"),
    (lambda x: x.broadcast_to([2, 8]), "cannot be broadcast"),
    (lambda x: x.cast("int32") / 2, "use //"),
    (lambda x: x & x, "bool"),
    (lambda x: 1 if x > 0 else 0, "ops.cond"),
    (lambda x: list(x), "cannot loop"),
    (lambda x: np.asarray(x), "NumPy cannot take it"),
    (lambda x: float(x), "no elements"),
    (lambda x: range(x[0, 0].cast("int32")), "no elements"),
    (lambda x: x.argmax(None), "an axis must be"),
    (lambda x: ops.softmax(x, None), "an axis must be"),
    (lambda x: x.reshape(0, -1), "beside a size of 0"),
    (lambda x: x.cast("int32").mean(), "cast its operand"),
    (lambda x: (ops.nonzero(x > 0, "found"), ops.nonzero(x < 0, "found")), "already has a size 'found'"),
    (lambda x: ops.nonzero(x, "batch"), "already has a size 'batch'"),
    (lambda x: ops.resize(x, [2, 2], "nearest", antialias=True), "has none"),
    (lambda x: ops.relu(floats(2)), "ops.constant"),
    (lambda x: ops.chunk(x, 3, 1), "3 equal chunks"),
    (lambda x: ops.split(x, [1, 2], 1), "4"),
    (lambda x: ops.top_k(x, 5), "5"),
    (lambda x: ops.pad(x, [1, 1]), "4 paddings"),
    (lambda x: ops.max(x, x, axis=0), "not both"),
    (lambda x: ops.layer_norm(x, floats(3)), "vectors of 4"),
    (lambda x: ops.layer_norm(x, floats(4), epsilon=x), "epsilon must be"),
    (lambda x: ops.group_norm(x, floats(4), floats(4), 3), "3"),
    (lambda x: ops.conv2d(x, floats(1, 1, 4, 4)), "rank 4"),
    (lambda x: ops.conv2d(x[:, None, None], floats(1, 1, 3, 4)), "channels"),
    (lambda x: ops.masked_scatter(x[0], [True, True, False, True], floats(2)), "3 places"),
    (lambda x: ops.custom("Relu", None, [x], [(x > 0).type]), "edge-mismatch"),
    (lambda x: x + Graph("other").input("y", "float32", [4]), "belongs to the graph other"),
    (lambda x: x.graph.input("x", "float32", [1]), "already has an input"),
    (lambda x: x.graph.output([x, x]), r"unpack it with \*"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES)
def test_it_names_its_line_and_leaves_the_graph_usable(mistake, message):
    with Graph("mistake") as g:
        x = g.input("x", "float32", ["batch", 4])
        with pytest.raises(
            BuildError, match=f"^test_mistakes.py:{mistake.__code__.co_firstlineno}: .*({message})"
        ):
            mistake(x)
        g.output(y=-x)
    compilation = passlens.compile(g, input_shape={"x": (3, 4)}, precision="origin")
    np.testing.assert_array_equal(compilation.run({"x": floats(3, 4)})["y"], -floats(3, 4))


@pytest.mark.parametrize(
    ("mistake", "text"),
    [
        (lambda x: x @ x, "[MatMul_0] y = MatMul(x, x)"),
        (lambda x: ops.softmax(x, 5), "[Softmax_0] y = Softmax<axis=5>(x)"),
        (ops.logical_not, "[Not_0] y = Not(x)"),
    ],
)
def test_the_diagnostic_is_the_one_that_a_file_gets(mistake, text):
    with Graph("mistake") as g, pytest.raises(BuildError) as raised:
        mistake(g.input("x", "float32", [2, 3]))
    ours = raised.value.diagnostic
    model = parse(f"g (float[2,3] x) => (float[] y) {{ {text} }}", 23)
    [theirs] = [each for each in passlens.compile(model).diagnostics if each.is_error]
    assert (ours.code, ours.message, ours.hint) == (theirs.code, theirs.message, theirs.hint)
    assert ours.message in str(raised.value)


def test_a_graph_runs_only_after_output_and_grows_only_before():
    with Graph("early") as g:
        x = g.input("x", "float32", [2])
        with pytest.raises(PasslensError, match=r"end it with output\(\)"):
            passlens.compile(g)
        g.output(x)
        with pytest.raises(BuildError, match="has ended"):
            x + 1
    with pytest.raises(BuildError, match="no graph is being built"):
        ops.constant(1)
