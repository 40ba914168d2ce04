"""A tree of instructions as one of our graphs. We have no tuples, so each array in one is an output."""

from collections.abc import Hashable, Iterator
from itertools import count

from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref, TensorDesc, Weight
from compiler_core.ir.names import Names
from compiler_core.ir.tensor_desc import SMALL

from ..opaque_ops import AbsentWeight
from .identity import identify
from .instances import Body, Instance, instantiate
from .ops import DOMAIN, descriptor, is_known
from .worker.hlo_text import CALLS_MANY, Instruction, Module, leaves, literal_value

INSERTED = "XLA inserted it"
WHY_INSERTED = {"copy": ", to change a layout or to keep a value from being overwritten"}
LONGEST_ATTRIBUTE = 2000  # characters; a custom call's configuration may be a whole kernel


class ModuleFollower:
    """Follows one module from dump to dump. A node that has not changed is the same object in both."""

    def __init__(self) -> None:
        self.body: Body | None = None
        self._ids, self._names = count(), Names()
        self._ports: dict[Hashable, tuple[int, str]] = {}  # ids and names of nodes that are no instructions
        self._weights: dict[Hashable, Weight] = {}
        self._nodes: dict[int, Node] = {}

    def follow(self, module: Module) -> Graph:
        body = instantiate(module)
        identify(self.body, body, self._ids, self._names)
        self.body = body
        return self._graph(module.name, body, None)

    def _graph(self, name: str, body: Body, owner: Instance | None) -> Graph:
        refs: dict[Instance, list[Ref]] = {}
        nodes: list[Node] = []
        for each in body.instances.values():
            if each.opcode == "parameter":
                made = list(self._inputs(each))
                refs[each] = [Ref(node.id) for node in made]
            else:
                made = [self._node(each, body, refs)]
                refs[each] = [Ref(each.id, index) for index in range(len(made[0].tensor_names))]
            nodes += made
        outputs = [
            self._output(owner, name, n, ref, len(refs[body.root])) for n, ref in enumerate(refs[body.root])
        ]
        inputs = [ref.node for each in body.computation.parameters for ref in refs[body.instances[each.name]]]
        shared = {node.id: self._shared(node) for node in (*nodes, *outputs)}
        return Graph(name, shared, tuple(inputs), tuple(node.id for node in outputs))

    def _shared(self, node: Node) -> Node:
        if self._nodes.get(node.id) != node:
            self._nodes[node.id] = node
        return self._nodes[node.id]

    def _port(self, key: Hashable, wish: str) -> tuple[int, str]:
        if key not in self._ports:
            self._ports[key] = next(self._ids), self._names.take(wish)
        return self._ports[key]

    def _inputs(self, parameter: Instance) -> Iterator[Node]:
        """The module's own are known by the names of the function's arguments."""
        tensors, descs = _tensor_names(parameter.instruction), _descs(parameter.instruction)
        argument = parameter.instruction.metadata.get("op_name") if not parameter.owner else None
        for index, (tensor, desc) in enumerate(zip(tensors, descs, strict=True)):
            id, name = self._port((parameter.id, index), tensor) if index else (parameter.id, parameter.name)
            attrs = {"name": argument if argument and len(descs) == 1 else tensor, "desc": desc}
            yield Node(id, name, INPUT, (), attrs, (tensor,), (desc,), origins=(name,))

    def _output(self, owner: Instance | None, graph: str, index: int, ref: Ref, total: int) -> Node:
        label = f"output[{index}]" if total > 1 else "output"
        id, name = self._port((owner and owner.id, graph, index), f"{owner.name}/{label}" if owner else label)
        return Node(id, name, OUTPUT, (ref,), {"name": label}, outputs=(), origins=(name,))

    def _node(self, instance: Instance, body: Body, refs: dict[Instance, list[Ref]]) -> Node:
        instruction = instance.instruction
        tensors, descs = _tensor_names(instruction), _descs(instruction)
        if instance.opcode == "constant" and len(descs) == 1 and descs[0].is_static:
            attrs = {"value": self._weight(instruction, descs[0])}
            return Node(
                instance.id, instance.name, CONSTANT, (), attrs, tensors, descs, origins=(instance.name,)
            )
        bodies = {
            _title(role): self._graph(_title(role), each, instance) for role, each in instance.bodies.items()
        }
        waits = (
            ref.node for name in instruction.control_predecessors for ref in refs[body.instances[name]][:1]
        )
        return Node(
            instance.id,
            instance.name,
            DOMAIN + instance.opcode,
            tuple(_read_by(instance, refs)),
            {**_attributes(instruction), **instance.applies, **bodies},
            tensors,
            descs,
            after=tuple(waits),
            origins=instance.origins,
            scope=instance.path[:-1],
            line=instance.line,
            note=INSERTED + WHY_INSERTED.get(instance.opcode, "") if instance.is_inserted else "",
        )

    def _weight(self, constant: Instruction, desc: TensorDesc) -> Weight:
        is_left_out = "..." in constant.literal
        key = desc, constant.name if is_left_out else constant.literal
        if key not in self._weights:
            is_read = is_known(leaves(constant.shape)[0]) and not isinstance(constant.shape, list)
            value = literal_value(constant, desc.dtype.numpy) if is_read and desc.elements <= SMALL else None
            why = "the dump leaves out its values" if is_left_out else "its values stay in the dump"
            self._weights[key] = AbsentWeight(desc, why) if value is None else Weight(desc, lambda: value)
        return self._weights[key]


def _read_by(instance: Instance, refs: dict[Instance, list[Ref]]) -> list[Ref]:
    read = [ref for each in instance.operands for ref in refs[each]]
    if instance.opcode != "get-tuple-element":
        return read
    shapes, index = instance.operands[0].instruction.shape, int(instance.instruction.attrs["index"])
    start = len(leaves(shapes[:index]))
    return read[start : start + len(leaves(shapes[index]))]


def _descs(instruction: Instruction) -> tuple[TensorDesc, ...]:
    return tuple(map(descriptor, leaves(instruction.shape)))


def _tensor_names(instruction: Instruction) -> tuple[str, ...]:
    """As the buffer assignment has them: `while.2{1}` is an element of a tuple."""

    def indices(shape: object, outer: tuple[int, ...]) -> Iterator[str]:
        if not isinstance(shape, list):
            yield f"{{{','.join(map(str, outer))}}}" if outer else ""
        for index, each in enumerate(shape if isinstance(shape, list) else ()):
            yield from indices(each, (*outer, index))

    return tuple(instruction.name + index for index in indices(instruction.shape, ()))


def _attributes(instruction: Instruction) -> dict[str, object]:
    hidden = (*instruction.called, *CALLS_MANY, "control-predecessors")
    attrs: dict[str, object] = {
        name: text if len(text) <= LONGEST_ATTRIBUTE else f"{text[:LONGEST_ATTRIBUTE]}…"
        for name, text in instruction.attrs.items()
        if name not in hidden
    }
    unknown = [each.type for each in leaves(instruction.shape) if not is_known(each)]
    return attrs | ({"element_type": unknown[0]} if unknown else {})


def _title(role: str) -> str:
    """A computation's own name may change from pass to pass, and its role does not."""
    return {"calls": "body", "to_apply": "body"}.get(role, role).replace("_computations", "")
