import numpy as np
import pytest

from compiler_core.ir import DType, Format
from compiler_core.support.errors import PasslensError
from passlens.teaching.addresses import addresses
from passlens.teaching.layout_functions import explore


def by_formula(shape, format, block):
    """From the formats' definitions, with no packing."""
    (_, C, H, W), (n, c, h, w) = shape, np.indices(shape)
    c1, n1, h1, w1 = -(-C // block), -(-shape[0] // 16), -(-H // 16), -(-W // block)
    return {
        Format.NCHW: ((n * C + c) * H + h) * W + w,
        Format.NHWC: ((n * H + h) * W + w) * C + c,
        Format.NC1HWC0: (((n * c1 + c // block) * H + h) * W + w) * block + c % block,
        Format.FRACTAL_Z: (((c // block * H + h) * W + w) * n1 * 16 + n) * block + c % block,
        Format.FRACTAL_NZ: (((n * C + c) * w1 + w // block) * h1 * 16 + h) * block + w % block,
    }[format]


@pytest.mark.parametrize("format", ["NCHW", "NHWC", "NC1HWC0", "FRACTAL_Z", "FRACTAL_NZ"])
@pytest.mark.parametrize(("dtype", "block"), [(DType.FLOAT16, 16), (DType.INT8, 32)])
@pytest.mark.parametrize("shape", [(1, 3, 2, 4), (17, 33, 2, 3), (2, 2, 18, 35)])
def test_every_element_lies_where_its_formula_says(shape, format, dtype, block):
    found = addresses(shape, Format(format), dtype)
    np.testing.assert_array_equal(found.of, by_formula(shape, Format(format), block))


def test_the_explorer_gives_address_padding_and_span():
    rows = {each["name"]: each for each in explore("[1, 20, 2, 2]", "0 17 0 1", "float16")["formats"]}
    shown = [rows["NC1HWC0"][key] for key in ("address", "byte", "stored", "padding", "span")]
    assert shown == [81, 162, 128, 48, 68]


@pytest.mark.parametrize(
    ("shape", "element", "message"),
    [
        ("3x3", "", "four whole numbers"),
        ("1x0x2x2", "", "no elements"),
        ("1x3x2x2", "0,3,0,0", "c runs from 0 to 2"),
        ("999x999x999x999", "", "takes over"),
    ],
)
def test_the_explorer_says_what_is_wrong(shape, element, message):
    with pytest.raises(PasslensError, match=message):
        explore(shape, element, "float16")
