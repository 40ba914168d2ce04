"""A module as a tree. A computation that several instructions call is there once for each, as it is drawn."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

from compiler_core.support.limits import MOST_NESTING, MOST_NODES

from .provenance import SourceLines, path_of
from .worker.hlo_text import Computation, HloError, Instruction, Module, leaves

OWN_PROGRAM = ("fusion", "call", "while", "conditional", "async-start")  # the others only apply a function


@dataclass(eq=False)
class Instance:
    """One instruction, in one place of the tree."""

    instruction: Instruction
    operands: list[Instance]
    path: tuple[str, ...]  # of its `op_name`
    line: str
    owner: Instance | None
    bodies: dict[str, Body] = field(default_factory=dict)
    applies: dict[str, str] = field(default_factory=dict)  # in the place of a body of one op: "add"
    # What identity.py finds:
    id: int = -1
    name: str = ""
    origins: tuple[str, ...] = ()
    is_inserted: bool = False

    @property
    def opcode(self) -> str:
        return self.instruction.opcode

    @property
    def is_operator(self) -> bool:
        return self.opcode not in ("parameter", "constant")

    @property
    def types(self) -> Hashable:
        """Its shape, whatever the layout."""
        return tuple((each.type, each.dims) for each in leaves(self.instruction.shape))


@dataclass(eq=False)
class Body:
    computation: Computation
    instances: dict[str, Instance]

    @property
    def root(self) -> Instance:
        return self.instances[self.computation.root.name]

    def walk(self) -> Iterator[Instance]:
        """Each before those that are nested in it."""
        for each in self.instances.values():
            yield each
            for body in each.bodies.values():
                yield from body.walk()


def instantiate(module: Module) -> Body:
    _require_within_limits(module)
    lines = SourceLines(module)

    def body_of(computation: Computation, owner: Instance | None) -> Body:
        instances: dict[str, Instance] = {}
        for name, each in computation.instructions.items():
            path = path_of(each.metadata.get("op_name", ""))
            # The ops of one of JAX's own functions, such as relu, have the line of their call.
            line = lines.of(each) or (owner.line if owner and owner.opcode == "call" else "")
            instance = instances[name] = Instance(
                each, [instances[x] for x in each.operands], path, line, owner
            )
            for role, called in each.called.items():
                if op := _only_op(each, module.computations[called]):
                    instance.applies[role] = op
                else:
                    instance.bodies[role] = body_of(module.computations[called], instance)
        return Body(computation, instances)

    return body_of(module.computations[module.entry], None)


def _only_op(caller: Instruction, called: Computation) -> str:
    parameters = tuple(each.name for each in called.parameters)
    is_simple = len(called.instructions) == len(parameters) + 1 and called.root.operands == parameters
    return (
        called.root.opcode if is_simple and not called.root.attrs and caller.opcode not in OWN_PROGRAM else ""
    )


def _require_within_limits(module: Module) -> None:
    """A few lines can call each other so often that the tree would fill the memory."""
    sizes, depths = dict[str, int](), dict[str, int]()
    for name, computation in module.computations.items():
        called = [x for each in computation.instructions.values() for x in each.called.values()]
        sizes[name] = min(len(computation.instructions) + sum(map(sizes.__getitem__, called)), MOST_NODES + 1)
        depths[name] = 1 + max(map(depths.__getitem__, called), default=0)
    if sizes[module.entry] > MOST_NODES:
        raise HloError(f"with each call counted, it has more instructions than the limit of {MOST_NODES:,}")
    if depths[module.entry] > MOST_NESTING:
        raise HloError(f"its computations are nested over {MOST_NESTING} deep")
