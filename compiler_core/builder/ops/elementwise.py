"""Arithmetic, comparisons and logic, with NumPy's broadcasting; and the matrix product."""

from collections.abc import Callable

from compiler_core.builder.errors import BuildError
from compiler_core.builder.promotion import ValueLike, cast_to, promote, weak
from compiler_core.builder.staging import common_device, stage, tensor
from compiler_core.builder.types import DTypeLike, as_choice, as_dtype, as_float, as_int
from compiler_core.builder.value import Value
from compiler_core.ir import DType


def unary(name: str, op: str, doc: str) -> Callable[[Value], Value]:
    def function(x: Value) -> Value:
        return stage(op, tensor(x, name))

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


def _binary(name: str, op: str, doc: str) -> Callable[[ValueLike, ValueLike], Value]:
    def function(lhs: ValueLike, rhs: ValueLike) -> Value:
        return stage(op, *promote(name, lhs, rhs))

    function.__name__, function.__qualname__, function.__doc__ = name, name, doc
    return function


add = _binary("add", "Add", "lhs + rhs.")
sub = _binary("sub", "Sub", "lhs - rhs.")
mul = _binary("mul", "Mul", "lhs * rhs.")
pow = _binary("pow", "Pow", "lhs ** rhs.")
equal = _binary("equal", "Equal", "lhs == rhs.")
less = _binary("less", "Less", "lhs < rhs.")
less_equal = _binary("less_equal", "LessOrEqual", "lhs <= rhs.")
greater = _binary("greater", "Greater", "lhs > rhs.")
greater_equal = _binary("greater_equal", "GreaterOrEqual", "lhs >= rhs.")
logical_and = _binary("logical_and", "And", "lhs & rhs, of booleans.")
logical_or = _binary("logical_or", "Or", "lhs | rhs, of booleans.")
logical_xor = _binary("logical_xor", "Xor", "lhs ^ rhs, of booleans.")
matmul = _binary("matmul", "MatMul", "lhs @ rhs, as in NumPy. Narrow floats accumulate in float32.")

logical_not = unary("logical_not", "Not", "~x, of booleans.")
negate = unary("negate", "Neg", "-x.")
abs = unary("abs", "Abs", "The absolute value.")
sign = unary("sign", "Sign", "-1, 0 or 1.")
exp = unary("exp", "Exp", "e to the power of x.")
log = unary("log", "Log", "The natural logarithm.")
log1p = unary("log1p", "Log1p", "log(1 + x), accurate near zero.")
sqrt = unary("sqrt", "Sqrt", "The square root.")
sin = unary("sin", "Sin", "The sine.")
cos = unary("cos", "Cos", "The cosine.")
tanh = unary("tanh", "Tanh", "The hyperbolic tangent.")
atanh = unary("atanh", "Atanh", "The inverse hyperbolic tangent.")
erf = unary("erf", "Erf", "The error function.")
floor = unary("floor", "Floor", "Rounds down.")
ceil = unary("ceil", "Ceil", "Rounds up.")
round = unary("round", "Round", "Rounds to the nearest integer, and halves to the even one.")
is_nan = unary("is_nan", "IsNaN", "Whether each element is NaN.")
is_inf = unary("is_inf", "IsInf", "Whether each element is infinite.")
relu = unary("relu", "Relu", "max(x, 0).")
sigmoid = unary("sigmoid", "Sigmoid", "1 / (1 + exp(-x)).")
silu = unary("silu", "Swish", "x * sigmoid(x).")
softplus = unary("softplus", "Softplus", "log(1 + exp(x)).")
hard_swish = unary("hard_swish", "HardSwish", "x * clip(x / 6 + 1 / 2, 0, 1).")


def cast(x: Value, dtype: DTypeLike) -> Value:
    """x in another dtype. It may round, truncate or overflow."""
    return cast_to(tensor(x, "cast"), as_dtype(dtype))


def not_equal(lhs: ValueLike, rhs: ValueLike) -> Value:
    """lhs != rhs."""
    return logical_not(stage("Equal", *promote("not_equal", lhs, rhs)))


def div(lhs: ValueLike, rhs: ValueLike) -> Value:
    """lhs / rhs, of floats. The quotient of integers would need a dtype that neither has."""
    x, y = promote("div", lhs, rhs)
    if not x.dtype.is_float:
        raise BuildError(f"/ would turn {x.dtype} into a float; cast an operand, or use //")
    return stage("Div", x, y)


def mod(lhs: ValueLike, rhs: ValueLike) -> Value:
    """lhs % rhs, with the sign of rhs, as in Python."""
    x, y = promote("mod", lhs, rhs)
    if not x.dtype.is_float:
        return stage("Mod", x, y)
    rest = stage("Mod", x, y, fmod=1)  # with the sign of x
    return where((rest != 0) & ((rest < 0) ^ (y < 0)), rest + y, rest)


def floor_div(lhs: ValueLike, rhs: ValueLike) -> Value:
    """lhs // rhs, rounded down, as in Python."""
    x, y = promote("floor_div", lhs, rhs)
    if x.dtype.is_unsigned:
        return stage("Div", x, y)
    rest = stage("Mod", x, y, fmod=1)
    towards_zero = round(stage("Div", x - rest, y)) if x.dtype.is_float else stage("Div", x, y)
    return towards_zero - cast_to((rest != 0) & ((rest < 0) ^ (y < 0)), x.dtype)


def rsqrt(x: Value) -> Value:
    """1 / sqrt(x)."""
    return stage("Reciprocal", sqrt(x))


def trunc(x: Value) -> Value:
    """Rounds towards zero."""
    return where(tensor(x, "trunc") < 0, ceil(x), floor(x))


def gelu(x: Value, approximate: str = "none") -> Value:
    """x times the normal distribution function of x: exactly, by "tanh", or "quick", by a sigmoid."""
    approximate = as_choice(approximate, "approximate", ("none", "tanh", "quick"))
    if approximate == "quick":
        return stage("Swish", tensor(x, "gelu"), alpha=1.702)
    return stage("Gelu", tensor(x, "gelu"), approximate=approximate)


def leaky_relu(x: Value, alpha: float = 0.01) -> Value:
    """x where it is positive, and alpha * x elsewhere."""
    return stage("LeakyRelu", tensor(x, "leaky_relu"), alpha=as_float(alpha, "alpha"))


def clip(x: Value, low: ValueLike = None, high: ValueLike = None) -> Value:
    """x kept between two scalars. `clip(x, 0, 6)` is ReLU6."""
    x = tensor(x, "clip")
    bounds = [
        each if each is None or isinstance(each, Value) else weak(each, x.dtype, x) for each in (low, high)
    ]
    return stage("Clip", x, *bounds)


def softmax(value: Value, axis: int = -1) -> Value:
    """exp(x), scaled to a sum of 1 along an axis."""
    return stage("Softmax", tensor(value, "softmax"), axis=as_int(axis, "an axis"))


def logsoftmax(value: Value, axis: int = -1) -> Value:
    """The logarithm of `softmax`."""
    return stage("LogSoftmax", tensor(value, "logsoftmax"), axis=as_int(axis, "an axis"))


def where(condition: ValueLike, x: ValueLike, y: ValueLike) -> Value:
    """x where the condition holds, and y elsewhere. All three are broadcast."""
    common_device("where", [condition, x, y])
    x, y = promote("where", x, y)
    return stage("Where", condition if isinstance(condition, Value) else weak(condition, DType.BOOL, x), x, y)
