"""The six checks."""

import numpy as np
import pytest

from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import DType, Sym, TensorDesc
from compiler_core.metadef import Attribute, Code, Op, Port, Severity, Tier
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import import_model
from compiler_core.ops import builtin_registry
from compiler_core.support.errors import PasslensError
from tests.helpers.support import parse

INPUTS = "float[N,3] x, int64[N,3] i, float[4,5] w, float[1,1,4,4] image"


def validated(nodes, outputs="y", opset=18, registry=None):
    model = parse(f"g ({INPUTS}) => ({outputs}) {{ {nodes} }}", opset)
    return validate_graph(import_model(model), registry or builtin_registry())


@pytest.mark.parametrize(
    ("node", "code", "where", "said"),
    [
        ("y = Rellu(x)", Code.UNKNOWN_OP, "", "Did you mean Relu"),
        ("y = Gelu(x)", Code.UNKNOWN_OP, "", "only after opset 18"),
        ("y = Add(x)", Code.INPUT_COUNT, "B", "takes 2 inputs but has 1"),
        ('y = Add("", x)', Code.INPUT_COUNT, "A", "A is missing"),
        ("y = Relu(x, x)", Code.INPUT_COUNT, "", "takes 1 input but has 2"),
        ("y, z = Relu(x)", Code.OUTPUT_COUNT, "", "takes 1 output but has 2"),
        ("y = Sigmoid(i)", Code.INPUT_DTYPE, "X", "is int64 but must be"),
        ("y = Add(x, i)", Code.INPUT_DTYPE, "B", "must be float32, as A is"),
        ("y = Concat(x, x)", Code.ATTRIBUTE_MISSING, "axis", "needs the attribute axis"),
        ("y = Softmax <axes = 1> (x)", Code.ATTRIBUTE_UNKNOWN, "axes", "Did you mean axis"),
        ("y = Softmax <axis = 1.0> (x)", Code.ATTRIBUTE_TYPE, "axis", "must be of type int"),
        ("y = Conv <strides = [0, 1]> (image, image)", Code.ATTRIBUTE_RANGE, "strides", "at least 1"),
        ("y = MatMul(x, w)", Code.INFERENCE_FAILED, None, "MatMul"),
    ],
)
def test_each_fault_has_its_code(node, code, where, said):
    graph, [found] = validated(f"[bad] {node}")
    assert (found.code, found.node, found.is_error) == (code, "bad", True)
    assert where in (None, found.where)
    assert said in f"{found.message} {found.hint}"
    assert graph.find("bad").outputs is None


def test_a_packed_tensor_goes_only_where_the_schema_lists_its_format():
    _, [found] = validated('p = passlens.TransData <format = "NC1HWC0"> (image)  [bad] y = Det(p)')
    assert (found.code, found.node, found.actual) == (Code.INPUT_FORMAT, "bad", "NC1HWC0")


@pytest.mark.parametrize("declared", ["float[N,4] y", "int32[N,3] y", "float[N] y"])
def test_an_output_is_compared_with_its_declaration(declared):
    _, [found] = validated("y = Relu(x)", declared)
    assert (found.code, found.is_error, found.actual) == (Code.EDGE_MISMATCH, True, "f32 N×3")


def test_a_stale_inner_shape_is_only_a_warning():
    model = parse("g (float[2] x) => (float[2] y) <float[9] a> { a = Relu(x)  y = Neg(a) }")
    _, [found] = validate_graph(import_model(model), builtin_registry())
    assert (found.code, found.where, found.severity) == (Code.EDGE_MISMATCH, "a", Severity.WARNING)


def test_independent_failures_are_all_found_and_nothing_downstream_is_blamed():
    graph, found = validated("""
        [p] a = Add(x, i)  [q] b = MatMul(x, w)  [r] c = Softmax <axis = 1.0, beta = 2> (x)
        [fine] d = Relu(x)  [after] e = Sum(a, b, c, d)  [own] y = Concat(e, e)""")
    assert [each.node for each in found] == ["p", "q", "r", "r", "own"]
    assert [node.name for node in graph.operators if node.outputs] == ["fine"]


def test_a_deprecated_op_is_a_warning():
    graph, [found] = validated("y = Scatter(x, i, x)", opset=11)
    assert (found.code, found.severity) == (Code.DEPRECATED_OP, Severity.WARNING)
    assert graph.operators[0].outputs


@pytest.mark.parametrize(("opset", "axis"), [(11, 1), (13, -1)])
def test_a_default_is_that_of_the_models_own_opset(opset, axis):
    assert builtin_registry().find("Softmax", opset).defaults["axis"] == axis


def test_sizes_travel_as_values_to_a_reshape():
    graph, found = validated("""
        n = Shape <end = 1> (x)  rest = Constant <value_ints = [1, -1]> ()
        target = Concat <axis = 0> (rest, n)  y = Reshape(x, target)""")
    assert found == [] and graph.desc(graph.results[0]).shape == (1, 3, Sym.named("N"))


def test_unknown_sizes_are_not_taken_for_equal():
    graph, _ = validated("y = NonZero(x)  z = NonZero(i)", "y, z")
    y, z = (graph.desc(ref).shape for ref in graph.results)
    assert y[0] == z[0] == 2 and y[1] != z[1]


class Shrink2(Op):
    """Claims one element more than it gives, or divides by zero."""

    inputs = (Port("X"),)
    attributes = {"parts": Attribute(int, 1)}

    def infer(self, site, x):
        return TensorDesc(DType.FLOAT32, (3 // site["parts"],))

    def evaluate(self, site, x):
        return np.zeros(2)


def test_an_extended_registry_leaves_the_built_in_one_alone():
    assert builtin_registry().extended([Shrink2]).find("Shrink2").tier is Tier.NATIVE
    assert builtin_registry().find("Shrink2") is None


def test_an_inferer_that_raises_is_a_diagnostic_with_its_line():
    registry = builtin_registry().extended([Shrink2])
    _, [found] = validated("y = Shrink2 <parts = 0> (x)", registry=registry)
    assert "ZeroDivisionError" in found.message and "test_validation.py:" in found.message


def test_the_interpreter_catches_a_wrong_inferer():
    registry = builtin_registry().extended([Shrink2])
    graph, _ = validated("[liar] y = Shrink2(x)", registry=registry)
    with pytest.raises(PasslensError, match=r"liar \(Shrink2\) gave 2 where f32 3 was inferred"):
        Interpreter(registry).run(graph, [np.zeros((1, 3), np.float32), None, None, None])
