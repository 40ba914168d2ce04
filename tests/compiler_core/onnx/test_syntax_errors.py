import pytest

from compiler_core.onnx import parse_text
from compiler_core.support.errors import PasslensError

TEXT = """<ir_version: 10, opset_import: ["" : 18]>
g (float[8] x, float[8] w) => (float[8] y)
<float[2] c = {1, 2},
 float[2] d = {3, 4}>
{
  # größer: a "comment
  [größe] t = Add (x, w)
  [b] u = LeakyRelu <alpha = 0.1> (t)
  [p] v = Pad <mode = "edge"> (u, c)
  y = Mul (u, w)
}
""".replace("[größe]", '["größe"]')


@pytest.mark.parametrize(
    ("old", "new", "line", "problem"),
    [
        ("(x, w)", "(x, w", 7, "a comma or `)` is missing after `w`"),
        ("(x, w)", "(x w)", 7, "is missing after `x`"),
        ("(u, w)", "(u, w", 10, "`)` is missing"),
        ("(float[8] y)", "(float[8] y", 2, "`)` is missing"),
        ("{1, 2},", "{1, 2}", 3, "a comma or `>` is missing"),
        ("{1, 2}", "{1, 2", 3, "`}` is missing"),
        ("w)\n}", "w)\n", 10, "a closing `}` is missing"),
        ('"edge"', '"edge', 9, "this quote is not closed"),
        ('"" : 18', '" : 18', 1, "this quote is not closed"),
        ("float[8] x", "flaot[8] x", 2, "flaot is not a dtype (did you mean float?)"),
        ("float[2] d", "float32[2] d", 4, "float32 is not a dtype (did you mean float?)"),
        ("  y = Mul", "  k = Constant <value = flot[1] {1}> () y = Mul", 10, "flot is not a dtype"),
        ("  y = Mul", "  k = Constant <value = float32 {1}> () y = Mul", 10, "float32 is not a dtype"),
        ("  y = Mul", "  ) y = Mul", 10, "Expected character ="),
    ],
)
def test_the_line_with_the_mistake_is_named(old, new, line, problem):
    with pytest.raises(PasslensError) as raised:
        parse_text(TEXT.replace(old, new, 1))
    assert f"line {line}," in str(raised.value) and problem in str(raised.value)
