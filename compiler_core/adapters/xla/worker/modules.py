"""Writes a part of a dump as a module of its own, which XLA takes as new input: no layouts, no fusions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .hlo_text import CALLS_MANY, ArrayShape, Computation, Instruction, Module, Shape

FLOATS = ("f16", "bf16", "f32")
# They say where or when an instruction runs, and not what it computes.
_LEFT_OUT = ("control-predecessors", "sharding", "frontend_attributes", "origin", "statistics")


class ModuleWriter:
    """Its names are numbers, so that equal instructions give equal text, which is compiled once."""

    def __init__(self, module: Module, is_wide: bool = False) -> None:
        self._module, self._is_wide = module, is_wide  # with `is_wide`, every float is float64
        self._computations: dict[str, str] = {}
        self._lines: list[str] = []

    def alone(self, instruction: Instruction, operands: Sequence[Instruction]) -> str:
        names = [f"p{number}" for number in range(len(operands))]
        lines = [f"p{n} = {self._shape(each.shape)} parameter({n})" for n, each in enumerate(operands)]
        lines += self._instruction("result", instruction, names, operands)
        return "\n".join(["HloModule alone", *self._lines, "ENTRY main {", *lines, "}"])

    def _computation(self, computation: Computation) -> str:
        if computation.name not in self._computations:
            names = {name: f"v{number}" for number, name in enumerate(computation.instructions)}
            lines = []
            for name, each in computation.instructions.items():
                operands = [computation.instructions[x] for x in each.operands]
                *before, last = self._instruction(
                    names[name], each, [names[x] for x in each.operands], operands
                )
                lines += [*before, f"ROOT {last}" if each is computation.root else last]
            self._computations[computation.name] = name = f"c{len(self._computations)}"
            self._lines += [f"{name} {{", *lines, "}"]
        return self._computations[computation.name]

    def _instruction(
        self, name: str, instruction: Instruction, names: Sequence[str], operands: Sequence[Instruction]
    ) -> list[str]:
        """Its lines, of which the last gives its result."""
        if instruction.opcode == "bitcast":
            return list(self._bitcast(name, names[0], operands[0].shape, instruction.shape))
        # A library such as LAPACK writes its result in its own order, whatever layout we ask for.
        start = f"{name} = {self._shape(instruction.shape, instruction.opcode == 'custom-call')}"
        arguments = instruction.literal or ", ".join(names)
        called = {
            x: self._computation(self._module.computations[name]) for x, name in instruction.called.items()
        }
        if instruction.opcode == "fusion":
            return [f"{start} call({arguments}), to_apply={called['calls']}"]
        attrs = {
            key: called.get(key, text) for key, text in instruction.attrs.items() if key not in _LEFT_OUT
        }
        for role in (each for each in CALLS_MANY if each in attrs):
            attrs[role] = "{" + ", ".join(x for key, x in called.items() if key.startswith(role)) + "}"
        if instruction.opcode != "custom-call":
            attrs.pop("backend_config", None)
        return [", ".join([f"{start} {instruction.opcode}({arguments})", *map("=".join, attrs.items())])]

    def _bitcast(self, name: str, operand: str, old: ArrayShape, new: ArrayShape) -> Iterator[str]:
        """It reads the same bytes by another layout: so go to the order in memory, reshape, and go back."""
        before, after = old.minor_to_major[::-1], new.minor_to_major[::-1]
        stored = old._replace(dims=tuple(old.dims[axis] for axis in before))
        reshaped = old._replace(dims=tuple(new.dims[axis] for axis in after))
        back = [after.index(axis) for axis in range(len(after))]
        yield f"{name}a = {stored.plain()} transpose({operand}), dimensions={_braced(before)}"
        yield f"{name}b = {reshaped.plain()} reshape({name}a)"
        turned = old._replace(dims=new.dims)
        yield f"{name}c = {turned.plain()} transpose({name}b), dimensions={_braced(back)}"
        yield f"{name} = {new.plain()} {'copy' if old.type == new.type else 'bitcast-convert'}({name}c)"

    def _shape(self, shape: Shape, keeps_layout: bool = False) -> str:
        if isinstance(shape, list):
            return f"({', '.join(self._shape(each, keeps_layout) for each in shape)})"
        shape = shape._replace(type="f64") if self._is_wide and shape.type in FLOATS else shape
        return f"{shape.plain()}{shape.layout if keeps_layout else ''}"


def _braced(numbers: Sequence[int]) -> str:
    return "{" + ",".join(map(str, numbers)) + "}"
