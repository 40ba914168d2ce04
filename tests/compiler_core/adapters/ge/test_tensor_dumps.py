import struct
from itertools import product

import numpy as np
import pytest

from compiler_core.adapters.ge.layouts import unpacked
from compiler_core.adapters.ge.tensor_dumps import read_tensor_dumps
from compiler_core.adapters.ge.tensors import format_named
from passlens import PasslensError
from tests.helpers.chip import packed
from tests.helpers.chip_files import Stored, dump_bytes, field, shape

NAME = "Conv2D.a_b.7.2.1704081600000000"
VALUES = np.arange(2 * 19 * 3 * 5, dtype=np.float16).reshape(2, 19, 3, 5)
GOOD = dump_bytes(
    "a/b",
    [Stored(VALUES, "NCHW", ())],
    [Stored(packed(VALUES, "NC1HWC0"), "NC1HWC0", VALUES.shape, ("b", 1))],
)


def test_a_dump_gives_its_inputs_outputs_and_origins(tmp_path):
    (tmp_path / NAME).write_bytes(GOOD)
    [dump] = read_tensor_dumps([tmp_path])
    assert (dump.name, dump.type, dump.task, dump.outputs[0].origin) == ("a/b", "Conv2D", (7, 2), ("b", 1))
    for each in (*dump.inputs, *dump.outputs):
        np.testing.assert_array_equal(each.read(), VALUES, strict=True)


def test_long_names_are_looked_up_and_the_last_file_of_a_kernel_counts(tmp_path):
    (tmp_path / "Conv2D.a_b.7.1704081500000000").write_bytes(dump_bytes("a/b", [], []))
    (tmp_path / "42").write_bytes(GOOD)
    (tmp_path / "mapping.csv").write_text(f"\ufeffFiles\r\n\r\n42;{NAME}.1.0.0.3\r\n")
    assert [len(dump.outputs) for dump in read_tensor_dumps([tmp_path])] == [1]
    (tmp_path / "mapping.csv").unlink()
    with pytest.raises(PasslensError, match=r"mapping\.csv is missing, or does not say which kernel 42"):
        read_tensor_dumps([tmp_path])


def test_several_runs_are_not_mixed(tmp_path):
    for run in "01":
        (tmp_path / run).mkdir()
        (tmp_path / run / NAME).write_bytes(GOOD)
    with pytest.raises(PasslensError, match=r"2 runs \(0, 1\); name the one"):
        read_tensor_dumps([tmp_path])


@pytest.mark.parametrize(
    ("format", "stored", "sizes", "order", "place"),
    [
        ("NC1HWC0", (2, 2, 3, 5, 16), (2, 3, 5, 19), "NHWC", lambda n, h, w, c: (n, c // 16, h, w, c % 16)),
        ("NC1HWC0", (2, 2, 3, 5, 32), (2, 40, 3, 5), "", lambda n, c, h, w: (n, c // 32, h, w, c % 32)),
        ("NC1HWC0", (2, 2, 1, 1, 16), (2, 20), "ND", lambda n, c: (n, c // 16, 0, 0, c % 16)),
        ("NC1HWC0_C04", (1, 1, 2, 2, 4), (1, 3, 2, 2), "NCHW", lambda n, c, h, w: (n, 0, h, w, c)),
        (
            "NDC1HWC0",
            (1, 3, 2, 2, 2, 16),
            (1, 17, 3, 2, 2),
            "NCDHW",
            lambda n, c, d, h, w: (n, d, c // 16, h, w, c % 16),
        ),
        (
            "FRACTAL_NZ",
            (3, 3, 2, 16, 8),
            (3, 20, 17),
            "ND",
            lambda b, m, n: (b, n // 8, m // 16, m % 16, n % 8),
        ),
        (
            "FRACTAL_Z",
            (12, 2, 16, 16),
            (2, 3, 19, 20),
            "HWCN",
            lambda h, w, c, n: (c // 16 * 6 + h * 3 + w, n // 16, n % 16, c % 16),
        ),
        (
            "FRACTAL_Z_3D",
            (24, 2, 16, 16),
            (2, 2, 3, 19, 20),
            "DHWCN",
            lambda d, h, w, c, n: (d * 12 + c // 16 * 6 + h * 3 + w, n // 16, n % 16, c % 16),
        ),
        (
            "FRACTAL_Z_C04",
            (2, 2, 16, 16),
            (20, 3, 2, 3),
            "",
            lambda n, c, h, w: ((h * 3 + w) // 4, n // 16, n % 16, (h * 3 + w) % 4 * 4 + c),
        ),
        ("NHWC", (1, 3, 3, 3), (1, 3, 3, 3), "NCHW", lambda n, c, h, w: (n, h, w, c)),
        ("NHWC", (1, 2, 3, 4), (1, 2, 3, 4), "NCHW", lambda *index: index),  # only a label
    ],
)
def test_each_element_comes_from_where_its_format_puts_it(format, stored, sizes, order, place):
    array = np.arange(np.prod(stored)).reshape(stored)
    wanted = [array[place(*index)] for index in product(*map(range, sizes))]
    np.testing.assert_array_equal(
        unpacked(array, format_named(format), sizes, order), np.reshape(wanted, sizes)
    )


def test_grouped_3d_filters_lie_on_the_diagonal_of_each_set():
    """Four groups of 8 by 8 channels, two to a block."""
    array, sizes = np.arange(6 * 256).reshape(6, 1, 16, 16), (32, 8, 3, 1, 1)
    wanted = [array[n // 16 * 3 + d, 0, n % 16, n // 8 % 2 * 8 + c] for n, c, d in np.ndindex(sizes[:3])]
    found = unpacked(array, format_named("FRACTAL_Z_3D"), sizes, "NCDHW", groups=4)
    np.testing.assert_array_equal(found, np.reshape(wanted, sizes))


def with_output(sizes, size, payload=b"\0" * 64):
    header = field(3, field(1, 1) + field(3, shape(sizes)) + field(6, size))
    return struct.pack("<Q", len(header)) + header + payload


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "the length of its header should take 8 bytes"),
        (GOOD[:30], "its header should take"),
        (GOOD[:-1], "its output 0 should take 1,920 bytes, but there are 1,919"),
        (struct.pack("<Q", 2**60) + GOOD[8:], "its header should take 1,152,921,504,606,846,976 bytes"),
        (bytes(64), "is not a tensor dump"),
        (GOOD[:8] + b"\xff" * len(GOOD), "its header is not a valid protobuf message"),
        (with_output([16], 2**50), "its output 0 should take 1,125,899,906,842,624 bytes"),
        (with_output([16], -1), "its output 0 should take 18,446,744,073,709,551,615 bytes"),
        (with_output([2**40], 64), "needs 4,398,046,511,104 bytes but has 64"),
        (with_output([2**40] * 3, 64), "has the shape"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_a_cut_off_or_lying_dump_is_refused(tmp_path, data, message):
    (tmp_path / NAME).write_bytes(data)
    with pytest.raises(PasslensError, match=f"{NAME}.*{message}"):
        read_tensor_dumps([tmp_path])
