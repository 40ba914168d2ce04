"""`fuse_kernels`: ops that share one kernel, so that what lies between them never leaves the chip.

    MatMul ─┬─ Sigmoid ─ Mul ─ Cast    →    FusedKernel(MatMul, Sigmoid, Mul, Cast)
            └────────────┘

A kernel grows backwards from its last node. It takes in a producer if

1. the producer is elementwise or a conversion, or is the one cube op that the rest is an epilogue of;
2. nothing outside the kernel reads the producer's result, which also rules out cycles;
3. the device has a kernel for the whole, whose tiles fit its buffers; and
4. the cost model says that this is faster than running them apart.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from compiler_core.backend.conversions import editors, with_cost
from compiler_core.backend.variants import placed, runs_kernel
from compiler_core.context import Context
from compiler_core.ir import INPUT, OUTPUT, Graph, Node, Placement, Ref
from compiler_core.metadef import Trait
from compiler_core.passes.base import Pass
from compiler_core.rewrite import Editor, Reason, Refusal, Rule
from compiler_core.rewrite.near_misses import Obstacle
from compiler_core.target import CUBE, HOST, KernelChoice, NoKernel

MOST_NODES, MOST_INPUTS = 16, 32
# Elementwise too, but for the vector of parameters, or the order of the elements.
BY_ELEMENT = ("TransData", "QuantizeLinear", "DequantizeLinear", "BatchNormalization")
AS_GOOD = 0.05  # an epilogue is preferred to a chain that is faster by less than this fraction


def fuse_epilogue(editor: Editor, members: Sequence[Node], kernel: KernelChoice) -> None:
    """Applies the elementwise ops after a cube op to each tile of its result while it is on the chip."""
    _install(editor, members, kernel, "the cube op's result passes through the rest on the chip")


def fuse_elementwise(editor: Editor, members: Sequence[Node], kernel: KernelChoice) -> None:
    """Runs elementwise ops as one kernel, which loads each tile once and stores it once."""
    _install(editor, members, kernel, "each tile passes through all its ops on the chip")


def absorb_conversion(editor: Editor, members: Sequence[Node], kernel: KernelChoice) -> None:
    """Lets a kernel change a tensor's format as it loads or stores it, in place of a TransData."""
    _install(editor, members, kernel, "it changes the format as it loads or stores")


EPILOGUE, CHAIN, ABSORB = Rule.of(fuse_epilogue), Rule.of(fuse_elementwise), Rule.of(absorb_conversion)


class FuseKernels(Pass):
    """Lets elementwise chains, and the epilogues of cube ops, share a kernel where that fits and pays."""

    name = "fuse_kernels"
    rules = (EPILOGUE, CHAIN, ABSORB)

    def run(self, editor: Editor, context: Context) -> None:
        for each in editors(editor):
            graph = each.freeze()
            builder = GroupBuilder(each, context, graph, {id: place for place, id in enumerate(graph.nodes)})
            for last in reversed(graph.operators):
                if last.id in each.nodes and _is_fusable(each, last):
                    group = builder.best_group(last)
                    each.log.refusals += group.refusals
                    if group.kernel:
                        rule = _rules_for(group.members)[0]
                        rule.function(each, group.members, group.kernel)
                        each.commit(rule.name, rule.source, last.id, group.members)

    def why_apart(self, editor: Editor, producer: Node, user: Node) -> Iterator[Obstacle]:
        rule = _rules_for([producer, user])[0].name
        for node in (producer, user):
            if why := _why_unfusable(editor, node):
                yield Obstacle(rule, f"{node.name} {why}", node.id, 0.5)
        if _is_cube(user) and producer.op != "TransData":
            yield Obstacle(rule, f"{user.name} is a cube op, which can only start a kernel", user.id, 0.5)


@dataclass
class FusionGroup:
    """Nodes that could share a kernel, producers first."""

    members: list[Node]
    kernel: KernelChoice | None = None  # None while it has one member
    refusals: list[Refusal] = field(default_factory=list)

    @property
    def time_us(self) -> float:
        return self.kernel.time_us if self.kernel else _time_us(self.members[0])

    @property
    def gain_us(self) -> float:
        return sum(map(_time_us, self.members)) - self.time_us


@dataclass(frozen=True)
class GroupBuilder:
    editor: Editor
    context: Context
    graph: Graph  # as it was before any fusion
    order: dict[int, int]

    def best_group(self, last: Node) -> FusionGroup:
        """A chain that reaches back past a TransData may take nodes that would do better as an epilogue."""
        group = self._grow(last)
        if any(map(_is_cube, group.members)):
            return group
        before = {id for node in group.members if node.op == "TransData" for id in node.predecessors}
        for node in group.members:
            if node.id in before and any(map(_is_cube, (head := self._grow(node)).members)):
                tail = self._grow(last, without=node.id)
                if group.gain_us - head.gain_us - tail.gain_us < AS_GOOD * (head.time_us + tail.time_us):
                    return tail
        return group

    def _grow(self, last: Node, without: int | None = None) -> FusionGroup:
        group, waiting = FusionGroup([last]), self._producers(last)
        while waiting := waiting - {without}:
            # The latest first: by then each of its users has joined, or never will.
            producer = self.editor[max(waiting, key=self.order.__getitem__)]
            waiting.remove(producer.id)
            trial = [producer, *group.members]
            rules = _rules_for(trial)
            if not all(self.context.is_enabled(rule.name) for rule in rules):
                continue
            verdict = self._kernel_or_refusal(trial, group.time_us + _time_us(producer))
            if isinstance(verdict, KernelChoice):
                group.members, group.kernel = trial, verdict
                waiting |= self._producers(producer)
            else:
                ids = tuple(node.id for node in trial)
                group.refusals.append(Refusal(rules[0].name, *verdict, last.id, producer.id, ids))
        return group

    def _producers(self, node: Node) -> set[int]:
        """Those that could join it. The cube takes its operands as they are, but for their format."""
        producers = [self.editor[ref.node] for ref in node.inputs if ref]
        fusable = [each for each in producers if _is_fusable(self.editor, each)]
        return {each.id for each in fusable if each.op == "TransData" or not _is_cube(node)}

    def _kernel_or_refusal(self, trial: list[Node], apart_us: float) -> KernelChoice | tuple[Reason, str]:
        """The kernel for the nodes, the first of which is new, or why that one cannot join."""
        producer, ids = trial[0], {node.id for node in trial}
        for user in map(self.graph.__getitem__, self.graph.users[producer.id]):
            if user.op == OUTPUT:
                return Reason.GRAPH_OUTPUT, f"{producer.name}'s output is an output of the graph"
            if user.id not in ids:
                return Reason.SHARED, f"{producer.name}'s output is also used by {user.name}"
        if producer.side_stream != trial[-1].side_stream:
            return Reason.ELSEWHERE, f"{producer.name} is on another stream than {trial[-1].name}"
        cubes = list(filter(_is_cube, trial))
        if len(cubes) > 1:
            return Reason.NO_KERNEL, f"a kernel holds one cube op, and this one has {cubes[1].name}"
        if len(trial) > MOST_NODES:
            return Reason.TOO_LARGE, f"a kernel holds at most {MOST_NODES} ops"
        node = _fused(self.editor, trial)
        kernel = self.context.target.kernel_for(node, self.editor.input_descs(node))
        if isinstance(kernel, NoKernel):
            return Reason.NO_KERNEL, kernel.reason
        if kernel.time_us >= apart_us:
            return Reason.NO_GAIN, f"one kernel would take {kernel.time_us:.1f} µs, and two {apart_us:.1f} µs"
        return kernel


def _is_fusable(editor: Editor, node: Node) -> bool:
    return not _why_unfusable(editor, node)


def _why_unfusable(editor: Editor, node: Node) -> str:
    if not runs_kernel(node):
        return "runs on the host" if node.placement and node.placement.unit == HOST else "runs no kernel"
    if len(node.tensor_names) != 1 or len(node.inputs) > MOST_INPUTS:
        return f"has several results, or over {MOST_INPUTS} inputs"
    traits = editor.traits(node)
    if node.after or traits & (Trait.RANDOM | Trait.EFFECTS):
        return "draws random numbers, or is ordered by an effect"
    by_element = Trait.ELEMENTWISE in traits or node.op in BY_ELEMENT
    return "" if by_element or _is_cube(node) else f"is {node.op}, which is not elementwise"


def _is_cube(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == CUBE


def _time_us(node: Node) -> float:
    return node.placement.time_us if node.placement else 0.0


def _rules_for(members: Sequence[Node]) -> list[Rule]:
    """The rules that a group needs. Its rewrite is recorded under the first."""
    computing = [node for node in members if node.op != "TransData"]
    rules = [EPILOGUE if any(map(_is_cube, members)) else CHAIN] if len(computing) > 1 else []
    return rules if len(computing) == len(members) else [ABSORB, *rules]


def _fused(editor: Editor, members: Sequence[Node]) -> Node:
    """The FusedKernel that takes the last member's place. The nodes of its body have the next free ids."""
    last, results = members[-1], [Ref(node.id) for node in members]
    reads = list(dict.fromkeys(ref for node in members for ref in node.inputs if ref and ref not in results))
    ids = {ref: id for id, ref in enumerate([*reads, *results], editor.log.next_id)}
    nodes = []
    for ref in reads:
        name, desc = editor[ref.node].tensor_names[ref.output], editor.desc(ref)
        nodes.append(Node(ids[ref], name, INPUT, (), {"name": name, "desc": desc}, (name,), (desc,)))
    for node in members:
        inputs = tuple(ref and Ref(ids[ref]) for ref in node.inputs)
        nodes.append(replace(node, id=ids[Ref(node.id)], inputs=inputs, declared=()))
    name = last.tensor_names[0]
    nodes.append(Node(nodes[-1].id + 1, name, OUTPUT, (Ref(nodes[-1].id),), {"name": name}, outputs=()))
    body = Graph(
        last.name, {node.id: node for node in nodes}, tuple(map(ids.__getitem__, reads)), (nodes[-1].id,)
    )
    return replace(last, op="FusedKernel", inputs=tuple(reads), attrs={"body": body}, opset=None)


def _install(editor: Editor, members: Sequence[Node], kernel: KernelChoice, reason: str) -> None:
    """The kernel is named after its main op, and keeps the notes of the conversions in it."""
    node, log = _fused(editor, members), editor.log
    name = max(members, key=lambda each: (_is_cube(each), not each.note)).name
    shared = Placement(kernel.unit, reason=f"it shares the kernel of {name}")
    body: Graph = node.attrs["body"]
    nodes = {
        log.new_id(): replace(
            each, name=log.new_name(f"{each.name}/fused"), note=with_cost(each.note, shared)
        )
        for each in body
    }
    node = node.with_attrs(body=replace(body, nodes=nodes))
    note = " ".join(each.note for each in nodes.values() if each.note)
    placement = replace(placed(kernel, node.placement), reason=reason)
    editor.substitute(replace(node, name=name, placement=placement, note=note))
