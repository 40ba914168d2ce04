"""Figures about formats, and what the layout explorer draws (assets/features/layout_explorer/explorer.js)."""

from typing import Any

import numpy as np

from compiler_core.ir import DType, Format
from compiler_core.ir.dims import format_shape
from compiler_core.support.errors import PasslensError

from .addresses import AXES, DTYPES, Addresses, addresses, read_element, read_shape
from .calls import one_of
from .figures import FigureContext, Table, lesson_function

MOST_CELLS = 4096  # of a tensor or a format that is drawn element by element
MOST_MARKS = 512


def _addresses(shape: str, format: str, dtype: str) -> Addresses:
    chosen = Format(one_of(format, AXES, "format")), DTYPES[one_of(dtype, DTYPES, "dtype")]
    return addresses(read_shape(str(shape)), *chosen)


@lesson_function
def address(at: FigureContext, shape: str, format: str, element: str, *, dtype: str = "float16") -> int:
    found = _addresses(shape, format, dtype).of
    return int(found[read_element(str(element), found.shape)])


@lesson_function
def stored(at: FigureContext, shape: str, format: str, *, dtype: str = "float16") -> int:
    return _addresses(shape, format, dtype).stored


@lesson_function
def span(at: FigureContext, shape: str, format: str, *, dtype: str = "float16") -> int:
    return int(_addresses(shape, format, dtype).spans.sum())


@lesson_function
def formats_table(at: FigureContext, shape: str, *formats: str, dtype: str = "float16") -> Table:
    found = {name: _addresses(shape, name, dtype) for name in formats or AXES}
    rows = [(name, each.stored, each.padding, int(each.spans.sum())) for name, each in found.items()]
    return Table(("Format", "Stored", "Padding", "Span"), rows)


def explore(shape_text: str, element_text: str, dtype_name: str) -> dict[str, Any]:
    shape, dtype = read_shape(shape_text), DTYPES[one_of(dtype_name, DTYPES, "dtype")]
    element = read_element(element_text, shape) if element_text.strip() else (0, 0, 0, 0)
    plain = addresses(shape, Format.NCHW, dtype)
    return {
        "shape": shape,
        "element": element,
        "isSmall": plain.stored <= MOST_CELLS,
        "formats": [_row(shape, element, format, dtype) for format in AXES],
    }


def _row(shape: tuple[int, ...], element: tuple[int, ...], format: Format, dtype: DType) -> dict[str, Any]:
    try:
        found = addresses(shape, format, dtype)
    except PasslensError as error:
        return {"name": format, "refused": str(error)}
    n, _, h, w = element
    place, walk = int(found.of[element]), found.of[n, :, h, w]
    return {
        "name": format,
        "axes": ", ".join(AXES[format]),
        "storedShape": format_shape(found.stored_shape),
        "index": [int(each) for each in np.unravel_index(place, found.stored_shape)],
        "address": place,
        "byte": place * dtype.bits // 8,
        "stored": found.stored,
        "padding": found.padding,
        "span": int(found.spans[n, h, w]),
        "spans": int(found.spans.sum()),
        "walk": walk[np.linspace(0, len(walk) - 1, min(len(walk), MOST_MARKS)).astype(int)].tolist(),
        "addresses": found.of.ravel().tolist() if found.stored <= MOST_CELLS else None,
    }
