"""The ways to colour nodes. Each gives a node's entry in the legend, and the name of a theme colour."""

from collections.abc import Callable

from compiler_core.ir import DType, Format, Node
from compiler_core.metadef import Registry
from compiler_core.target import HOST

from .labels import family_of

Swatch = tuple[str, str]
Colouring = Callable[[Node, Registry], Swatch]

_DTYPES = {
    DType.FLOAT32: "blue",
    DType.FLOAT16: "green",
    DType.BFLOAT16: "teal",
    DType.FLOAT64: "violet",
    DType.INT8: "rust",
    DType.UINT8: "rose",
    DType.INT32: "olive",
    DType.INT64: "ochre",
    DType.BOOL: "brown",
}
_FORMATS = {
    Format.ND: "slate",
    Format.NCHW: "ochre",
    Format.NHWC: "green",
    Format.NC1HWC0: "blue",
    Format.FRACTAL_NZ: "rust",
    Format.FRACTAL_Z: "purple",
}
_DEVICES = ("blue", "ochre", "green", "purple", "rust", "teal", "olive", "rose")


def by_family(node: Node, registry: Registry) -> Swatch:
    family = family_of(node, registry)
    return family.value, family.name.lower()


def by_dtype(node: Node, registry: Registry) -> Swatch:
    desc = node.outputs[0] if node.outputs else None
    if desc is None:
        return "not inferred", "grey"
    return str(desc.dtype), _DTYPES.get(desc.dtype, "slate" if desc.dtype.is_integer else "purple")


def by_format(node: Node, registry: Registry) -> Swatch:
    desc = node.outputs[0] if node.outputs else None
    return (str(desc.format), _FORMATS.get(desc.format, "slate")) if desc else ("not inferred", "grey")


def by_unit(node: Node, registry: Registry) -> Swatch:
    return (node.placement.unit, node.placement.unit) if node.placement else ("not placed", "grey")


def by_device(node: Node, registry: Registry) -> Swatch:
    if node.placement and node.placement.unit == HOST:
        return HOST, "grey"
    number = node.placement.device if node.placement else node.device
    return f"device {number}", _DEVICES[number % len(_DEVICES)]


COLOURINGS: dict[str, Colouring] = {
    "family": by_family,
    "dtype": by_dtype,
    "format": by_format,
    "unit": by_unit,
    "device": by_device,
}
