"""`sink_transpose` comes before `recognize`, and must not tear a formula apart."""

import pytest

import passlens
from compiler_core.passes.graph.simplify_layouts import REACH
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_onnxruntime

FORMULAS = {
    "Gelu": "d = Div(t, root)  e = Erf(d)  f = Add(e, one)  m = Mul(t, f)  r = Mul(m, half)",
    "HardSwish": "e = HardSigmoid <alpha = 0.16666667> (t)  r = Mul(t, e)",
    "RMSNormalization": "s = Mul(t, t) v = ReduceMean(s, last) p = Add(v, half) q = Sqrt(p) r = Div(t, q)",
    "Softmax": "e = Exp(t)  s = ReduceSum(e, last)  r = Div(e, s)",
}


def compiled(body):
    """`body` makes y of t, the channels-last result of a convolution."""
    model = parse(f"""g (float[1,2,3,4] x, float[2,2,1,1] w) => (float[a,b,c,d] y)
        <float root = {{1.4142135}}, float one = {{1}}, float half = {{0.5}}, int64[1] last = {{-1}}>
        {{ conv = Conv(x, w)  t = Transpose <perm = [0, 2, 3, 1]> (conv)  {body} }}""")
    compilation = passlens.compile(model, precision="origin")
    assert_sound_trace(compilation)
    inputs = compilation.input_values()
    assert_same_outputs(compilation.run(inputs), run_onnxruntime(model, inputs))
    return compilation


@pytest.mark.parametrize("name", FORMULAS)
@pytest.mark.parametrize("turned_back", [False, True])
def test_a_formula_is_still_recognised(name, turned_back):
    end = "y = Transpose <perm = [0, 3, 1, 2]> (r)" if turned_back else "y = Identity(r)"
    ops = [node.op for node in compiled(f"{FORMULAS[name]}  {end}").trace["recognize"].graph.operators]
    cancels = turned_back and name in ("Gelu", "HardSwish")
    assert ops == ["Conv", *["Transpose"] * (not cancels), name, *["Transpose"] * (turned_back > cancels)]


def test_a_long_chain_is_followed_only_so_far():
    chain = "  ".join(f"t{index + 1} = Tanh(t{index})" for index in range(3 * REACH))
    step = compiled(f"t0 = Tanh(t)  {chain}  y = Tanh(t{3 * REACH})").trace["simplify"]
    assert len(step.rewrites) == REACH + 1
