"""How times, sizes and long names are written."""

import re

from ...drawing.labels import shorten

SHORT = 20  # characters of a name that is shown whole
BYTE_UNITS = (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10))


def microseconds(time_us: float) -> str:
    return f"{time_us:,.{0 if abs(time_us) >= 1000 else 1 if abs(time_us) >= 10 else 2}f} µs"


def byte_unit(nbytes: float) -> tuple[str, int]:
    return next((unit for unit in BYTE_UNITS if nbytes >= unit[1]), ("B", 1))


def size(nbytes: float) -> str:
    name, factor = byte_unit(nbytes)
    return f"{nbytes / factor:,.{0 if factor == 1 else 2 if nbytes < 10 * factor else 1}f} {name}"


def brief(name: str) -> str:
    """What tells a long path from its like: the numbers of its layers, and its end.

    /encoder/stages.2/layers.0/convolution/Conv_output_0  →  2.0/convolution/Conv
    """
    if len(name) <= SHORT:
        return name
    parts = name.removesuffix("_output_0").strip("/").split("/")
    numbers = [found[1] for part in parts[:-2] if (found := re.search(r"([0-9]+)$", part))]
    return shorten("/".join(filter(None, [".".join(numbers), *parts[-2:]])) or name, 48, keep_end=True)


def with_brief_paths(text: str) -> str:
    return " ".join(brief(word) if word.count("/") > 2 else word for word in text.split(" "))
