"""What a weight holds, in a few figures and a histogram."""

from weakref import WeakKeyDictionary

import numpy as np
from dash import html

from compiler_core.ir import Array, DType, Weight
from compiler_core.ir.printer import SHOWN_ELEMENTS, format_attribute
from compiler_core.support.errors import PasslensError

from ..base import Children

WHOLE_UP_TO = 1 << 22  # elements; to read all of a larger weight would keep the reader waiting
BINS = 40
HALF = np.finfo(np.float16)

_known: WeakKeyDictionary[Weight, dict[str, Children]] = WeakKeyDictionary()


def summary_of(weight: Weight) -> dict[str, Children]:
    """A weight that cannot be read says why. It is tried again each time, as its file may come."""
    try:
        if weight not in _known:
            _known[weight] = _summary(weight)
        return _known[weight]
    except PasslensError as error:
        return {"values": html.Span(f"cannot be shown: {error}", className="warning")}


def _summary(weight: Weight) -> dict[str, Children]:
    desc, each = weight.desc, weight.each
    if desc.value is not None and desc.elements <= SHOWN_ELEMENTS:
        return {"value": format_attribute(weight)}
    if not desc.elements or not each or not (desc.dtype.is_float or desc.dtype.is_integer):
        return {}
    remarks = [f"the first of {len(each)} calls"] if len(each) > 1 else []
    if desc.elements <= WHOLE_UP_TO:
        values = each[0].unpacked()
    elif (sample := each[0].sample()) is not None:
        values = sample
        remarks.append(f"a sample of {sample.size:,}")
    else:
        return {"values": "not computed, as it is so large; see the first step"}
    figures = _figures(values.ravel().astype(np.float64 if desc.dtype.bits > 32 else np.float32), desc.dtype)
    return figures | ({"of": ", ".join(remarks)} if remarks else {})


def _figures(values: Array, dtype: DType) -> dict[str, Children]:
    finite = values[np.isfinite(values)]
    found: dict[str, Children] = {}
    if finite.size:
        low, high = float(finite.min()), float(finite.max())
        with np.errstate(all="ignore"):
            found["range"] = f"{low:.4g} to {high:.4g}"
            found["mean"] = f"{finite.mean(dtype=np.float64):.3g} ± {finite.std(dtype=np.float64):.3g}"
            found["spread"] = (
                _histogram(finite, low, high) if 0 < high - low < np.inf and finite.size > BINS else None
            )
    counts = {"zeros": int(np.count_nonzero(values == 0)), "NaN/inf": values.size - finite.size}
    if dtype.is_float:
        counts["> fp16"] = int(np.count_nonzero(np.abs(finite) > HALF.max))
    found |= {name: f"{number:,} ({number / values.size:.1%})" for name, number in counts.items() if number}
    return {name: value for name, value in found.items() if value is not None}


def _histogram(values: Array, low: float, high: float) -> html.Span:
    """One element, clipped to the bars. Heights go by the square root, so that outliers show."""
    places = ((values.astype(np.float64) - low) / (high - low) * BINS).astype(np.intp)
    heights = np.sqrt(np.bincount(places.clip(0, BINS - 1), minlength=BINS))
    tops = np.where(heights > 0, 94 - 94 * heights / heights.max(), 100)
    corners = [
        f"{100 * (bin + side) / BINS:g}% {top:.0f}%" for bin, top in enumerate(tops) for side in (0, 1)
    ]
    outline = f"polygon(0 100%, {', '.join(corners)}, 100% 100%)"
    return html.Span(className="histogram", style={"clipPath": outline}, title="How its values are spread")
