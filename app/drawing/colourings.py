"""The ways to colour nodes. Each gives a node's entry in the legend, and the name of a theme colour."""

from collections.abc import Callable

from compiler_core.ir import DType, Format, Node
from compiler_core.metadef import Registry

from .labels import family_of

Swatch = tuple[str, str]
Colouring = Callable[[Node, Registry], Swatch]

_DTYPES = {DType.FLOAT32: "blue", DType.FLOAT16: "green", DType.BFLOAT16: "teal", DType.BOOL: "brown"}
_FORMATS = {
    Format.NHWC: "teal",
    Format.NC1HWC0: "blue",
    Format.FRACTAL_NZ: "violet",
    Format.FRACTAL_Z: "purple",
}


def by_family(node: Node, registry: Registry) -> Swatch:
    family = family_of(node, registry)
    return family.value, family.name.lower()


def by_dtype(node: Node, registry: Registry) -> Swatch:
    desc = node.outputs[0] if node.outputs else None
    if desc is None:
        return "not inferred", "grey"
    return str(desc.dtype), _DTYPES.get(desc.dtype, "ochre" if desc.dtype.is_integer else "purple")


def by_format(node: Node, registry: Registry) -> Swatch:
    desc = node.outputs[0] if node.outputs else None
    return (str(desc.format), _FORMATS.get(desc.format, "slate")) if desc else ("not inferred", "grey")


def by_unit(node: Node, registry: Registry) -> Swatch:
    return (node.placement.unit, node.placement.unit) if node.placement else ("not placed", "grey")


COLOURINGS: dict[str, Colouring] = {
    "family": by_family,
    "dtype": by_dtype,
    "format": by_format,
    "unit": by_unit,
}
