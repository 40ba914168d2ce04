"""Views: nodes that give their input's bytes another name, and so need no kernel and no copy."""

from math import prod

from ..ir import Format, Graph, Node, Ref, TensorDesc
from ..ir.formats import BLOCK, c0_of
from ..target import VIEW


def is_view(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == VIEW


def view_roots(graph: Graph) -> dict[Ref, Ref]:
    """For each view's result, the tensor whose bytes it names."""
    roots: dict[Ref, Ref] = {}
    for node in filter(is_view, graph):
        source = node.inputs[0]
        assert source is not None
        roots[Ref(node.id)] = roots.get(source, source)
    return roots


def bytes_agree(a: TensorDesc, b: TensorDesc) -> bool:
    """Whether `a` as stored is also `b` as stored, where `b` is a reshape of `a`."""
    if not (a.is_static and b.is_static) or a.dtype is not b.dtype or a.elements != b.elements:
        return False
    if a.format.is_plain and b.format.is_plain:
        return True
    if Format.FRACTAL_Z in (a.format, b.format):
        return False
    if a.padding_bytes or b.padding_bytes:  # the zeros lie alike only if the split axes stay as they are
        return a.format is b.format and _split_axes(a) == _split_axes(b)
    return _walk(a) == _walk(b)


def _split_axes(desc: TensorDesc) -> tuple[int, ...]:
    sizes = desc.origin.sizes
    return sizes[-2:] if desc.format is Format.FRACTAL_NZ else sizes[:2]


def _walk(desc: TensorDesc) -> list[tuple[int, int]]:
    """The nested loops, as (count, stride), that visit the logical elements in their stored order."""
    sizes, c0 = desc.origin.sizes, c0_of(desc.dtype)
    if desc.format.is_plain:
        loops = [(prod(sizes), 1)]
    elif desc.format is Format.FRACTAL_NZ:
        m, n = sizes[-2:]
        loops = [(prod(sizes[:-2]), m * n), (n // c0, c0), (m // BLOCK, BLOCK * n), (BLOCK, n), (c0, 1)]
    else:
        n, c, area = sizes[0], sizes[1], prod(sizes[2:])
        inner = c if desc.format is Format.NHWC else c0
        loops = [(n, c * area), (c // inner, inner * area), (area, 1), (inner, area)]
    merged: list[tuple[int, int]] = []
    for count, stride in loops:
        if merged and merged[-1][1] == count * stride:
            merged[-1] = (merged[-1][0] * count, stride)
        elif count > 1:
            merged.append((count, stride))
    return merged
