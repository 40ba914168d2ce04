"""Numbers with units, as a lesson shows them and as a reader types them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

from compiler_core.support.errors import PasslensError

from ..panels.widgets.formatting import microseconds, size


def _plain(value: float) -> str:
    is_whole = math.isfinite(value) and (value == int(value) or abs(value) >= 1000) and abs(value) < 1e15
    return f"{value:,.0f}" if is_whole else f"{value:.3g}"


STYLES: dict[str, Callable[[float], str]] = {
    "number": _plain,
    "us": microseconds,
    "size": size,
    "percent": lambda value: f"{value:.0%}" if abs(value) >= 0.1 else f"{100 * value:.2g}%",
    "times": lambda value: f"{value:,.0f}×" if abs(value) >= 100 else f"{value:.3g}×",
    "exact": lambda value: f"{value:.9g}",
}
_UNITS = {"%": 0.01, "×": 1, "x": 1, "us": 1, "µs": 1, "μs": 1, "ms": 1e3, "b": 1, "bytes": 1, "": 1}
_UNITS |= {"kb": 1e3, "mb": 1e6, "gb": 1e9, "kib": 2**10, "mib": 2**20, "gib": 2**30}
_UNITS |= {"ns": 1e-3, "s": 1e6, "percent": 0.01, "k": 1e3, "thousand": 1e3, "million": 1e6, "billion": 1e9}
_UNITS |= {"nanoseconds": 1e-3, "milliseconds": 1e3, "seconds": 1e6, "kilobytes": 1e3, "megabytes": 1e6}
_NUMBER = re.compile(r"([-+]?(?:\d{1,3}(?:[, _]\d{3})+|\d*)(?:\.\d*)?(?:e[-+]?\d+)?)\s*(\D*)")


class Amount(float):
    """A number that knows how it is shown."""

    style: str

    def __new__(cls, value: float, style: str = "number") -> Amount:
        amount = super().__new__(cls, value)
        amount.style = style
        return amount

    def __str__(self) -> str:
        return STYLES[self.style](float(self))


def shown(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list | tuple):
        return ", ".join(map(shown, value)) or "none"
    if isinstance(value, int | float) and not isinstance(value, Amount):
        return _plain(value)
    return "none" if value is None else str(value)


def as_number(value: object) -> float | None:
    """Also of text such as 100,352 or 12 µs or 40%."""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return value
    found = _NUMBER.fullmatch(value.strip().lower().replace("−", "-")) if isinstance(value, str) else None
    try:
        return float(re.sub("[, _]", "", found[1])) * _UNITS[found[2]] if found else None
    except (ValueError, KeyError):
        return None


def typed_number(text: str) -> float | None:
    """As a reader answers: also a fraction such as -3/2, and with words after it, as in "2 buffers"."""
    found = re.fullmatch(r"([^/]*?\d)(?:\s*/\s*([^/]*?\d))?\s*([^\d\s.]*)(?:\s+[^\W\d]+)*\.?", text.strip())
    if found is None:
        return as_number(text)
    above, below, unit = as_number(found[1]), as_number(found[2] or "1"), found[3].lower()
    scale = _UNITS.get(unit, _UNITS.get(f"{unit}s", 1 if unit.isalpha() and len(unit) > 2 else None))
    return None if above is None or not below or scale is None else above / below * scale


def number(value: object) -> float:
    found = as_number(value)
    if found is None:
        raise PasslensError(f"{shown(value)!r} is not a number")
    return found


def whole(value: object) -> int:
    found = number(value)
    if not 0 <= found < math.inf or found != int(found):
        raise PasslensError(f"{shown(value)} is not a whole number of at least 0")
    return int(found)


def restyled(value: object, style: str) -> Amount:
    if style not in STYLES:
        raise PasslensError(f"as= takes {', '.join(STYLES)}, not {style!r}")
    return Amount(number(value), style)
