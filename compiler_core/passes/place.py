"""`place`: what runs on the device, and what falls back to the host.

    Conv ─ Relu ─ NonZero ─ Cast ─ ReduceSum ─ MatMul
    └ subgraph 0 ┘└────────── host ───────────┘└ subgraph 1

1. A node that only renames its input's bytes is a view, which costs nothing on either side.
2. Any other node is delegated if the device has a kernel for it. With `--placement cost`, only the set of
   nodes that gives the least total time is, copies included.
3. Delegated nodes are gathered into subgraphs by how often the data has changed sides on the way to them.
   That count never falls along an edge, so no subgraph can wait for itself.
"""

from collections import defaultdict
from dataclasses import replace

from ..backend.choices import Option, Problem, cheapest
from ..backend.conversions import editors, with_cost
from ..backend.target import CUBE, HOST, SCALAR, VECTOR, VIEW, KernelChoice, NoKernel
from ..backend.variants import any_kernel, can_be_view, in_layouts, layouts_are_chosen, placed
from ..context import Context
from ..ir import CONSTANT, Graph, Node, Placement, Ref
from ..rewrite import Editor, Reason, Refusal, Rule
from .base import Pass

WHY_THIS_UNIT = {
    CUBE: "it does many products for each byte that it loads, which is the cube's work",
    VECTOR: "it does a few operations for each element, which is the vector unit's work",
    SCALAR: "it is too small or too irregular for the vector unit",
}


def alias_view(editor: Editor, node: Node) -> None:
    """A node that gives its input another shape, and moves no byte, needs no kernel and no copy."""
    editor.update(node.id, placement=Placement(VIEW, reason="it only gives its input's bytes another shape"))


def delegate_subgraph(editor: Editor, number: int, kernels: dict[int, KernelChoice]) -> None:
    """Hands the device a subgraph that it can run without waiting for the host."""
    for id, kernel in kernels.items():
        placement = replace(placed(kernel), reason=WHY_THIS_UNIT.get(kernel.unit, ""), subgraph=number)
        editor.update(id, placement=placement, note=with_cost(editor[id].note, placement))


def fall_back_to_host(editor: Editor, node: Node, reason: str, context: Context) -> None:
    """Leaves a node to the host, and says why."""
    placement = Placement(HOST, reason=reason, time_us=host_time_us(node, editor, context))
    editor.update(node.id, placement=placement, note=with_cost(node.note, placement))


ALIAS, DELEGATE, FALL_BACK = map(Rule.of, (alias_view, delegate_subgraph, fall_back_to_host))


class Place(Pass):
    """Gives each node to one of the device's units, or leaves it to the host and says why."""

    name = "place"
    rules = (ALIAS, DELEGATE, FALL_BACK)

    def run(self, editor: Editor, context: Context) -> None:
        for each in editors(editor):
            _place(each, context)


def _place(editor: Editor, context: Context) -> None:
    graph = editor.freeze()
    roots: dict[Ref, Ref] = {}  # of views
    kernels: dict[int, KernelChoice] = {}
    refused: dict[int, tuple[Reason, str]] = {}
    for node in graph.operators:
        context.cancel.check()
        inputs, source = graph.input_descs(node), node.inputs[0] if node.inputs else None
        if source and context.is_enabled(ALIAS.name) and can_be_view(node, inputs, context):
            roots[Ref(node.id)] = roots.get(source, source)
            alias_view(editor, node)
        elif not context.is_enabled(DELEGATE.name):
            refused[node.id] = Reason.NO_KERNEL, f"{DELEGATE.name} is switched off"
        elif isinstance(kernel := any_kernel(node, inputs, context), NoKernel):
            refused[node.id] = Reason.NO_KERNEL, kernel.reason
        else:
            kernels[node.id] = kernel
    editor.commit(ALIAS.name, ALIAS.source)
    if context.options.placement == "cost":
        for id, reason in _what_does_not_pay(editor, kernels, roots, context).items():
            refused[id] = Reason.NO_GAIN, reason
            del kernels[id]
    for number, ids in enumerate(_subgraphs(graph, kernels, refused)):
        delegate_subgraph(editor, number, {id: kernels[id] for id in ids})
        editor.commit(DELEGATE.name, DELEGATE.source, ids[0])
    for id, (kind, reason) in refused.items():
        editor.log.refusals.append(Refusal(DELEGATE.name, kind, reason, id, id, (id,)))
        if context.is_enabled(FALL_BACK.name):
            fall_back_to_host(editor, editor[id], reason, context)
            editor.commit(FALL_BACK.name, FALL_BACK.source, id)


def host_time_us(node: Node, editor: Editor, context: Context) -> float:
    """Zero where no size is known to work it out from."""
    inputs = editor.input_descs(node)
    known = all(desc is None or desc.is_static for desc in (*inputs, *(node.outputs or ())))
    return context.target.host_time_us(node, inputs) if known and not node.bodies else 0.0


def _what_does_not_pay(
    editor: Editor, kernels: dict[int, KernelChoice], roots: dict[Ref, Ref], context: Context
) -> dict[int, str]:
    """The nodes that have a kernel but are better left on the host, and why."""
    options: dict[int, list[Option[bool]]] = {}
    for node in editor.freeze():
        if node.op == CONSTANT or Ref(node.id) in roots:
            continue
        times = [host_time_us(node, editor, context) if node.id in kernels else 0.0]
        if node.id in kernels:
            packed = (
                in_layouts(node, editor.input_descs(node), context) if layouts_are_chosen(context) else ()
            )
            times.append(min([kernels[node.id].time_us, *(kernel.time_us for _, kernel in packed)]))
        reads = [roots.get(ref, ref) for ref in node.inputs if ref]
        writes = [Ref(node.id, index) for index in range(len(node.tensor_names))]
        options[node.id] = [
            Option(time, [(ref, on_device) for ref in reads], dict.fromkeys(writes, on_device))
            for on_device, time in zip((False, True), times, strict=False)
        ]
    picks = cheapest(Problem(options, lambda ref, *_: context.target.copy_time_us(editor.desc(ref).nbytes)))
    return {
        id: f"it does not pay: {options[id][0].cost:.1f} µs on the host,"
        f" against {options[id][1].cost:.1f} µs on the device and the copies there and back"
        for id in kernels
        if not picks[id]
    }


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
