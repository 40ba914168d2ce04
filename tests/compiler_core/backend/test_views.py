import itertools

import numpy as np
import pytest

from compiler_core.backend.views import bytes_agree
from compiler_core.ir import DType, Format, TensorDesc

FORMATS = (Format.ND, Format.NHWC, Format.NC1HWC0, Format.FRACTAL_NZ)


@pytest.mark.parametrize(
    "shapes",
    [
        [
            (1, 1024, 1, 1),
            (1, 1024),
            (32, 32),
            (1, 32, 32),
            (64, 16),
            (2, 32, 16),
            (2, 16, 2, 16),
            (2, 16, 32, 1),
        ],
        [(1, 32, 4, 8), (1, 32, 8, 4), (1, 1, 32, 32), (2, 16, 32), (16, 64), (4, 16, 4, 4), (1024,)],
        [
            (2, 3, 4, 5),
            (2, 3, 5, 4),
            (3, 2, 4, 5),
            (6, 4, 5),
            (24, 5),
            (1, 1, 24, 5),
            (1, 120, 1, 1),
            (1, 120),
        ],
    ],
)
def test_bytes_agree_exactly_when_packing_gives_the_same_bytes(shapes):
    stored = {}
    for shape, format in itertools.product(shapes, FORMATS):
        if format.fits_rank(len(shape)):
            desc = TensorDesc(DType.INT32, shape).lower(format=format)
            stored[desc] = desc.pack(
                np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)
            ).tobytes()
    packed_views = 0
    for a, b in itertools.permutations(stored, 2):
        if bytes_agree(a, b):
            assert stored[a] == stored[b], (a, b)
            packed_views += not a.format.is_plain
        elif not a.padding_bytes:  # padded tensors may agree by luck, which we need not see
            assert stored[a] != stored[b], (a, b)
    assert packed_views


def test_another_dtype_or_an_unknown_size_is_no_view():
    assert not bytes_agree(TensorDesc(DType.INT32, (4,)), TensorDesc(DType.FLOAT32, (4,)))
    assert not bytes_agree(TensorDesc(DType.INT32, None), TensorDesc(DType.INT32, (4,)))
