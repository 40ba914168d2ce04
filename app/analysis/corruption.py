"""Runs the program in the arena without its assertions, as a real device would, and finds what it corrupts.

The outputs are compared with those of the same kernels with every tensor in memory of its own. So rounding
plays no part, and an element that differs at all was corrupted by an overrun, a reuse or a missing event.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

import device_sim
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Array, Node, TensorDesc
from compiler_core.metadef import Value
from compiler_core.support.errors import ArenaError, CancelToken, PasslensError
from device_sim.arena import run_in_arena

from ..driver.running import StepRun, plan_run
from ..loading.inputs import flatten

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

INTACT, WRONG, NOT_A_NUMBER = range(3)


@dataclass(frozen=True)
class Corruption:
    plan: StepRun  # which steps ran, and on what
    faults: list[ArenaError]  # in the order in which they happened
    outputs: dict[str, Value] = field(default_factory=dict)
    marks: dict[str, Array] = field(default_factory=dict)  # INTACT, WRONG or NOT_A_NUMBER for each element
    stopped: str = ""  # why there are no outputs

    @property
    def corrupted(self) -> int:
        return sum(int(np.count_nonzero(each)) for each in self.marks.values())

    @property
    def elements(self) -> int:
        return sum(each.size for each in self.marks.values())

    @property
    def summary(self) -> str:
        if self.stopped:
            return f"the run stopped: {self.stopped}"
        if not self.corrupted:
            return f"all {self.elements:,} elements of the outputs are intact"
        return f"{self.corrupted:,} of the outputs' {self.elements:,} elements are corrupted"


def measure(
    compilation: Compilation,
    assertions: bool = False,
    after: str | None = None,
    cancel: CancelToken | None = None,
) -> Corruption:
    """On the compilation's own inputs. With `assertions`, the first fault ends the run."""
    run = plan_run(compilation, compilation.input_values(), after)
    step, registry, seed = run.step, compilation.registry, compilation.settings.seed
    program, inputs = compilation.compiler.program(step), run.reference.ordered(step.graph)
    order = device_sim.simulate(program, compilation.target).task_order
    faults: list[ArenaError] = []
    try:
        got = run_in_arena(
            program, registry, inputs, order, seed, cancel, None, None if assertions else faults.append
        )
    except ArenaError as error:
        return Corruption(run, faults or [error], stopped="an assertion failed" if assertions else str(error))
    except PasslensError as error:
        if not faults:
            raise
        return Corruption(run, faults, stopped=str(error))  # corrupted bytes made an index, say
    names = [node.attrs["name"] for node in step.graph.output_nodes]
    outputs = dict(zip(names, got, strict=True))
    intact = _SeparateBuffers(registry, seed, cancel).run(step.graph, inputs) if faults else got
    ours, right = flatten(outputs), flatten(dict(zip(names, intact, strict=True)))
    marks = {name: _marks(array, right.get(name)) for name, array in ours.items()}
    return Corruption(run, faults, outputs, marks)


class _SeparateBuffers(Interpreter):
    """Of a result that is not as it was inferred, readers get as many elements as were, as in the arena."""

    def run_node(self, node: Node, descs: Sequence[TensorDesc | None], inputs: list[Value]) -> list[Value]:
        results = self.compute_node(node, descs, inputs)
        return [
            np.resize(value, desc.sizes)
            if desc and desc.is_static and np.shape(value) != desc.sizes
            else value
            for value, desc in zip(results, node.outputs or (), strict=True)
        ]


def _marks(got: Array, right: Array | None) -> Array:
    if right is None or right.shape != got.shape:
        return np.full(got.shape, WRONG, np.uint8)
    is_nan = got != got
    is_intact = (got == right) | (is_nan & (right != right))
    return np.where(is_intact, INTACT, np.where(is_nan, NOT_A_NUMBER, WRONG)).astype(np.uint8)
