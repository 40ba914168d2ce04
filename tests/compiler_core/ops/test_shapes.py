"""How much the inferers keep of symbolic sizes, and what they say when shapes do not fit."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import DType, Sym, TensorDesc
from compiler_core.metadef import Code
from compiler_core.metadef.validation import validate_graph, validate_node
from compiler_core.onnx import import_model
from tests.helpers.dice import Case, i64
from tests.helpers.op_checks import REGISTRY
from tests.helpers.support import parse

CONSTANTS = """int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] minus = {-1},
    int64 first = {0}, int64 step = {1}, int64[1] far = {9223372036854775807}, int64[2] heads = {4, 8},
    float[4] twice = {1, 1, 2, 2}"""


def inferred(inputs, body):
    model = parse(f"g ({inputs}) => (y) <{CONSTANTS}> {{ {body} }}", opset=23)
    return validate_graph(import_model(model), REGISTRY)


SEQ = "s = Shape<start=1, end=2>(x)"
TOKENS, IMAGE = "float[b,n,32] x", "float[b,3,h,w] x"


@pytest.mark.parametrize(
    ("inputs", "body", "expected"),
    [
        (TOKENS, "s = Shape<end=2>(x) t = Concat<axis=0>(s, heads) y = Reshape(x, t)", "b×n×4×8"),
        (TOKENS, "t = Concat<axis=0>(minus, heads) y = Reshape(x, t)", "b*n×4×8"),
        (TOKENS, "t = Concat<axis=0>(zero, minus, heads) y = Reshape(x, t)", "b×n×4×8"),
        (TOKENS, "s = Shape(x) t = ReduceProd(s) y = Reshape(x, t)", "32*b*n"),
        (TOKENS, "s = Shape(x) n = Gather(s, step) y = Range(first, n, step)", "n"),
        (TOKENS, f"{SEQ} t = Cast<to=6>(s) u = Cast<to=7>(t) v = Mul(u, two) y = ConstantOfShape(v)", "2*n"),
        (TOKENS, f"{SEQ} t = Div(s, two) y = ConstantOfShape(t)", "(n//2)"),
        (TOKENS, "y = Slice(x, one, far, one)", "b×(n-1)×32"),
        (TOKENS, "y = Slice(x, minus, far, one)", "b×1×32"),
        (TOKENS, "y = Slice(x, zero, two, one)", "b×min(2,n)×32"),
        (f"{TOKENS}, float[512,32] p", f"{SEQ} y = Slice(p, zero, s)", "min(512,n)×32"),
        (f"{TOKENS}, float[512,32] p", f"{SEQ} t = Slice(p, zero, s) y = Add(x, t)", "b×n×32"),
        (f"{TOKENS}, float[b,past,32] k", "y = Concat<axis=1>(k, x)", "b×(past+n)×32"),
        (
            f"{TOKENS}, float[b,past,32] k",
            "c = Concat<axis=1>(k, x) s = Shape<start=1, end=2>(k) e = Shape<start=1, end=2>(c)"
            " t = Squeeze(s) u = Squeeze(e) y = Range(t, u, step)",
            "n",
        ),
        (
            f"{TOKENS}, float[1,7] m",  # how PyTorch writes expand(n, -1)
            f"{SEQ} t = Concat<axis=0>(s, minus) e = Equal(t, minus) u = Where(e, one, t) y = Expand(m, u)",
            "n×7",
        ),
        ("float[a] x, float[b] z", "t = Add(x, z) y = Mul(t, x)", "max(a,b)"),
        (f"{IMAGE}, float[8,3,3,3] k", "y = Conv<pads=[1,1,1,1], strides=[1,2]>(x, k)", "b×8×h×((w+1)//2)"),
        (IMAGE, "t = Resize(x, , twice) y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(t)", "b×3×h×w"),
        (TOKENS, "y = NonZero(x)", "3×?"),
        (TOKENS, "y = Squeeze(x)", "any rank"),
    ],
)
def test_symbolic_sizes(inputs, body, expected):
    graph, found = inferred(inputs, body)
    assert found == []
    assert str(graph.desc(graph.results[0])).partition(" ")[2] == expected


@pytest.mark.parametrize(
    "op",
    [
        "Add",
        "Sub",
        "Mul",
        "Div",
        "Mod",
        "Max",
        "Min",
        "Equal",
        "Less",
        "LessOrEqual",
        "Greater",
        "GreaterOrEqual",
    ],
)
def test_arithmetic_on_sizes_holds_once_they_are_bound(op):
    a, b = Sym.named("a"), Sym.named("b")
    sizes = [-1, 1, 2, a, b, a + 1, a - 1, a - b, 2 * a, a + b, a // 2]
    graph = import_model(Case(op, 21, [i64(1), i64(1)]).model())
    [node], scalar = graph.operators, TensorDesc(DType.INT64, ())
    concrete, claims = validate_node(node, [scalar, scalar], REGISTRY)[0], 0
    for pair in product(sizes, repeat=2):
        descs = [replace(scalar, value=np.array(size, object)) for size in pair]
        claim = validate_node(node, descs, REGISTRY)[0].desc().integers
        claims += claim is not None
        for numbers in product([1, 2, 5], repeat=2) if claim else ():
            bound = dict(zip("ab", numbers, strict=True))
            inputs = [i64(eval(repr(size), dict(bound))) for size in pair]
            if inputs[1] or op not in ("Div", "Mod"):
                [result] = Interpreter(REGISTRY).run_node(concrete, [scalar, scalar], inputs)
                assert eval(repr(claim[0]), dict(bound)) == result, (pair, bound)
    assert claims > 20


@pytest.mark.parametrize("test", ["Equal(s, zero)", "Greater(s, zero)", "Min(s, one)"])
def test_a_test_for_an_empty_cache_is_left_to_run_time(test):
    graph, _ = inferred(TOKENS, f"{SEQ} y = {test}")
    assert graph.desc(graph.results[0]).constant is None


@pytest.mark.parametrize(
    ("inputs", "body", "where", "expected", "actual"),
    [
        ("float[2,3] x, float[4] z", "y = Add(x, z)", "axis -1", "3 or 1", "4"),
        ("float[2,3] x, float[4,5] z", "y = MatMul(x, z)", "B", "3", "4"),
        ("float[2,3] x, float[3,5] z, float[4] c", "y = Gemm(x, z, c)", "C", "2×5", "4"),
        (f"{IMAGE}, float[8,4,3,3] k", "y = Conv(x, k)", "X", "4", "3"),
        (f"{IMAGE}, float[8,3,3,3] k, float[7] c", "y = Conv(x, k, c)", "B", "8", "7"),
        (f"{IMAGE}, float[8,3,3,3] k", "y = Conv<pads=[1,1]>(x, k)", "pads", "4", "2"),
        (
            "float[1,1,2] x",
            "y = MaxPool<kernel_shape=[3]>(x)",
            "kernel_shape",
            "at most 2 plus the pads",
            "3",
        ),
        (f"{IMAGE}, float[4] c", "y = BatchNormalization(x, c, c, c, c)", "scale", "3", "4"),
        ("float[5,7] x", "y = Reshape(x, heads)", "shape", "35 elements", "[4, 8]"),
        ("float[2,3] x, float[2,4] z", "y = Concat<axis=0>(x, z)", "input 1", "3", "4"),
        ("float[2,3] x", "y = Softmax<axis=2>(x)", "axis", "-2 to 1", "2"),
        ("float[2,3] x", "y = Transpose<perm=[0,0]>(x)", "perm", "0 to 1, once each", "[0, 0]"),
        ("float[2,3] x", "y = Squeeze(x, one)", "data", "1", "3"),
        ("float[11] x", "y, z = Split(x, heads)", "split", "11", "12"),
        ("float[2,3] x", "y = Pad(x, heads)", "pads", "4", "2"),
        ("float[1] x", "y, z = TopK(x, two)", "K", "0 to 1", "2"),
        ("float[2,3] x", 'y = Einsum<equation="ij,ij,k">(x, x)', "equation", "", "ij,ij,k"),
        ("float[2,3] x", "y = Cast<to=99>(x)", "to", "an element type", "99"),
        ("float[2,3] x, float[4] s", "y = QuantizeLinear(x, s)", "y_scale", "3", "4"),
        ("float[1,3,2,4] q, float[1,2,2,4] k", "y = Attention(q, k, k)", "K", "a multiple of 2", "3"),
    ],
)
def test_a_misfit_says_where_and_what_was_expected(inputs, body, where, expected, actual):
    _, [found] = inferred(inputs, body)
    assert (found.code, found.where, found.expected, found.actual) == (
        Code.INFERENCE_FAILED,
        where,
        expected,
        actual,
    )
    assert found.hint
