"""NumPy's .npy format, on its own or inside an .npz file."""

from typing import IO, Any

import numpy as np
from numpy.lib import format

from compiler_core.ir import Array
from compiler_core.support.errors import PasslensError

PICKLED = "holds Python objects, which are never unpickled; save arrays of numbers or strings"


class PickledError(PasslensError):
    def __init__(self) -> None:
        super().__init__(f"it {PICKLED}")


def read_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The array's shape and dtype, without reading its values."""
    is_first_version = format.read_magic(file) == (1, 0)
    shape, _, dtype = (format.read_array_header_1_0 if is_first_version else format.read_array_header_2_0)(
        file
    )
    return shape, dtype


def read_array(file: IO[bytes]) -> Array:
    if read_header(file)[1].hasobject:
        raise PickledError
    file.seek(0)
    return format.read_array(file, allow_pickle=False)
