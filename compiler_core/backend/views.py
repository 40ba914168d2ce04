"""Views: nodes that give their input's bytes another name, and so need no kernel and no copy.

A reshape names all of them, and a Split or Slice a part. A Concat that is a view, a *join*, works the other
way round: the buffer is its result's, and its inputs are parts of that.
"""

from math import prod
from typing import NamedTuple

from ..ir import Format, Graph, Node, Ref, TensorDesc
from ..ir.formats import BLOCK, c0_of
from ..target import VIEW


def is_view(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == VIEW


def is_join(node: Node) -> bool:
    return node.op == "Concat" and is_view(node)


def view_roots(graph: Graph) -> dict[Ref, Ref]:
    """For each result of a view, the tensor whose bytes it names. That may be a join's result."""
    roots: dict[Ref, Ref] = {}
    for node in (node for node in graph if is_view(node) and not is_join(node)):
        source = node.inputs[0]
        assert source is not None
        results = (Ref(node.id, index) for index, desc in enumerate(node.outputs or ()) if desc)
        roots |= dict.fromkeys(results, roots.get(source, source))
    return roots


def written_parts(root: Ref, graph: Graph, roots: dict[Ref, Ref]) -> list[Ref]:
    """The tensors whose writers fill it: a join's inputs, or else the tensor itself."""
    node = graph[root.node]
    return [roots.get(ref, ref) for ref in node.inputs if ref] if is_join(node) else [root]


class Window(NamedTuple):
    """Where a tensor lies in the buffer of another: in so many equal runs, the first at `offset`."""

    whole: Ref
    offset: int = 0
    runs: int = 1


def windows(graph: Graph, roots: dict[Ref, Ref]) -> dict[Ref, Window]:
    """For each tensor that is only a part of its buffer, or a view of such a part."""
    found: dict[Ref, Window] = {}
    views = [(node, node.placement) for node in graph if node.placement and is_view(node)]
    for node, placement in views:
        if is_join(node):
            parts = zip(written_parts(Ref(node.id), graph, roots), placement.offsets, strict=True)
            found |= {part: Window(Ref(node.id), offset, placement.runs) for part, offset in parts}
    for node, placement in views:
        source = node.inputs[0]
        if source and not is_join(node) and (placement.offsets or source in found):
            outer = found.get(source, Window(roots.get(source, source)))
            for index, offset in enumerate(placement.offsets or (0,)):
                found[Ref(node.id, index)] = outer._replace(offset=outer.offset + offset)
    return found


def buffer_owners(graph: Graph) -> dict[Ref, Ref]:
    """For each tensor that has no buffer of its own, the one in whose buffer it lies."""
    roots = view_roots(graph)
    return roots | {ref: window.whole for ref, window in windows(graph, roots).items()}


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
