"""Oracles and checks that many tests share."""

import io
import json
from contextlib import redirect_stdout, suppress
from itertools import pairwise

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx.reference import ReferenceEvaluator

from compiler_core.metadef.validation import validate_graph
from compiler_core.rewrite import replay
from passlens.cli import main


def parse(text, opset=18):
    """A model from ONNX text, whose header may be left out."""
    if "opset_import" not in text:
        text = f'<ir_version: 10, opset_import: ["" : {opset}]>\n{text}'
    return onnx.parser.parse_model(text)


def run_onnxruntime(model, inputs):
    """Outputs by name, of a model or of its path, with every optimisation off."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, inputs), strict=True))


def run_reference(model, inputs):
    evaluator = ReferenceEvaluator(model)
    with np.errstate(all="ignore"):
        return dict(zip(evaluator.output_names, evaluator.run(None, inputs), strict=True))


def distance(actual, expected):
    """The relative Euclidean distance. It is infinite if the two differ in what is not finite."""
    actual, expected = np.asarray(actual, np.float64), np.asarray(expected, np.float64)
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return np.inf
    error = np.linalg.norm(actual[finite] - expected[finite])
    return np.nan_to_num(error / max(np.linalg.norm(expected[finite]), 1e-6), nan=np.inf)


def assert_same_outputs(actual, expected, tolerance=1e-4, where=""):
    assert list(actual) == list(expected), where
    for name, value in expected.items():
        value = np.asarray(value)
        assert (actual[name].dtype, actual[name].shape) == (value.dtype, value.shape), f"{where} {name}"
        assert distance(actual[name], value) <= tolerance, f"{where} {name}: {distance(actual[name], value)}"


def json_of(*words):
    with redirect_stdout(io.StringIO()) as out, suppress(SystemExit):
        main([*words, "--json"])
    return json.loads(out.getvalue())


def changed_steps(compilation):
    """The first step, and each whose graph is not that of the step before it."""
    steps = compilation.steps
    return [
        steps[0],
        *(step for before, step in pairwise(steps) if step.graph is not before.graph),
    ]


def assert_sound_trace(compilation):
    """Every step is valid, has the descriptors that it would get anew, and is the replay of its rewrites."""
    assert [each.message for each in compilation.diagnostics if each.is_error] == []
    steps = changed_steps(compilation)
    for before, step in pairwise(steps):
        assert replay(before.graph, step.rewrites) == step.graph, step.name
        inferred, found = validate_graph(step.graph, compilation.registry)
        assert [each.message for each in found if each.is_error] == [], step.name
        assert inferred == step.graph, step.name
        names = [node.name for node in step.graph.walk()]
        assert len(set(names)) == len(names), step.name
