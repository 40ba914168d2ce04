"""What the tests of the device passes share."""

import itertools
import math

import numpy as np
from onnx import numpy_helper

import passlens
from compiler_core.backend.schedule.streams import Clocks
from compiler_core.execute.interpreter import Interpreter
from device_sim.arena import random_order, run_in_arena
from tests.helpers.support import assert_same_outputs, assert_sound_trace, parse, run_onnxruntime

EVEN_IF_SLOWER = "keep_slower_in_fp16"  # to switch off where a layer is too small to gain from int8


def model_of(text, **weights):
    """A model from ONNX text. Each weight is an array, or a shape to fill with random numbers."""
    model, dice = parse(text), np.random.default_rng(0)
    for name, value in weights.items():
        if isinstance(value, tuple):
            value = (dice.standard_normal(value) / math.prod(value) ** 0.25).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def lowered(model, inputs=None, tolerance=2e-2, **options):
    """A compilation whose trace, plan, arena and numbers have all been checked."""
    compilation = passlens.compile(model, **options)
    inputs = {**compilation.input_values(), **(inputs or {})}
    assert_sound_lowering(compilation, inputs)
    tolerance = 1e-4 if options.get("precision") == "origin" else tolerance
    assert_same_outputs(compilation.run(inputs), run_onnxruntime(model, inputs), tolerance)
    return compilation


def nodes(compilation, step, op=None):
    """A step's operators, those of nested graphs included."""
    return [
        node for node in compilation.trace[step].graph.walk() if node.is_operator and op in (None, node.op)
    ]


def refusals(compilation, step):
    return [(each.rule, each.reason, each.message) for each in compilation.trace[step].refusals]


def program_of(compilation):
    return compilation.steps[-1].program


def assert_sound_lowering(compilation, inputs, orders=3):
    """The trace replays, the plan is safe, and the arena gives the interpreter's very bits in any order."""
    assert_sound_trace(compilation)
    program = compilation.steps[-1].program
    assert program.graph == compilation.steps[-1].graph
    assert_safe_plan(program)
    values = [inputs[node.attrs["name"]] for node in program.graph.input_nodes]
    expected = Interpreter(compilation.registry).run(program.graph, values)
    for order in (
        compilation.simulate().task_order,
        *(random_order(program, seed) for seed in range(orders)),
    ):
        actual = run_in_arena(program, compilation.registry, values, order)
        for mine, theirs in zip(actual, expected, strict=True):
            np.testing.assert_array_equal(mine, theirs, strict=True)


def assert_safe_plan(program):
    """Of two buffers that share bytes, all users of one are sure to end before the other is written."""
    clocks = Clocks(program.tasks)
    buffers = sorted(program.memory.buffers, key=lambda buffer: buffer.first)
    for old, new in itertools.combinations(buffers, 2):
        overlap = old.offset < new.offset + new.size and new.offset < old.offset + old.size
        if overlap and old.device == new.device:
            pairs = itertools.product(old.users, (new.first, *new.later_writers))
            assert all(itertools.starmap(clocks.precedes, pairs)), (old, new)
    for task in program.tasks:
        for body in task.bodies.values():
            assert_safe_plan(body)
