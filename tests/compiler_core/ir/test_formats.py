"""Packing is compared with the formulas for an element's address, written out index by index."""

import numpy as np
import pytest

from compiler_core.ir import DType, Format, TensorDesc


def packed(shape, format, groups=1, dtype=DType.FLOAT32):
    array = (np.arange(np.prod(shape)) % 120 + 1).reshape(shape).astype(dtype.numpy)
    desc = TensorDesc(dtype, shape).lower(format=format, groups=groups)
    stored = desc.pack(array)
    assert stored.shape == desc.shape and stored.flags.c_contiguous
    assert np.array_equal(desc.unpack(stored), array)
    assert np.count_nonzero(stored) == array.size  # so all the padding is zero
    return array, stored


@pytest.mark.parametrize(
    ("shape", "format", "expected"),
    [
        ((1, 3, 640, 640), Format.NC1HWC0, (1, 1, 640, 640, 16)),
        ((8192, 768), Format.FRACTAL_NZ, (48, 512, 16, 16)),
        ((64, 3, 7, 7), Format.FRACTAL_Z, (49, 4, 16, 16)),
    ],
)
def test_shapes_are_those_of_real_profiles(shape, format, expected):
    desc = TensorDesc(DType.FLOAT32, shape).lower(DType.FLOAT16, format)
    assert desc.shape == expected
    assert desc.origin == TensorDesc(DType.FLOAT32, shape)
    assert desc.padding_bytes == 2 * (np.prod(expected) - np.prod(shape))


@pytest.mark.parametrize(("dtype", "c0"), [(DType.FLOAT16, 16), (DType.INT8, 32)])
def test_nc1hwc0(dtype, c0):
    array, stored = packed((2, 35, 2, 3), Format.NC1HWC0, dtype=dtype)
    for (n, c, h, w), value in np.ndenumerate(array):
        assert stored[n, c // c0, h, w, c % c0] == value


def test_fractal_nz():
    array, stored = packed((2, 19, 35), Format.FRACTAL_NZ)
    for (batch, m, n), value in np.ndenumerate(array):
        assert stored[batch, n // 16, m // 16, m % 16, n % 16] == value


def test_fractal_z():
    array, stored = packed((18, 20, 2, 3), Format.FRACTAL_Z)
    for (out, c, h, w), value in np.ndenumerate(array):
        assert stored[(c // 16 * 2 + h) * 3 + w, out // 16, out % 16, c % 16] == value


@pytest.mark.parametrize(("groups", "ins", "outs", "merged"), [(40, 1, 1, 16), (5, 4, 8, 4), (3, 6, 2, 3)])
def test_grouped_fractal_z_puts_groups_on_the_diagonal(groups, ins, outs, merged):
    array, stored = packed((groups * outs, ins, 1, 2), Format.FRACTAL_Z, groups)
    blocks = -(-merged * ins // 16)
    for (out, c, _, w), value in np.ndenumerate(array):
        which, place = divmod(out // outs, merged)
        row, column = place * outs + out % outs, place * ins + c
        assert stored[(which * blocks + column // 16) * 2 + w, row // 16, row % 16, column % 16] == value
