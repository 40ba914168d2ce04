"""One harness for the text files in cases/.

A file has options, an input graph, the graph expected after one step, and that step's refusals. The
harness also checks that every step validates, replays and gives ONNX Runtime's numbers, so that
`pytest --refresh`, which rewrites the expected text, cannot bless a wrong result.
"""

import tomllib
from pathlib import Path

import pytest

import passlens
from compiler_core.ir.printer import print_graph
from compiler_core.passes.graph import fuse_collectives
from compiler_core.passes.int8.fuse_int8 import FuseInt8
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.sequence import DEVICE_PASSES, GRAPH_PASSES
from tests.helpers.support import (
    assert_same_outputs,
    assert_sound_trace,
    changed_steps,
    parse,
    run_onnxruntime,
)

CASES = sorted((Path(__file__).parent / "cases").glob("*.txt"))
INPUT, EXPECTED, REFUSALS = "--- input\n", "--- expected\n", "--- refusals\n"
LOWERING, HALF_TOLERANCE = [each.name for each in DEVICE_PASSES], 2e-2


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
    return EXPECTED + print_graph(step.graph, details=False) + REFUSALS + "".join(refusals)


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(path, refresh):
    given, model, compilation, step, tolerance = compile_case(path)
    assert_sound_trace(compilation)
    inputs = compilation.input_values()
    expected = run_onnxruntime(model, inputs)
    for each in changed_steps(compilation):
        is_halved = compilation.settings.precision != "origin" and each.name in LOWERING
        allowed = max(tolerance, HALF_TOLERANCE * is_halved)
        assert_same_outputs(compilation.run(inputs, after=each.name), expected, allowed, each.name)
    exported = compilation.export(after=step.name)
    assert_same_outputs(run_onnxruntime(exported, inputs), expected, tolerance, "export")
    if refresh:
        path.write_text(given + describe(step), encoding="utf-8")
    assert path.read_text(encoding="utf-8") == given + describe(step)


def test_every_rule_fires_in_some_case():
    fired = {rewrite.rule for path in CASES for rewrite in compile_case(path)[3].rewrites}
    passes = (*GRAPH_PASSES, Quantize(), FuseInt8())
    rules = {rule.name for each in passes if not each.required for rule in each.rules}
    # ONNX Runtime has no collectives, so builder/test_collective_norms.py compares these with NumPy.
    assert rules - fired == {rule.name for rule in fuse_collectives.RULES}
