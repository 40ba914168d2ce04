"""`elide_copies`: a Concat, Split or Slice needs no kernel if its parts can lie inside the whole.

    Conv ─ a ─┐                         Conv ───► ┌─ a ─┐
              ├─ Concat ─ y      →                ├─ b ─┤ y        one buffer, and no copy
    Pool ─ b ─┘                         Pool ───► └─────┘

A part is one run of the whole's bytes if every stored axis before the cut has size 1, as for the channels of
one image. In a batch it is a run in each image, and only a convolution can store with such a stride.

These are the conditions of GE's ConcatNotaskPass, ConvConcatFusionPass and SplitCToNOptimizer. Nothing moves
here: each node becomes a view with the offsets of its parts, and `plan_memory` gives them one buffer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from math import prod

from compiler_core.backend.conversions import editors
from compiler_core.backend.variants import runs_kernel
from compiler_core.backend.views import is_view
from compiler_core.context import Context
from compiler_core.ir import Format, Graph, Node, Placement, Ref, TensorDesc
from compiler_core.ir.formats import BLOCK, c0_of
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, Rule
from compiler_core.target import VIEW

WORD = 32  # bytes; a transfer starts at a whole word, and would write over the rest of its last
MOST_PARTS = 64  # every reader of the whole waits for every part
CONVOLUTIONS = ("Conv", "FusedConv", "Int8Conv")
STRIDED_ACTIVATIONS = (None, "Relu", "LeakyRelu")


def concat_in_place(editor: Editor, node: Node, offsets: tuple[int, ...]) -> None:
    """Lets each input's kernel write straight into its part of a Concat's result."""
    _install(editor, node, offsets, "its inputs are written side by side in its result")


def concat_by_strided_write(editor: Editor, node: Node, offsets: tuple[int, ...]) -> None:
    """Lets convolutions write their channels of each image of a batch straight into a Concat's result."""
    reason = "its inputs are written into its result, image by image"
    _install(editor, node, offsets, reason, runs=node.desc().sizes[0])


def split_as_view(editor: Editor, node: Node, offsets: tuple[int, ...]) -> None:
    """Lets the readers of a Split or a Slice read their part where it lies in the input."""
    _install(editor, node, offsets, "each result is one run of its input's bytes")


IN_PLACE, STRIDED, AS_VIEW = map(Rule.of, (concat_in_place, concat_by_strided_write, split_as_view))


class ElideCopies(Pass):
    """Drops the kernels of Concat, Split and Slice where the parts can lie inside the whole's buffer."""

    name = "elide_copies"
    rules = (IN_PLACE, STRIDED, AS_VIEW)

    def run(self, editor: Editor, context: Context) -> None:
        for each in editors(editor):
            checker = _Checker(each, each.freeze())
            for node in checker.graph.operators:
                rule = _rule_for(node)
                if rule is None or not context.is_enabled(rule.name):
                    continue
                try:
                    offsets = checker.join(node, rule) if node.op == "Concat" else checker.cut(node)
                except _RefusedError as error:
                    reason, message = error.args
                    each.log.refusals.append(
                        Refusal(rule.name, reason, message, node.id, node.id, (node.id,))
                    )
                else:
                    rule.function(each, node, offsets)
                    each.commit(rule.name, rule.source, node.id)


def _rule_for(node: Node) -> Rule | None:
    if node.op not in ("Concat", "Split", "Slice") or not runs_kernel(node) or node.after:
        return None
    if node.op != "Concat":
        return AS_VIEW
    whole = node.desc()
    by_image = whole.format is Format.NC1HWC0 and _axis(node, whole) == 1 and whole.sizes[0] > 1
    return STRIDED if by_image else IN_PLACE


def _install(editor: Editor, node: Node, offsets: tuple[int, ...], reason: str, runs: int = 1) -> None:
    editor.place(node.id, Placement(VIEW, reason=reason, device=node.device, offsets=offsets, runs=runs))


class _RefusedError(Exception):
    """Holds a `Reason` and a message."""


def _require(holds: object, reason: Reason, message: str) -> None:
    if not holds:
        raise _RefusedError(reason, message)


@dataclass
class _Checker:
    """Gives the byte offsets of a node's parts in the whole, or raises `_RefusedError`."""

    editor: Editor
    graph: Graph  # as it was before this pass, which changes only placements
    joined: dict[Ref, str] = field(default_factory=dict)  # each part so far, and the Concat that holds it
    _outsiders: dict[int, Node | None] = field(default_factory=dict)

    def join(self, node: Node, rule: Rule) -> tuple[int, ...]:
        refs, whole = [ref for ref in node.inputs if ref], node.desc()
        _require(len(refs) <= MOST_PARTS, Reason.TOO_LARGE, f"it has over {MOST_PARTS} inputs")
        offsets = _offsets(node, whole, list(map(self.editor.desc, refs)), rule is STRIDED)
        parts = [self._written(ref, node) for ref in refs]
        _require(len(set(parts)) == len(parts), Reason.SHARED, "one tensor would have to lie in two places")
        for part in parts:
            producer = self.editor[part.node]
            message = f"{producer.name}'s result already lies inside {self.joined.get(part)}"
            _require(part not in self.joined, Reason.SHARED, message)
            self._require_kernels_read(producer)
            if rule is STRIDED:
                self._require_strided_store(producer, node)
        self._require_kernels_read(node)
        self.joined |= dict.fromkeys(parts, node.name)
        return offsets

    def cut(self, node: Node) -> tuple[int, ...]:
        ref, parts = node.inputs[0], [desc for desc in node.outputs or () if desc]
        assert ref is not None
        whole = self.editor.desc(ref)
        if node.op == "Split":
            _require(len(parts) == len(node.outputs or ()), Reason.WRONG_SHAPE, "it leaves a result out")
            offsets = _offsets(node, whole, parts)
        else:
            offsets = (_offset(whole, *_range_of(node, self.editor.input_descs(node))),)
        source = self.editor[self._renamed(ref).node]
        if not is_view(source):  # a Concat or a Split that has no kernel has passed this test itself
            self._written(ref, node)
            self._require_kernels_read(source)
        self._require_kernels_read(node)
        return offsets

    def _renamed(self, ref: Ref) -> Ref:
        """The tensor that this one is a reshape of."""
        while (node := self.editor[ref.node]).placement and is_view(node) and not node.placement.offsets:
            assert node.inputs[0] is not None
            ref = node.inputs[0]
        return ref

    def _written(self, ref: Ref, reader: Node) -> Ref:
        ref = self._renamed(ref)
        producer = self.editor[ref.node]
        is_written = runs_kernel(producer) and producer.device == reader.device
        _require(is_written, Reason.NO_KERNEL, f"no kernel of this device writes {producer.name}")
        return ref

    def _require_kernels_read(self, node: Node) -> None:
        """Copies to the host, links, calls and a KV cache take whole buffers."""
        if outsider := self._outsider(node):
            reason = Reason.ELSEWHERE if outsider.is_operator else Reason.GRAPH_OUTPUT
            raise _RefusedError(reason, f"{outsider.name} needs {node.name}'s result in a buffer of its own")

    def _outsider(self, node: Node) -> Node | None:
        """A reader, also through views, that is no kernel."""
        if node.id not in self._outsiders:
            waiting, found = self.editor.users(node.id), None
            while waiting and not found:
                user = waiting.pop()
                if user.placement and is_view(user):
                    waiting += () if user.placement.offsets else self.editor.users(user.id)
                elif not runs_kernel(user):
                    found = user
            self._outsiders[node.id] = found
        return self._outsiders[node.id]

    def _require_strided_store(self, producer: Node, concat: Node) -> None:
        can = producer.op in CONVOLUTIONS and producer.attrs.get("activation") in STRIDED_ACTIVATIONS
        message = f"only a convolution, at most with a Relu, stores with a stride, and not {producer.name}"
        _require(can, Reason.NO_KERNEL, message)
        for user in map(self.graph.__getitem__, self.graph.users[producer.id]):
            message = f"{user.name} also reads {producer.name}, and takes no stride"
            _require(user.id == concat.id, Reason.SHARED, message)


def _axis(node: Node, whole: TensorDesc) -> int:
    return int(node.attrs.get("axis", 0)) % len(whole.origin.sizes)


def _offsets(
    node: Node, whole: TensorDesc, parts: Sequence[TensorDesc], by_image: bool = False
) -> tuple[int, ...]:
    axis = _axis(node, whole)
    ends = list(accumulate(part.origin.sizes[axis] for part in parts))
    return tuple(_offset(whole, axis, *span, by_image) for span in zip([0, *ends], ends, strict=False))


def _offset(whole: TensorDesc, axis: int, start: int, stop: int, by_image: bool = False) -> int:
    """The byte at which a range of one axis starts, if it is one run of the whole, or of each image."""
    stored, block = _stored_axis(whole, axis)
    runs = prod(whole.sizes[by_image:stored])
    _require(runs == 1, Reason.WRONG_SHAPE, f"a part would be {runs:,} separate runs of bytes")
    _require(start < stop and whole.elements, Reason.WRONG_SHAPE, "a part is empty")
    step_bits = prod(whole.sizes[stored + 1 :]) * whole.dtype.bits
    for border in {start, stop} - {whole.origin.sizes[axis]}:
        is_aligned = border % block == 0 and border // block * step_bits % (8 * WORD) == 0
        _require(is_aligned, Reason.WRONG_SHAPE, f"the cut at {border} falls inside a block of {WORD} bytes")
    return start // block * step_bits // 8


def _stored_axis(desc: TensorDesc, axis: int) -> tuple[int, int]:
    """The outermost stored axis that a logical one becomes, and how many of its elements make one step."""
    rank, c0 = len(desc.origin.sizes), c0_of(desc.dtype)
    if desc.format is Format.NC1HWC0:
        return axis, c0 if axis == 1 else 1
    if desc.format is Format.FRACTAL_NZ:
        return {rank - 1: (rank - 2, c0), rank - 2: (rank - 1, BLOCK)}.get(axis, (axis, 1))
    _require(desc.format.is_plain, Reason.WRONG_SHAPE, f"it does not cut {desc.format}")
    return axis, 1


def _numbers(desc: TensorDesc | None) -> list[int]:
    return list(desc.constant.tolist()) if desc and desc.constant is not None else []


def _range_of(node: Node, inputs: Sequence[TensorDesc | None]) -> tuple[int, int, int]:
    """The one axis that a Slice shortens, and its start and stop there."""
    whole, *bounds = [*inputs, None, None][:5]
    assert whole is not None
    is_known = bounds[0] and all(desc.constant is not None for desc in bounds if desc)
    _require(is_known, Reason.NOT_CONSTANT, "its bounds are not known")
    starts, _, axes, steps = map(_numbers, bounds)
    _require(set(steps) <= {1}, Reason.WRONG_VALUE, "it takes steps other than 1")
    sizes, kept = whole.origin.sizes, node.desc().origin.sizes
    shortened = [axis for axis, size in enumerate(sizes) if kept[axis] != size]
    _require(len(shortened) == 1, Reason.WRONG_SHAPE, f"it shortens {len(shortened)} axes, and not one")
    [axis] = shortened
    start = starts[[each % len(sizes) for each in axes or range(len(starts))].index(axis)]
    first = range(sizes[axis])[start:].start
    return axis, first, first + kept[axis]
