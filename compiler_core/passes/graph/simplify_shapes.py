"""The rules of `simplify` that deal with shapes.

    x ─► Reshape ─► Reshape ─► Transpose ─► Transpose    ──►    x ─► Reshape ─► Transpose

Others take the arithmetic on sizes out of the way: a Shape counts as a user, and would block a fusion.
"""

import itertools

import numpy as np

from compiler_core.ir import Dim, Node, Ref, Sym, Weight
from compiler_core.metadef import Trait
from compiler_core.rewrite import (
    Builder,
    Editor,
    Reason,
    RefusedError,
    Rule,
    Tensor,
    any_of,
    either,
    having,
    op,
    optional,
    require,
    rule,
)

from .helpers import int64s, integers, permutation, reshape_target, reshaped, transposed


def _keeps_shape(tensor: Tensor) -> bool:
    return tensor.desc.shape is not None and tensor.desc.shape == tensor.operand(0).desc.shape


@rule(
    either(
        having(Trait.VIEW, "x").where(_keeps_shape),
        any_of(["Expand", "Tile"], "x").where(_keeps_shape),
        op.Slice("x").where(lambda each: _keeps_shape(each) and _is_all(each.input(4), 1)),
        op.Pad("x").where(lambda each: _is_all(each.input(1), 0)),
        any_of(["Concat", "Sum", "Max", "Min"], "x").where(lambda each: len(each.inputs) == 1),
        op.Split("x").where(lambda each: len(each.node.tensor_names) == 1),
        op.Transpose("x").where(lambda each: _keeps_shape(each) and _is_sorted(permutation(each))),
    )
)
def remove_noop_move(g: Builder, x: Tensor) -> Tensor:
    """This op leaves every element where it is, under the same shape."""
    return x


def _is_all(tensor: Tensor | None, value: int) -> bool:
    """Whether an optional input is left out, or is known to hold nothing but `value`."""
    return tensor is None or (tensor.desc.integers is not None and set(tensor.desc.integers) <= {value})


def _is_sorted(axes: tuple[int, ...]) -> bool:
    return list(axes) == sorted(axes)


def _could_have_constant_target(reshape: Tensor) -> bool:
    computed = not reshape.operand(1).is_constant
    return computed and reshape_target(reshape.operand(0).desc.shape, reshape.desc.shape) is not None


@rule(op.Reshape("x").where(_could_have_constant_target))
def constant_reshape_target(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """The target is computed at run time, but a constant says the same: 0 copies a size, −1 fills up."""
    return reshaped(g, x, like=root)


@rule(having(Trait.VIEW, having(Trait.VIEW, "x").shared()).where(lambda each: not each.desc.container))
def merge_reshapes(g: Builder, root: Tensor, x: Tensor) -> Tensor:
    """Reshapes keep the order of the elements, so only the last shape matters."""
    return reshaped(g, x, like=root)


@rule(op.Transpose(op.Transpose("x").named("first").shared()))
def merge_transposes(g: Builder, root: Tensor, first: Tensor, x: Tensor) -> Tensor:
    """Two permutations make one, which may be the identity."""
    return transposed(g, x, [permutation(first)[axis] for axis in permutation(root)])


def _swaps_matrices(transpose: Tensor) -> bool:
    return transpose.desc.shape is not None and permutation(transpose) == (0, 2, 1)


@rule(op.Reshape(op.Transpose(op.Reshape("x").named("flat")).where(_swaps_matrices)))
def transpose_without_reshapes(g: Builder, root: Tensor, flat: Tensor, x: Tensor) -> Tensor:
    """Merging the leading axes, swapping the last two and splitting again is one Transpose."""
    last = x.shape[-2:]
    same = last == flat.shape[-2:] and root.shape == (*x.shape[:-2], *reversed(last))
    require(same, Reason.WRONG_SHAPE, f"{root} does not undo {flat}", root)
    return transposed(g, x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


@rule(op.SequenceAt(op.SplitToSequence("x", optional("sizes")).named("split").shared(), "index"))
def slice_of_split(g: Builder, split: Tensor, x: Tensor, sizes: Tensor | None, index: Tensor) -> Tensor:
    """Taking one piece of a split is a Slice, which needs no sequence and so can run on the device."""
    axis = split["axis"] % x.rank
    lengths, total = integers(sizes) or [1], x.shape[axis]
    if sizes is None or sizes.rank == 0:
        if not isinstance(total, int) or lengths[0] <= 0:
            raise RefusedError(Reason.WRONG_SHAPE, f"the number of pieces of {x} is not known", x)
        lengths *= -(-total // lengths[0])
    position = int(index.value.item())
    require(-len(lengths) <= position < len(lengths), Reason.WRONG_VALUE, f"{index} is out of range", index)
    start = sum(lengths[: position % len(lengths)])
    piece = g.add("Slice", x, int64s(g, [start]), int64s(g, [start + lengths[position]]), int64s(g, [axis]))
    return g.add("Squeeze", piece, int64s(g, [axis])) if sizes is None and not split["keepdims"] else piece


Place = tuple[Ref, int]  # a tensor, and one of its axes


@Rule.of
def read_sizes_early(editor: Editor) -> None:
    """Points a Shape at the earliest tensors with those sizes, as it would else block their fusion."""
    earliest: dict[Dim, Place] = {}
    graph = editor.freeze()
    for node in (*graph.input_nodes, *graph.operators):
        if node.id not in editor.nodes or node.outputs is None:
            continue
        if node.op == "Shape" and (sizes := node.desc().integers):
            places = [earliest.get(size) for size in sizes if isinstance(size, Sym)]
            alive = all(place and place[0].node in editor.nodes for place in places)
            if alive and any(place and place[0] != node.inputs[0] for place in places):
                _read_from(editor, editor[node.id], [earliest.get(size, size) for size in sizes])
        for index, desc in enumerate(node.outputs):
            for axis, size in enumerate(desc.shape or () if desc and not desc.container else ()):
                if isinstance(size, Sym):
                    earliest.setdefault(size, (Ref(node.id, index), axis))


def _read_from(editor: Editor, shape: Node, parts: list[Place | Dim]) -> None:
    """Replaces a Shape by a Concat of constants and of slices of other tensors' shapes."""

    def run_of(item: tuple[int, Place | Dim]) -> object:
        position, part = item
        return (part[0], part[1] - position) if isinstance(part, tuple) else None

    pieces = []
    for _, run in itertools.groupby(enumerate(parts), run_of):
        members = [part for _, part in run]
        if isinstance(members[0], tuple):
            source, start = members[0]
            pieces.append(
                editor.add("Shape", [source], {"start": start, "end": start + len(members)}, near=shape)
            )
        else:
            pieces.append(editor.add_constant(Weight.of(np.array(members, np.int64)), near=shape))
    refs = [Ref(piece.id) for piece in pieces]
    whole = pieces[0] if len(pieces) == 1 else editor.add("Concat", refs, {"axis": 0}, near=shape)
    editor.redirect(Ref(shape.id), Ref(whole.id))
    editor.remove(shape.id)
    editor.commit(read_sizes_early.name, read_sizes_early.source, whole.id, [shape])


RULES = (
    remove_noop_move,
    constant_reshape_target,
    transpose_without_reshapes,
    merge_reshapes,
    merge_transposes,
    slice_of_split,
    read_sizes_early,
)
