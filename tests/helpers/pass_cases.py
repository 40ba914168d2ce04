"""Compiles and checks one of the text files in tests/compiler_core/passes/cases/."""

import tomllib
from functools import cache

import passlens
from compiler_core.ir.printer import print_graph
from compiler_core.passes.sequence import DEVICE_PASSES
from tests.helpers.lowering import assert_sound_lowering
from tests.helpers.support import (
    assert_same_outputs,
    assert_sound_trace,
    changed_steps,
    parse,
    run_onnxruntime,
)

INPUT, EXPECTED, REFUSALS = "--- input\n", "--- expected\n", "--- refusals\n"
LOWERING, HALF_TOLERANCE = [each.name for each in DEVICE_PASSES], 2e-2


@cache
def compile_case(path):
    given = path.read_text(encoding="utf-8").partition(EXPECTED)[0]
    header, _, text = given.partition(INPUT)
    options = tomllib.loads(header)
    step, tolerance = options.pop("step"), options.pop("tolerance", 1e-4)
    model = parse(text)
    compilation = passlens.compile(model, **{"precision": "origin"} | options)
    return given, model, compilation, compilation.trace[step], tolerance


def describe(step):
    nodes = {node.id: node for node in step.graph.walk()}
    refusals = [
        f"{each.rule} at {nodes[each.root].name}: {each.reason}: {each.message}\n" for each in step.refusals
    ]
    views = [
        f"{node.name} is a view: offsets {list(place.offsets)} in {place.runs} runs\n"
        for node in nodes.values()
        if (place := node.placement) and place.offsets
    ]
    return EXPECTED + print_graph(step.graph, details=False) + "".join(views) + REFUSALS + "".join(refusals)


def check_case(path, refresh):
    given, model, compilation, step, tolerance = compile_case(path)
    assert_sound_trace(compilation)
    inputs = compilation.input_values()
    expected = run_onnxruntime(model, inputs)
    for each in changed_steps(compilation):
        is_halved = compilation.settings.precision != "origin" and each.name in LOWERING
        allowed = max(tolerance, HALF_TOLERANCE * is_halved)
        assert_same_outputs(compilation.run(inputs, after=each.name), expected, allowed, each.name)
    if step.name in LOWERING:  # which ONNX cannot express
        assert_sound_lowering(compilation, inputs)
    else:
        exported = compilation.export(after=step.name)
        assert_same_outputs(run_onnxruntime(exported, inputs), expected, tolerance, "export")
    if refresh:
        path.write_text(given + describe(step), encoding="utf-8")
    assert path.read_text(encoding="utf-8") == given + describe(step)
