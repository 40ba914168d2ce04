"""Graphs whose values are spread over devices."""

import numpy as np

import passlens
from compiler_core.ir import CONSTANT
from compiler_core.ir.devices import device_of, input_device
from device_sim.arena import random_order, run_in_arena
from tests.helpers.support import assert_same_outputs, assert_sound_trace, changed_steps

DEVICES = [0, 1, 2]


def random_arrays(shapes, dtype="float32"):
    random = np.random.default_rng(len(shapes) + sum(map(sum, shapes)))
    return [(random.standard_normal(shape) * 4).astype(dtype) for shape in shapes]


def inputs_for(graph, name, arrays):
    return [graph.input(f"{name}{d}", each.dtype, each.shape, device=d) for d, each in enumerate(arrays)]


def assert_gives(graph, inputs, expected, tolerance=1e-5, precision="origin", **options):
    """At every step, and in the arena, however its streams lag."""
    compilation = passlens.compile(graph, precision=precision, **options)
    assert_sound_trace(compilation)
    first, program = compilation.steps[0].graph, compilation.steps[-1].program
    feeds = {node.attrs["name"]: x for node, x in zip(first.input_nodes, inputs, strict=True)}
    wanted = {node.attrs["name"]: y for node, y in zip(first.output_nodes, expected, strict=True)}
    for step in changed_steps(compilation):
        assert_same_outputs(compilation.run(feeds, after=step.name), wanted, tolerance, step.name)
    for seed in range(3):
        outputs = run_in_arena(program, compilation.registry, inputs, random_order(program, seed))
        assert_same_outputs(dict(zip(wanted, outputs, strict=True)), wanted, tolerance, "arena")
    for node in (
        node for node in program.graph.operators if node.placement.unit in ("cube", "vector", "link")
    ):
        for index, ref in enumerate(node.inputs):
            if ref and program.graph[ref.node].op != CONSTANT:
                assert device_of(ref, program.graph.nodes) == input_device(node, index), node.name
    return compilation
