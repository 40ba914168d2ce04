"""Runs a dump op by op. Compiling it whole would run the passes again, and so repeat their faults.

Python follows the tuples, calls, loops and fusions. XLA compiles each other instruction alone, as it does
for JAX without `jit`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .hlo_text import Computation, Instruction, Module, Shape, leaves, literal_value
from .internals import NotRunnableError, compile_hlo, with_64_bits
from .modules import FLOATS, ModuleWriter

MOST_STEPS = 300_000  # instructions in one run
MOST_RECORDED = 16  # runs of one instruction
# Their results depend on the width of their floats by design.
_KEEP_WIDTH = (
    "bitcast-convert",
    "custom-call",
    "reduce-precision",
    "rng-bit-generator",
    "fft",
    "complex",
    "real",
    "imag",
)
_TYPES = {"pred": "bool", "bf16": "bfloat16", "c64": "complex64", "c128": "complex128"}
_KINDS = {"f": "float", "s": "int", "u": "uint"}

Value = Any  # an array, or a list of values for a tuple
TOKEN = np.zeros(0, np.uint8)  # it only orders effects, such as printing


class Replay:
    def __init__(
        self, module: Module, is_wide: bool = False, fuses: bool = False, watched: Collection[str] = ()
    ) -> None:
        """With `is_wide` it computes in float64. With `fuses`, XLA compiles each fusion's body as a whole.

        `watched` are places, such as "while.2/body/add.7", whose values go to `recorded`.
        """
        self.module, self.is_wide, self.fuses, self.watched = module, is_wide, fuses, set(watched)
        self.recorded: dict[str, list[Value]] = defaultdict(list)
        self._compiled: dict[tuple[str, str], Any] = {}
        self._steps = 0

    def run(self, arguments: Sequence[Any]) -> list[Any]:
        entry = self.module.computations[self.module.entry]
        tokens = [TOKEN for each in entry.parameters if _only_orders(each)]  # JAX puts them first
        if len(tokens) + len(arguments) != len(entry.parameters):
            raise NotRunnableError("it takes more than the model's inputs")
        with with_64_bits():
            arrays = [self._widened(jax.device_put(each)) for each in arguments]
            return [each for each in leaves(self._call(entry, [*tokens, *arrays], "")) if each is not TOKEN]

    def _call(self, computation: Computation, arguments: Sequence[Value], place: str) -> Value:
        values: dict[str, Value] = {}
        for name, each in computation.instructions.items():
            self._steps += 1
            if self._steps > MOST_STEPS:
                raise NotRunnableError(f"its loops run more than {MOST_STEPS:,} instructions")
            operands = [values[x] for x in each.operands]
            is_given = each.opcode == "parameter"
            values[name] = (
                arguments[int(each.literal)] if is_given else self._run(each, operands, computation, place)
            )
            if place + name in self.watched and len(self.recorded[place + name]) < MOST_RECORDED:
                self.recorded[place + name].append(values[name])
        return values[computation.root.name]

    def _run(self, instruction: Instruction, operands: list[Value], home: Computation, place: str) -> Value:
        def call(role: str, *arguments: Value) -> Value:
            called = self.module.computations[instruction.called[role]]
            return self._call(called, arguments, f"{place}{instruction.name}/{role}/")

        opcode, roles = instruction.opcode, list(instruction.called)
        if opcode == "tuple":
            return operands
        if opcode == "get-tuple-element":
            return operands[0][int(instruction.attrs["index"])]
        if opcode in ("copy", "opt-barrier", "add-dependency"):
            return operands[0]
        if opcode == "call" or (opcode == "fusion" and not self.fuses):
            return call(roles[0], *operands)
        if opcode == "while":
            state = operands[0]
            while call("condition", state):
                state = call("body", state)
            return state
        if opcode == "conditional":
            index = int(not operands[0]) if operands[0].dtype == bool else int(operands[0])
            index = index if 0 <= index < len(roles) else len(roles) - 1
            return call(roles[index], operands[index + 1])
        if _only_orders(instruction):
            return _nested(instruction.shape, repeat(TOKEN))
        if "python" in instruction.attrs.get("custom_call_target", ""):
            raise NotRunnableError("it calls back into Python")
        if opcode == "constant":
            return self._constant(instruction, home)
        return self._alone(instruction, operands, home)

    def _constant(self, instruction: Instruction, home: Computation) -> Value:
        if "..." in instruction.literal:
            raise NotRunnableError("its constants are too large to be dumped; pass them among the inputs")
        if (key := (home.name, instruction.name)) not in self._compiled:
            dtype = None if isinstance(instruction.shape, list) else _dtype(instruction.shape.type)
            value = None if dtype is None else literal_value(instruction, dtype)
            if value is None:
                value = _nested(instruction.shape, iter(self._compile(instruction, home, False).execute([])))
            self._compiled[key] = self._widened(jax.device_put(value))
        return self._compiled[key]

    def _alone(self, instruction: Instruction, operands: list[Value], home: Computation) -> Value:
        is_wide = self.is_wide and instruction.opcode not in _KEEP_WIDTH
        if (key := (home.name, instruction.name)) not in self._compiled:
            self._compiled[key] = self._compile(instruction, home, is_wide)
        arrays = leaves(operands)
        if self.is_wide and not is_wide:
            shapes = leaves([home.instructions[name].shape for name in instruction.operands])
            arrays = [
                x.astype(_dtype(s.type)) if s.type in FLOATS else x
                for x, s in zip(arrays, shapes, strict=True)
            ]
        return self._widened(_nested(instruction.shape, iter(self._compiled[key].execute(arrays))))

    def _compile(self, instruction: Instruction, home: Computation, is_wide: bool) -> Any:
        operands = [home.instructions[name] for name in instruction.operands]
        try:
            return compile_hlo(ModuleWriter(self.module, is_wide).alone(instruction, operands))
        except (RuntimeError, ValueError) as error:
            raise NotRunnableError(f"XLA takes no {instruction.opcode} alone: {str(error)[:200]}") from None

    def _widened(self, value: Value) -> Value:
        if isinstance(value, list) or not self.is_wide:
            return [self._widened(each) for each in value] if isinstance(value, list) else value
        return value.astype(np.float64) if value.dtype in (np.float16, jnp.bfloat16, np.float32) else value


def _only_orders(instruction: Instruction) -> bool:
    """Whether it gives no numbers, as `jax.debug.print` does not."""
    return all(each.type == "token" for each in leaves(instruction.shape))


def _nested(shape: Shape, arrays: Iterator[Any]) -> Value:
    return [_nested(each, arrays) for each in shape] if isinstance(shape, list) else next(arrays)


def _dtype(type: str) -> Any:
    """None for those that XLA is to parse itself."""
    is_plain = type[0] in _KINDS and type[1:] in ("8", "16", "32", "64")
    name = _KINDS[type[0]] + type[1:] if is_plain else _TYPES.get(type)
    return jnp.dtype(name) if name else None
