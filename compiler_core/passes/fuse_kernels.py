"""`fuse_kernels`: ops that share one kernel, so that what lies between them never leaves the chip.

    MatMul ─┬─ Sigmoid ─ Mul ─ Cast    →    FusedKernel(MatMul, Sigmoid, Mul, Cast)
            └────────────┘

A kernel grows backwards from its last node. It takes in a producer if

1. the producer is elementwise or a conversion, or is the one cube op that the rest is an epilogue of;
2. nothing outside the kernel reads the producer's result, which also rules out cycles;
3. the device has a kernel for the whole, whose tiles fit its buffers; and
4. the cost model says that this is faster than running them apart.
"""

from collections.abc import Sequence
from dataclasses import replace

from ..backend.conversions import editors, with_cost
from ..backend.target import CUBE, KernelChoice, NoKernel
from ..backend.variants import placed, runs_kernel
from ..context import Context
from ..ir import INPUT, OUTPUT, Graph, Node, Placement, Ref
from ..metadef import Trait
from ..rewrite import Editor, Reason, Refusal, Rule
from .base import Pass

MOST_NODES = 16


def fuse_epilogue(editor: Editor, members: Sequence[Node], kernel: KernelChoice) -> None:
    """Applies the elementwise ops after a cube op to each tile of its result while it is on the chip."""
    _install(editor, members, kernel, "the cube op's result passes through the rest on the chip")


def fuse_elementwise(editor: Editor, members: Sequence[Node], kernel: KernelChoice) -> None:
    """Runs elementwise ops as one kernel, which loads each tile once and stores it once."""
    _install(editor, members, kernel, "each tile passes through all its ops on the chip")


def absorb_conversion(editor: Editor, members: Sequence[Node], kernel: KernelChoice) -> None:
    """Lets a kernel change a tensor's format as it loads or stores it, in place of a TransData."""
    _install(editor, members, kernel, "it changes the format as it loads or stores")


EPILOGUE, CHAIN, ABSORB = map(Rule.of, (fuse_epilogue, fuse_elementwise, absorb_conversion))


class FuseKernels(Pass):
    """Lets elementwise chains, and the epilogues of cube ops, share a kernel where that fits and pays."""

    name = "fuse_kernels"
    rules = (EPILOGUE, CHAIN, ABSORB)

    def run(self, editor: Editor, context: Context) -> None:
        for each in editors(editor):
            operators = each.freeze().operators
            order = {node.id: place for place, node in enumerate(operators)}
            for last in reversed(operators):
                if last.id in each.nodes and _is_fusable(each, last):
                    _fuse_into(each, each[last.id], order, context)


def _is_fusable(editor: Editor, node: Node) -> bool:
    traits = editor.traits(node)
    if (
        not runs_kernel(node)
        or len(node.tensor_names) != 1
        or node.after
        or traits & (Trait.RANDOM | Trait.EFFECTS)
    ):
        return False
    return Trait.ELEMENTWISE in traits or node.op in ("Cast", "TransData") or _is_cube(node)


def _is_cube(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == CUBE


def _time_us(node: Node) -> float:
    return node.placement.time_us if node.placement else 0.0


def _rule_for(members: Sequence[Node]) -> Rule:
    if any(node.op == "TransData" for node in members):
        return ABSORB
    return EPILOGUE if any(map(_is_cube, members)) else CHAIN


def _fuse_into(editor: Editor, last: Node, order: dict[int, int], context: Context) -> None:
    members, time_us = [last], _time_us(last)
    kernel: KernelChoice | None = None
    waiting = set(_producers(editor, last))
    while waiting:
        # The latest first: by then each of its users has joined, or never will.
        producer = editor[max(waiting, key=order.__getitem__)]
        waiting.remove(producer.id)
        trial = [producer, *members]
        rule = _rule_for(trial)
        needed = (
            [rule, _rule_for(computing)]
            if len(computing := [n for n in trial if n.op != "TransData"]) > 1
            else [rule]
        )
        if not all(context.is_enabled(each.name) for each in needed):
            continue
        verdict = _judge(editor, trial, time_us + _time_us(producer), context)
        if isinstance(verdict, KernelChoice):
            members, time_us, kernel = trial, verdict.time_us, verdict
            waiting.update(_producers(editor, producer))
        else:
            ids = tuple(node.id for node in trial)
            editor.log.refusals.append(Refusal(rule.name, *verdict, last.id, producer.id, ids))
    if kernel:
        rule = _rule_for(members)
        rule.function(editor, members, kernel)
        editor.commit(rule.name, rule.source, last.id, members)


def _producers(editor: Editor, node: Node) -> list[int]:
    """Those that could join it. The cube takes its operands as they are, so only their format can change."""
    producers = [editor[ref.node] for ref in node.inputs if ref]
    return [
        each.id
        for each in producers
        if _is_fusable(editor, each) and (each.op == "TransData" or not _is_cube(node))
    ]


def _judge(
    editor: Editor, trial: list[Node], apart_us: float, context: Context
) -> KernelChoice | tuple[Reason, str]:
    """The kernel for the nodes, the first of which is new, or why it cannot join."""
    producer, ids = trial[0], {node.id for node in trial}
    for user in editor.users(producer.id):
        if user.op == OUTPUT:
            return Reason.GRAPH_OUTPUT, f"{producer.name}'s output is an output of the graph"
        if user.id not in ids or producer.id in user.after:
            return Reason.SHARED, f"{producer.name}'s output is also used by {user.name}"
    cubes = list(filter(_is_cube, trial))
    if len(cubes) > 1:
        return Reason.NO_KERNEL, f"a kernel holds one cube op, and this one has {cubes[1].name}"
    if len(trial) > MOST_NODES:
        return Reason.TOO_LARGE, f"a kernel holds at most {MOST_NODES} ops"
    node = _fused(editor, trial, first_id=editor.log.next_id)
    kernel = context.target.kernel_for(node, editor.input_descs(node))
    if isinstance(kernel, NoKernel):
        return Reason.NO_KERNEL, kernel.reason
    if kernel.time_us >= apart_us:
        return (
            Reason.NO_GAIN,
            f"one kernel would take {kernel.time_us:.1f} µs, and the two take {apart_us:.1f} µs",
        )
    return kernel


def _fused(editor: Editor, members: Sequence[Node], first_id: int) -> Node:
    """The FusedKernel that takes the last member's place. The nodes of its body count from `first_id`."""
    inside = {node.id for node in members}
    reads = list(
        dict.fromkeys(ref for node in members for ref in node.inputs if ref and ref.node not in inside)
    )
    inner = {ref: Ref(id) for id, ref in enumerate([*reads, *(Ref(node.id) for node in members)], first_id)}
    nodes = []
    for ref in reads:
        name, desc = editor[ref.node].tensor_names[ref.output], editor.desc(ref)
        nodes.append(Node(inner[ref].node, name, INPUT, (), {"name": name, "desc": desc}, (name,), (desc,)))
    for node in members:
        inputs = tuple(ref and inner[ref] for ref in node.inputs)
        nodes.append(replace(node, id=inner[Ref(node.id)].node, inputs=inputs, declared=()))
    last, name = members[-1], members[-1].tensor_names[0]
    nodes.append(Node(first_id + len(nodes), name, OUTPUT, (Ref(nodes[-1].id),), {"name": name}, outputs=()))
    body = Graph(
        last.name, {node.id: node for node in nodes}, tuple(inner[ref].node for ref in reads), (nodes[-1].id,)
    )
    return replace(last, op="FusedKernel", inputs=tuple(reads), attrs={"body": body}, opset=None, note="")


def _install(editor: Editor, members: Sequence[Node], kernel: KernelChoice, reason: str) -> None:
    node = _fused(editor, members, editor.log.next_id)
    namesake = max(members, key=lambda each: (_is_cube(each), not each.note))  # a conversion only if all are
    shared = Placement(kernel.unit, reason=f"it shares the kernel of {namesake.name}")
    body: Graph = node.attrs["body"]
    nodes = {
        editor.log.new_id(): replace(
            each, name=editor.log.new_name(f"{each.name}/fused"), note=with_cost(each.note, shared)
        )
        for each in body
    }
    node = replace(
        node.with_attrs(body=replace(body, nodes=nodes)),
        name=namesake.name,
        placement=replace(placed(kernel, node.placement), reason=reason),
        note=" ".join(each.note for each in nodes.values() if each.note),
    )
    editor.substitute(node)
