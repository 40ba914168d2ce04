"""`place`: what runs on the device, and what falls back to the host.

    Conv ─ Relu ─ NonZero ─ Cast ─ ReduceSum ─ MatMul
    └ subgraph 0 ┘└────────── host ───────────┘└ subgraph 1

1. A node that would read another device's tensor gets a Transfer in front of it.
2. A node that only renames its input's bytes is a view, which costs nothing on either side.
3. Any other node is delegated if the device has a kernel for it. With `--placement cost`, only the set of
   nodes that gives the least total time is, copies included.
4. Delegated nodes are gathered into subgraphs by how often the data has changed sides on the way to them.
   That count never falls along an edge, so no subgraph can wait for itself.
"""

from collections import defaultdict
from dataclasses import replace

from compiler_core.backend.conversions import editors, with_cost
from compiler_core.backend.delegation import host_time_us, what_does_not_pay
from compiler_core.backend.device_residency import STRUCTURE, resident_nodes
from compiler_core.backend.variants import any_kernel, can_be_view, placed
from compiler_core.context import Context
from compiler_core.ir import CONSTANT, Graph, Node, Placement, Ref
from compiler_core.ir.devices import FROM, TO, device_of, input_device
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, Rule
from compiler_core.target import HOST, VIEW, KernelChoice, NoKernel

from .place_cache import update_cache_in_place
from .place_calls import keep_on_device


def insert_transfer(editor: Editor, ref: Ref, reader: Node, device: int) -> Ref:
    """Brings a tensor to the device that reads it, where the graph has not asked for that itself."""
    home = device_of(ref, editor.nodes)
    note = f"{reader.name} reads it on device {device}, but it is on device {home}."
    attrs = {FROM: (home,), TO: (device,)}
    return Ref(editor.add("Transfer", [ref], attrs, near=reader, note=note, outputs=(editor.desc(ref),)).id)


def alias_view(editor: Editor, node: Node) -> None:
    """A node that gives its input another shape, and moves no byte, needs no kernel and no copy."""
    reason = "it only gives its input's bytes another shape"
    editor.place(node.id, Placement(VIEW, reason=reason, device=node.device))


def delegate_subgraph(editor: Editor, number: int, kernels: dict[int, KernelChoice]) -> None:
    """Hands the device a subgraph that it can run without waiting for the host."""
    for id, kernel in kernels.items():
        placement = replace(placed(kernel), subgraph=number, device=editor[id].device)
        editor.place(id, placement, with_cost(editor[id].note, placement))


def fall_back_to_host(editor: Editor, node: Node, reason: str, context: Context) -> None:
    """Leaves a node to the host, and says why."""
    placement = Placement(HOST, reason=reason, time_us=host_time_us(node, editor.input_descs(node), context))
    editor.place(node.id, placement, with_cost(node.note, placement))


ALIAS, DELEGATE, FALL_BACK = Rule.of(alias_view), Rule.of(delegate_subgraph), Rule.of(fall_back_to_host)
TRANSFER = Rule.of(insert_transfer)


class Place(Pass):
    """Gives each node to one of the device's units, or leaves it to the host and says why."""

    name = "place"
    rules = (TRANSFER, ALIAS, DELEGATE, FALL_BACK, keep_on_device, update_cache_in_place)

    def run(self, editor: Editor, context: Context) -> None:
        resident = resident_nodes(editor.freeze())
        for each in editors(editor):
            if context.is_enabled(TRANSFER.name):
                _bring_operands(each)
            _place(each, context, resident)
        if context.is_enabled(keep_on_device.name):
            keep_on_device.function(editor)
        if context.is_enabled(update_cache_in_place.name):
            update_cache_in_place.function(editor, context)


def _bring_operands(editor: Editor) -> None:
    """The host, which hands a nested graph its inputs, reaches every device."""
    brought: dict[tuple[Ref, int], Ref] = {}
    for node in editor.freeze().operators:
        for index, ref in enumerate(() if node.bodies or node.op in STRUCTURE else node.inputs):
            device = input_device(node, index)
            if not ref or device_of(ref, editor.nodes) == device or not _travels(editor, ref):
                continue
            if (ref, device) not in brought:
                brought[ref, device] = insert_transfer(editor, ref, node, device)
            inputs = editor[node.id].inputs
            editor.update(node.id, inputs=(*inputs[:index], brought[ref, device], *inputs[index + 1 :]))
            editor.commit(TRANSFER.name, TRANSFER.source, brought[ref, device].node)


def _travels(editor: Editor, ref: Ref) -> bool:
    """A weight is loaded wherever it is read, and only tensors fit a link."""
    return editor[ref.node].op != CONSTANT and not editor.desc(ref).container


def _place(editor: Editor, context: Context, resident: set[int]) -> None:
    graph = editor.freeze()
    unpaid = what_does_not_pay(graph, context, {}, resident) if context.options.placement == "cost" else {}
    kernels: dict[int, KernelChoice] = {}
    refused: dict[int, tuple[Reason, str]] = {}
    for node in graph.operators:
        context.cancel.check()
        inputs = graph.input_descs(node)
        if node.op in STRUCTURE:
            continue  # see place_calls.py
        if context.is_enabled(ALIAS.name) and can_be_view(node, inputs, context):
            alias_view(editor, node)
        elif not context.is_enabled(DELEGATE.name):
            refused[node.id] = Reason.NO_KERNEL, f"{DELEGATE.name} is switched off"
        elif node.id in unpaid:
            refused[node.id] = Reason.NO_GAIN, unpaid[node.id]
        elif isinstance(kernel := any_kernel(node, inputs, context), NoKernel):
            refused[node.id] = Reason.NO_KERNEL, kernel.reason
            _warn_of_plugin(editor, node, kernel.reason)
        else:
            kernels[node.id] = kernel
    editor.commit(ALIAS.name, ALIAS.source)
    for number, ids in enumerate(_subgraphs(graph, kernels, refused)):
        delegate_subgraph(editor, number, {id: kernels[id] for id in ids})
        editor.commit(DELEGATE.name, DELEGATE.source, ids[0])
    for id, (kind, reason) in refused.items():
        editor.log.refusals.append(Refusal(DELEGATE.name, kind, reason, id, id, (id,)))
        if context.is_enabled(FALL_BACK.name):
            fall_back_to_host(editor, editor[id], reason, context)
            editor.commit(FALL_BACK.name, FALL_BACK.source, id)


def _warn_of_plugin(editor: Editor, node: Node, reason: str) -> None:
    """Many standard ops are meant for the host. Whoever adds an op has more likely forgotten its kernel."""
    op = editor.registry.of(node).op
    if op.inputs is not None and not type(op).__module__.startswith("compiler_core."):
        message = f"{node.op} is registered, but runs on the host: {reason}"
        hint = f'Its tensors are copied there and back. Add a kernel with ops = ("{node.op}",).'
        editor.report(
            Diagnostic(Code.NO_KERNEL, message, node.name, node.id, hint=hint, severity=Severity.WARNING)
        )


def _subgraphs(
    graph: Graph, kernels: dict[int, KernelChoice], on_host: dict[int, tuple[Reason, str]]
) -> list[list[int]]:
    crossings: dict[int, int] = {}  # even on the host, odd on the device
    found: dict[int, list[int]] = defaultdict(list)
    for node in graph:
        count = max((crossings[id] for id in node.predecessors), default=0)
        if node.id in (on_host if count % 2 else kernels):
            count += 1
        crossings[node.id] = count
        if node.id in kernels:
            found[count].append(node.id)
    return [found[count] for count in sorted(found)]
