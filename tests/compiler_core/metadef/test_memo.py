"""What validation remembers of one node must hold for every node that it is used for."""

import numpy as np
import pytest

import passlens
from compiler_core.metadef.memo import FEW, remembering_validation
from compiler_core.metadef.validation import same_outputs, validate_graph
from compiler_core.ops import builtin_registry
from passlens.loading.sources import list_samples, load_sample
from tests.helpers.support import assert_same_outputs, parse, run_onnxruntime


@pytest.mark.parametrize("size", [FEW, FEW + 1])
@pytest.mark.parametrize("node", ["CastLike({}, x)", "Add({}, x)", "Neg({})"])
def test_nodes_that_differ_only_in_a_weight_keep_their_own_values(node, size):
    weights = ", ".join(f"float[{size}] {name} = {{{','.join(x * size)}}}" for name, x in ("v1", "w2"))
    model = parse(
        f"g (float[{size}] x) => (float[{size}] y) <{weights}>"
        f"{{ a = {node.format('v')} b = {node.format('w')} c = Sub(a, b) y = Mul(c, x) }}"
    )
    inputs = {"x": np.arange(size, dtype=np.float32)}
    actual = passlens.compile(model, precision="origin").run(inputs)
    assert_same_outputs(actual, run_onnxruntime(model, inputs))


@pytest.mark.parametrize("name", [each.name for each in list_samples() if not (each.folder or each.script)])
def test_a_sample_is_inferred_alike_with_and_without_it(name):
    graph, registry = load_sample(name).graph, builtin_registry()
    plain, problems = validate_graph(graph, registry)
    with remembering_validation({}):
        for _ in range(2):
            remembered, found = validate_graph(graph, registry)
            assert found == problems
            assert all(same_outputs(node.outputs, plain[node.id].outputs) for node in remembered)
