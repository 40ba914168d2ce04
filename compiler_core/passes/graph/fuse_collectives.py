"""Rules of `fuse_ops` that move the work after a collective into it, on all its devices at once.

    x0 ─┐             ┌─ RMSNorm ─ QuantizeMX ─ y0           x0 ─┐                    ┌─ y0
        ├─ AllGather ─┤                                ──►       ├─ AllGatherRMSNorm ─┤
    x1 ─┘             └─ RMSNorm ─ QuantizeMX ─ y1           x1 ─┘                    └─ y1

A pattern is a tree with one root, and these have a root on each device. So the rules walk the graph by
themselves.
"""

from collections.abc import Callable, Sequence
from typing import Any

from compiler_core.ir import Node, Ref
from compiler_core.ir.devices import TO
from compiler_core.ops.microscaling import WIDE
from compiler_core.rewrite import Editor, Reason, Refusal, RefusedError, Rule, Tensor, require


@Rule.of
def allgather_rms_norm(editor: Editor) -> None:
    """Each device normalises the gathered rows as part of the collective, which saves a kernel."""
    _sweep(editor, allgather_rms_norm, ["AllGather"], "RMSNormalization", _take_norms)


@Rule.of
def reduce_scatter_rms_norm(editor: Editor) -> None:
    """Each device normalises its shard of the sum as part of the collective, which saves a kernel."""
    _sweep(editor, reduce_scatter_rms_norm, ["ReduceScatter"], "RMSNormalization", _take_norms)


@Rule.of
def collective_quantize_mx(editor: Editor) -> None:
    """A collective with a norm stores its result in MXFP8 or MXFP6 at once, and never at full width."""
    ops = ["AllGatherRMSNorm", "ReduceScatterRMSNorm"]
    _sweep(editor, collective_quantize_mx, ops, "QuantizeMX", _take_quantizers)


RULES = (allgather_rms_norm, reduce_scatter_rms_norm, collective_quantize_mx)

Fusion = Callable[[Editor, Node, Sequence[Tensor]], Node]


def _sweep(editor: Editor, rule: Rule, ops: Sequence[str], consumer: str, fuse: Fusion) -> None:
    for id in [node.id for node in editor.nodes.values() if node.op in ops and node.outputs]:
        node = editor[id]
        results = [Ref(id, index) for index in range(len(node.attrs[TO]))]
        found = [_consumer(editor, ref, consumer) for ref in results]
        consumers = [each for each in found if each]
        if not consumers:
            continue
        try:
            for device, each in zip(node.attrs[TO], found, strict=True):
                require(each, Reason.NEAR_MISS, f"no {consumer} follows it on device {device}", node)
                assert each is not None
                _require_movable(editor, node, each.node, device)
            fused = fuse(editor, node, consumers)
        except RefusedError as refused:
            matched = (id, *(each.node.id for each in consumers))
            editor.log.refusals.append(
                Refusal(rule.name, refused.reason, str(refused), id, refused.at, matched)
            )
        else:
            editor.commit(rule.name, rule.source, fused.id)


def _consumer(editor: Editor, ref: Ref, op: str) -> Tensor | None:
    readers = (each for each in editor.readers(ref) if each.op == op and each.inputs[0] == ref)
    return next((Tensor.at(editor, Ref(each.id)) for each in readers), None)


def _require_movable(editor: Editor, collective: Node, consumer: Node, device: int) -> None:
    is_beside = consumer.device == device and consumer.side_stream == collective.side_stream
    require(is_beside, Reason.ELSEWHERE, f"{consumer.name} is on another device or stream", consumer)
    for node in (collective, consumer):
        ordered = node.after or any(node.id in user.after for user in editor.users(node.id))
        require(not ordered, Reason.EFFECT, f"{node.name} is ordered by an effect", node)


def _take_norms(editor: Editor, node: Node, norms: Sequence[Tensor]) -> Node:
    for norm in norms:
        x, gamma = norm.operand(0), norm.operand(1)
        is_last = norm["axis"] in (-1, x.rank - 1) and gamma.shape == x.shape[-1:]
        require(is_last, Reason.WRONG_SHAPE, f"{norm} is not over the last axis, with a scale for each", norm)
        alike = x.dtype is gamma.dtype and x.dtype in WIDE
        require(alike, Reason.WRONG_DTYPE, f"{norm} scales {x.dtype} by {gamma.dtype}", norm)
        _require_same(norm, norms[0], "epsilon")
        is_late = editor.depends_on([gamma.ref.node], node.id)
        require(not is_late, Reason.CYCLE, f"the scale of {norm} depends on {node.name}", norm)
    axis = Tensor.at(editor, Ref(node.id))["axis"]
    inputs = [*node.inputs, *(norm.operand(1).ref for norm in norms)]
    attrs = {**node.attrs, "axis": axis, "epsilon": norms[0]["epsilon"]}
    received = [Ref(node.id, index) for index in range(len(norms))]
    return _replace(editor, node, f"{node.op}RMSNorm", inputs, attrs, [*(n.ref for n in norms), *received])


def _take_quantizers(editor: Editor, node: Node, quantizers: Sequence[Tensor]) -> Node:
    for each in quantizers:
        _require_same(each, quantizers[0], "element")
        for reader in editor.readers(each.operand(0).ref):
            message = f"what {each} reads is also used by {reader.name}"
            require(reader.id == each.node.id, Reason.SHARED, message, reader)
    count = len(quantizers)
    residuals = [Ref(node.id, count + index) for index in range(count)]
    results = [*(each.ref for each in quantizers), *residuals, *(Ref(q.node.id, 1) for q in quantizers)]
    return _replace(
        editor, node, node.op, node.inputs, {**node.attrs, "element": quantizers[0]["element"]}, results
    )


def _require_same(tensor: Tensor, first: Tensor, attribute: str) -> None:
    message = f"{tensor} has the {attribute} {tensor[attribute]}, but {first} has {first[attribute]}"
    require(tensor[attribute] == first[attribute], Reason.WRONG_ATTRIBUTE, message, tensor)


def _replace(
    editor: Editor,
    old: Node,
    op: str,
    inputs: Sequence[Ref | None],
    attrs: dict[str, Any],
    results: Sequence[Ref],
) -> Node:
    """A new node gives these tensors, in this order and under their names. The old nodes lose their users."""
    fused = editor.add(op, inputs, attrs, near=old, count=len(results))
    names = tuple(editor[ref.node].tensor_names[ref.output] for ref in results)
    for index, ref in enumerate(results):
        editor.redirect(ref, Ref(fused.id, index))
    for id in dict.fromkeys(ref.node for ref in results if ref.node != old.id):
        editor.remove(id)
    return editor.update(fused.id, name=old.name, tensor_names=names)
