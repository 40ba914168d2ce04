"""HLO's text form. Shapes and operands are parsed, and attributes stay as they were written.

    ENTRY %main (x: f32[2,3]) -> f32[3,2] {
      %x = f32[2,3]{1,0} parameter(0)
      ROOT %t = f32[3,2]{0,1} transpose(%x), dimensions={1,0}, metadata={op_name="jit(f)/transpose"}
    }

A pass leaves most lines as they were, so a `Parser` keeps what it has parsed for the next dump.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

DEEPEST = 100  # of tuples
CALLS = (
    "calls",
    "to_apply",
    "condition",
    "body",
    "true_computation",
    "false_computation",
    "select",
    "scatter",
)
CALLS_MANY = ("branch_computations", "called_computations")
TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")

_NAME = r"%?([\w.\-]+)"
_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_STRING_OR_COMMENT = re.compile(rf"({_STRING})|/\*.{{0,200}}?\*/|//.*")
_STRINGS = re.compile(_STRING)
_MARKS = re.compile(rf"{_STRING}|[()\[\]{{}},]")
_HEADER = re.compile(rf"(ENTRY\s+)?{_NAME}\s*(\(.*|,.*)?\{{")
_START = re.compile(rf"(ROOT\s+)?{_NAME}\s*=\s*")
_ARRAY = re.compile(r"\s*([a-z]\w*)\[([\d,<=? ]*)\](\{[^{}]*\})?\s*", re.ASCII)
_OPCODE = re.compile(r"\s*([a-z][\w\-]*)\(")
_OPERAND = re.compile(rf"{_NAME}")
_SETTING = re.compile(rf"(\w+)=({_STRING}|\w+)")


class HloError(Exception):
    def __init__(self, problem: str, line: int = 0) -> None:
        super().__init__(problem)
        self.line = line


class ArrayShape(NamedTuple):
    type: str  # such as "f32"
    dims: tuple[int | None, ...]  # a bounded size is its bound, and an unbounded one None
    layout: str  # the axes from minor to major, and perhaps tiles: "{1,0:T(8,128)}"

    @property
    def minor_to_major(self) -> list[int]:
        axes = self.layout.strip("{}").partition(":")[0]
        return [int(each) for each in axes.split(",")] if axes else list(reversed(range(len(self.dims))))

    def plain(self) -> str:
        """Without its layout."""
        return f"{self.type}[{','.join(map(str, self.dims))}]"


Shape = Any  # an ArrayShape, or a list of shapes for a tuple


def leaves(tree: Any) -> list[Any]:
    return [leaf for each in tree for leaf in leaves(each)] if isinstance(tree, list) else [tree]


@dataclass(frozen=True, eq=False)
class Instruction:
    name: str
    shape: Shape
    opcode: str
    operands: tuple[str, ...]
    literal: str  # a constant's value, or a parameter's number
    attrs: dict[str, str]
    called: dict[str, str]  # computations, by their roles: "body", "branch_computations[0]"
    metadata: dict[str, str]
    is_root: bool

    @property
    def control_predecessors(self) -> list[str]:
        return _OPERAND.findall(self.attrs.get("control-predecessors", ""))


@dataclass
class Computation:
    name: str
    instructions: dict[str, Instruction] = field(default_factory=dict)  # each after its operands

    @property
    def root(self) -> Instruction:
        every = list(self.instructions.values())
        return next((each for each in every if each.is_root), every[-1])

    @property
    def parameters(self) -> list[Instruction]:
        found = (each for each in self.instructions.values() if each.opcode == "parameter")
        return sorted(found, key=lambda each: int(each.literal))


@dataclass
class Module:
    name: str
    computations: dict[str, Computation] = field(default_factory=dict)  # each after those that it calls
    entry: str = ""
    tables: dict[str, dict[str, str]] = field(default_factory=dict)  # of stack frames; rows by their numbers


class Parser:
    def __init__(self) -> None:
        self._known: dict[str, Instruction] = {}

    def module(self, text: str) -> Module:
        statements = _statements(text)
        number, first = next(statements, (1, ""))
        if not (header := re.match(rf"HloModule\s+{_NAME}", first)):
            raise HloError("this is not HLO, which starts with `HloModule`", number)
        module, table = Module(header[1]), None
        for number, statement in statements:
            if statement in TABLES:
                table = module.tables.setdefault(statement, {})
            elif table is not None and (row := re.fullmatch(r"(\d+) (.*)", statement)):
                table[row[1]] = row[2]
            elif header := _HEADER.fullmatch(statement):
                module.computations[header[2]] = self._computation(header[2], number, statements, module)
                module.entry = header[2] if header[1] else module.entry
            else:
                raise HloError(f"expected the start of a computation, but found {statement[:80]!r}", number)
        if not module.computations:
            raise HloError("the module has no computation; the file may be cut off", number)
        if not module.entry and "entry_computation_layout" in first:
            raise HloError("the module has no ENTRY computation; the file is cut off", number)
        module.entry = module.entry or list(module.computations)[-1]
        return module

    def _computation(
        self, name: str, start: int, rest: Iterator[tuple[int, str]], module: Module
    ) -> Computation:
        computation, number = Computation(name), start
        if name in module.computations:
            raise HloError(f"the computation {name} is defined twice", start)
        for number, statement in rest:
            if statement.startswith("}"):
                _check_parameters(computation, start)
                return computation
            try:
                instruction = self._known.get(statement) or self._known.setdefault(
                    statement, _instruction(statement)
                )
                _check_names(instruction, computation, module)
            except HloError as error:
                raise HloError(str(error), number) from None
            computation.instructions[instruction.name] = instruction
        raise HloError(f"the file is cut off; the computation that starts at line {start} never ends", number)


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """With their lines. A person may break one after a comma or in brackets, as XLA does not."""
    parts, depth, start = list[str](), 0, 0
    for number, line in enumerate(text.split("\n"), 1):
        if "/*" in line or "//" in line:
            line = _STRING_OR_COMMENT.sub(lambda found: found[1] or "", line)
        if not (line := line.strip()):
            continue
        start = start if parts else number
        parts.append(line)
        bare = _STRINGS.sub("", line)
        depth += sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
        opens_computation = depth == 1 and line.endswith("{") and not _START.match(parts[0])
        if opens_computation or (depth <= 0 and not line.endswith((",", "=", "->"))):
            yield start, " ".join(parts)
            parts, depth = [], 0
    if parts:
        raise HloError("what starts here never ends; the file may be cut off", start)


def _check_names(instruction: Instruction, computation: Computation, module: Module) -> None:
    if instruction.name in computation.instructions:
        raise HloError(f"{instruction.name} is defined twice")
    for name in (*instruction.operands, *instruction.control_predecessors):
        if name not in computation.instructions:
            raise HloError(f"{instruction.name} reads {name}, which is not defined before it")
    for name in instruction.called.values():
        if name not in module.computations:
            raise HloError(f"{instruction.name} calls {name}, which is not defined before it")
    if instruction.opcode == "get-tuple-element":
        shapes = [computation.instructions[name].shape for name in instruction.operands]
        size = len(shapes[0]) if len(shapes) == 1 and isinstance(shapes[0], list) else 0
        if not (_is_number(index := instruction.attrs.get("index", "")) and int(index) < size):
            raise HloError(f"{instruction.name} needs a tuple, and an `index` within it")


def _check_parameters(computation: Computation, line: int) -> None:
    if not computation.instructions:
        raise HloError(f"the computation {computation.name} is empty", line)
    if [int(each.literal) for each in computation.parameters] != list(range(len(computation.parameters))):
        raise HloError(f"the parameters of {computation.name} are not numbered from 0 on", line)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[0-9]{1,18}", text))


def _instruction(text: str) -> Instruction:
    if not (start := _START.match(text)):
        raise HloError(f"expected `name = shape op(operands)`, but found {text[:80]!r}")
    shape, end = _shape(text, start.end(), 0)
    if not (opcode := _OPCODE.match(text, end)):
        raise HloError(f"expected an op after the shape of {start[2]}, but found {text[end : end + 40]!r}")
    operands, literal = list[str](), ""
    if opcode[1] in ("constant", "parameter"):
        end = _end_of_literal(text, opcode.end())
        literal = text[opcode.end() : end - 1].strip()
    else:
        operands, end = _items(text, opcode.end())
    if opcode[1] == "parameter" and not _is_number(literal):
        raise HloError(f"the parameter {start[2]} needs a number")
    pairs = [each.partition("=") for each in _items(f"{text[end:]})", 0)[0]]
    if not all(equals for _, equals, _ in pairs):
        raise HloError(f"expected `name=value` after the operands of {start[2]}")
    attrs = {name.strip(): value.strip() for name, _, value in pairs}
    metadata = settings(attrs.pop("metadata", ""))
    names = tuple(
        each.split()[-1].lstrip("%") for each in operands
    )  # older dumps give each one's shape first
    return Instruction(
        start[2], shape, opcode[1], names, literal, attrs, _called(attrs), metadata, bool(start[1])
    )


def settings(text: str) -> dict[str, str]:
    """Of `{op_name="a/b" line=3}`."""
    return {name: unquoted(value) for name, value in _SETTING.findall(text)}


def unquoted(text: str) -> str:
    """XLA escapes a string's bytes as C does."""
    if "\\" not in text:
        return text.strip('"')
    try:
        return text[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")
    except UnicodeError:
        return text[1:-1]


def _called(attrs: dict[str, str]) -> dict[str, str]:
    called = {role: attrs[role].lstrip("%") for role in CALLS if role in attrs}
    for role in CALLS_MANY:
        called.update((f"{role}[{n}]", name) for n, name in enumerate(_OPERAND.findall(attrs.get(role, ""))))
    return called


def _shape(text: str, at: int, depth: int) -> tuple[Shape, int]:
    """And where it ends."""
    if array := _ARRAY.match(text, at):
        return _array_shape(array[1], array[2], array[3] or ""), array.end()
    if text[at : at + 1] != "(" or depth > DEEPEST:
        raise HloError(f"expected a shape such as f32[2,3], but found {text[at : at + 40]!r}")
    shapes, at = [], at + 1
    while text[at : at + 1] != ")":
        if text[at : at + 1] in (",", " "):
            at += 1
        else:
            shape, at = _shape(text, at, depth + 1)
            shapes.append(shape)
    return shapes, at + 1


def _array_shape(type: str, sizes: str, layout: str) -> ArrayShape:
    words = [each.strip(" <=") for each in sizes.split(",")] if sizes.strip() else []
    if not all(each == "?" or _is_number(each) for each in words):
        raise HloError(f"[{sizes[:40]}] are not the sizes of a shape")
    axes = layout.strip("{}").partition(":")[0].replace(" ", "")
    if axes and sorted(axes.split(",")) != sorted(map(str, range(len(words)))):
        raise HloError(f"the layout {layout[:40]} does not order the {len(words)} axes of its shape")
    return ArrayShape(type, tuple(None if each == "?" else int(each) for each in words), layout)


def _end_of_literal(text: str, start: int) -> int:
    """A large one is mostly commas, which `_items` would stop at."""
    end = text.find(")", start) + 1
    return end if end and "(" not in text[start:end] else _items(text, start)[1]


def _items(text: str, start: int) -> tuple[list[str], int]:
    """What commas separate, up to the bracket that closes the list; and the place after that."""
    items, depth = [], 0
    for mark in _MARKS.finditer(text, start):
        depth += (mark[0] in "([{") - (mark[0] in ")]}")
        if depth < 0 or (depth == 0 and mark[0] == ","):
            items.append(text[start : mark.start()].strip())
            start = mark.end()
        if depth < 0:
            return [each for each in items if each], start
    raise HloError("a bracket is never closed")


def literal_value(instruction: Instruction, dtype: Any) -> Any:
    """A constant's array. None if the dump has left it out, or if it is not plain numbers."""
    words = (
        re.sub(r"\(0x\w+\)|[{},]", " ", instruction.literal)
        .replace("true", "1")
        .replace("false", "0")
        .split()
    )
    try:
        numbers = (
            [int(each) for each in words] if instruction.shape.type[0] in "sup" else list(map(float, words))
        )
        with np.errstate(all="ignore"):
            return np.array(numbers, dtype).reshape(instruction.shape.dims)
    except (ValueError, OverflowError, TypeError):
        return None
