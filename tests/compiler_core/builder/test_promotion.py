"""Which dtype an op takes, and which numbers a dtype takes."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest

import passlens
from passlens import BuildError, Graph, TensorType, ops
from tests.helpers.building import assert_gives, floats

# The row's dtype with the column's, and a dash where that is an error.
TABLE = """
      bool  u8   u16  u32  i8   i16  i32  i64  f16  bf16 f32  f64
bool  bool  u8   u16  u32  i8   i16  i32  i64  f16  bf16 f32  f64
u8    u8    u8   u16  u32  -    i16  i32  i64  f16  bf16 f32  f64
u16   u16   u16  u16  u32  -    -    i32  i64  f16  bf16 f32  f64
u32   u32   u32  u32  u32  -    -    -    i64  -    -    f32  f64
i8    i8    -    -    -    i8   i16  i32  i64  f16  bf16 f32  f64
i16   i16   i16  -    -    i16  i16  i32  i64  f16  bf16 f32  f64
i32   i32   i32  i32  -    i32  i32  i32  i64  -    -    f32  f64
i64   i64   i64  i64  i64  i64  i64  i64  i64  -    -    -    f64
f16   f16   f16  f16  -    f16  f16  -    -    f16  -    f32  f64
bf16  bf16  bf16 bf16 -    bf16 bf16 -    -    -    bf16 f32  f64
f32   f32   f32  f32  f32  f32  f32  f32  -    f32  f32  f32  f64
f64   f64   f64  f64  f64  f64  f64  f64  f64  f64  f64  f64  f64
"""


@pytest.fixture
def g():
    with Graph("promotion") as graph:
        yield graph


def test_the_table(g):
    names, *rows = (line.split() for line in TABLE.strip().splitlines())
    values = {name: g.input(name, name, [2]) for name in names}
    for (first, *results), column in product(rows, range(len(names))):
        try:
            found = ops.concat([values[first], values[names[column]]]).dtype.short
        except BuildError:
            found = "-"
        assert found == results[column], (first, names[column])


def test_operands_are_converted_before_the_op():
    arrays = np.uint8([200, 3]), np.int16([-300, 100]), np.float16([0.5, 2]), np.array([True, False])
    assert_gives(
        lambda u, i, f, b: [u * i, u + f, b + i, u > i, f * np.float64([2, 4]), i + np.int64([1, 2])],
        lambda u, i, f, b: [u * i, u + f, b + i, u > i, f * np.float16([2, 4]), i + np.int16([1, 2])],
        *arrays,
    )


@pytest.mark.parametrize(
    ("dtype", "fitting", "unfit"),
    [
        (
            "float32",
            [16777216, 16777218, 0.1, 16777217.0, -np.inf, True],
            [16777217, 1e39, 10**400, 2**63 + 1],
        ),
        ("float16", [2048, 65504, 1e-9, np.float64([0.1])], [2049, 65520.0, np.int32([1, 2049])]),
        ("bfloat16", [256, 1e38], [257]),
        ("float64", [2**53, 2**70], [2**53 + 1, np.int64([2**62 + 1])]),
        ("int8", [-128, 127, [1, 2], np.int64([5])], [128, -129, 0.5, 2.0, np.uint8([200])]),
        ("uint8", [0, 255], [-1, 256]),
        ("uint64", [2**64 - 1, [0, 2**64 - 1]], [2**64, [-1, 2**63]]),
    ],
)
def test_a_weak_operand_must_be_representable(g, dtype, fitting, unfit):
    x = g.input("x", dtype, [2])
    for operand in fitting:
        assert (x + operand).dtype is (operand + x).dtype is x.dtype
    for operand in unfit:
        with pytest.raises(BuildError):
            x + operand


def test_some_operand_must_be_strong_and_all_on_one_device(g):
    x, y = g.input("x", "float32", [2]), g.input("y", "float32", [2], device=1)
    with pytest.raises(BuildError, match="no operand of add is a value"):
        ops.add(1, floats(2))
    with pytest.raises(BuildError, match="no operand of where"):
        ops.where(x > 0, 1.0, 0.0)
    with pytest.raises(BuildError, match="devices 0 and 1"):
        x * y
    assert (y * 2).device == 1


def test_constants_keep_their_values_and_are_copies(g):
    array = np.array([1.5, 2], ml_dtypes.bfloat16)
    given = [array, 3, 0.1, [[True]], np.array([1, 2], ">i2")]
    g.output(*map(ops.constant, given), ops.constant([255, 0], "uint8"), ops.constant(16777217, "float32"))
    expected = [array.copy(), np.int64(3), np.float32(0.1), np.array([[True]]), np.int16([1, 2])]
    expected += [np.uint8([255, 0]), np.float32(16777216)]
    array[0] = 9
    for actual, wanted in zip(passlens.compile(g).run().values(), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted, strict=True)


@pytest.mark.parametrize(
    ("value", "dtype", "message"),
    [
        (256, "uint8", "256 is out of the range of uint8"),
        ([0, 2], "bool", "2 is out of the range of bool"),
        (1e5, "float16", "out of the range of float16"),
        (1.5, "int32", "not a whole number"),
        (2**63, None, "out of the range of int64"),
        ([[1, 2], [3]], "int32", "rectangular"),
        (np.zeros(2), "float32", "is float64, not float32"),
        ([1], "int4", "narrower than a byte"),
        (np.zeros(2, ml_dtypes.float4_e2m1fn), None, "narrower than a byte"),
        ("text", None, "real numbers"),
        (1, "flaot32", "float32"),
    ],
)
def test_a_constant_is_checked(g, value, dtype, message):
    with pytest.raises(BuildError, match=message):
        ops.constant(value, dtype)


def test_an_external_weight_has_one_type_and_a_sound_alignment(g):
    kind = TensorType("float32", [2])
    assert ops.constant_external("w", kind).type == ops.constant_external("w", kind, align=64).type == kind
    with pytest.raises(BuildError, match="was declared as"):
        ops.constant_external("w", TensorType("float16", [2]))
    with pytest.raises(BuildError, match="power of two"):
        ops.constant_external("v", kind, align=48)
    with pytest.raises(BuildError, match="must be numbers"):
        ops.constant_external("v", TensorType("float32", ["batch"]))
