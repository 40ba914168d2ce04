"""The two properties that every native op has: its inferer tells the truth, and its numbers are right."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from compiler_core.context import Context
from compiler_core.execute.interpreter import Interpreter
from compiler_core.ir import Sym, TensorDesc
from compiler_core.metadef import Trait
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import import_model
from compiler_core.ops import builtin_registry
from compiler_core.passes.graph.normalize import Normalize
from compiler_core.rewrite import Editor
from tests.helpers import contrib_cases, math_cases, shape_cases  # noqa: F401  (they fill GENERATORS)
from tests.helpers.support import run_onnxruntime, run_reference

REGISTRY = builtin_registry()
CONTEXT = Context(REGISTRY, SimpleNamespace(disabled_rules=()))
# Their results' sizes stay open even when every input is a constant.
OPEN_SIZES = {"Loop", "SequenceAt", "ConcatFromSequence"}
# They refuse symbolic sizes on the axes that they cut up.
NEED_NUMBERS = {"Rotary", "FusedAttention"}


def validated(graph):
    graph, found = validate_graph(graph, REGISTRY)
    assert [each.message for each in found if each.is_error] == []
    return graph


def run(graph, feeds):
    interpreter = Interpreter(REGISTRY)
    results = interpreter.run(graph, [feeds[node.attrs["name"]] for node in graph.input_nodes])
    assert not interpreter.ran_on_host
    return results


def normalized(graph):
    editor = Editor(graph, REGISTRY)
    Normalize().run(editor, CONTEXT)
    return editor.freeze(), editor.log


class Symbols(dict):
    """Hides numbers behind sizes such as `s3` and `s2 - 1`, and reveals what an inferer makes of those."""

    def __init__(self, dice):
        self.dice = dice

    def hide(self, number, is_size=True):
        if abs(number) > 99 or self.dice.int(0, 2) == 0:
            return number
        offset = self.dice.pick(0, 0, 0, 1, -1)
        if abs(number) + offset < 1 or (number == 0 and not is_size):  # named sizes are never 0
            return number
        name = f"{self.dice.pick('s', 's', 't')}{abs(number) + offset}"
        self[name] = abs(number) + offset
        return (Sym.named(name) - offset) * (-1 if number < 0 else 1)

    def describe(self, value, keep_shape):
        desc, kind = TensorDesc.of(value), self.dice.int(0, 3)
        if kind == 0 and desc.value is not None:
            return desc
        if kind == 1 and value.dtype == np.int64 and value.size <= 8:
            sizes = np.array([self.hide(each, is_size=False) for each in value.ravel().tolist()], object)
            if any(isinstance(size, Sym) for size in sizes):
                return replace(desc, value=sizes.reshape(value.shape))
        if value.dtype == np.int64 and value.ndim < 2 and self.dice.int(0, 3):
            return desc  # most lists of axes and sizes are constants
        return TensorDesc(desc.dtype, value.shape if keep_shape else tuple(map(self.hide, value.shape)))

    def assert_true(self, claims, numbers):
        assert len(claims) == len(numbers), claims
        for claim, number in zip(claims, numbers, strict=True):
            if not isinstance(claim, Sym):
                assert claim == number, (claims, numbers)
            elif not claim.is_anonymous:
                assert eval(repr(claim), dict(self)) == number, (claims, numbers)


def _with_inputs(graph, descs):
    nodes = {
        node.id: node.with_attrs(desc=descs.get(node.attrs["name"], node.attrs["desc"]))
        for node in graph.input_nodes
    }
    return validated(replace(graph, nodes={**graph.nodes, **nodes}))


def check_inferer(dice):
    case = dice.draw()
    graph = import_model(case.model())
    results = run(validated(graph), case.feeds)
    tensors = {name: value for name, value in case.feeds.items() if isinstance(value, np.ndarray)}
    symbols = Symbols(dice)
    known = {name: TensorDesc.of(value) for name, value in tensors.items()}
    hidden = [
        {name: symbols.describe(x, case.op in NEED_NUMBERS) for name, x in tensors.items()} for _ in range(5)
    ]
    for descs in (known, {}, *hidden):
        inferred = _with_inputs(graph, descs)
        for desc, result in zip(map(inferred.desc, inferred.results), results, strict=True):
            assert isinstance(result, list) == ("sequence" in desc.container)
            for array in result if isinstance(result, list) else [result]:
                assert array.dtype == desc.dtype.numpy
                if desc.shape is not None:
                    symbols.assert_true(desc.shape, array.shape)
            if desc.constant is not None:
                np.testing.assert_array_equal(desc.constant, result, strict=True)
            elif desc.value is not None:
                symbols.assert_true(desc.integers, result.ravel().tolist())
            if descs is known and case.op not in OPEN_SIZES:
                assert desc.is_static or desc.container


def oracle(model, feeds):
    """ONNX Runtime's results or, where it lacks the version or the dtype, those of onnx."""
    try:
        return list(run_onnxruntime(model, feeds).values())
    except Exception as error:
        if "NOT_IMPLEMENTED" not in str(error) and model.opset_import[0].version < 27:
            raise
    return list(run_reference(model, feeds).values())


def assert_close(actual, expected, values=True):
    if isinstance(actual, list):
        for each, other in zip(actual, expected, strict=True):
            assert_close(each, other, values)
        return
    expected = np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if values and actual.dtype.kind == "f":
        tolerance = 4e-3 if actual.dtype == np.float16 else 1e-4
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    elif values:
        np.testing.assert_array_equal(actual, expected)


def check_numbers(dice):
    """As imported, at any opset, and again after `normalize`."""
    case = dice.draw()
    expected = oracle(case.model(), case.feeds)
    small = [name for name, value in case.feeds.items() if name != "x0" and not isinstance(value, list)]
    graph = validated(import_model(case.model(constants=dice.pick(small, []))))
    upgraded, log = normalized(graph)
    assert log.refusals or not any(map(REGISTRY.is_outdated, upgraded.walk()))
    is_random = any(Trait.RANDOM in REGISTRY.traits(node, graph.input_descs(node)) for node in graph)
    if case.op == "Dropout" and case.opset < 12:  # outside training, the old mask had no defined value
        expected[1:] = map(np.ones_like, expected[1:])
    for each in (graph, validated(upgraded)):
        assert_close(run(each, case.feeds), expected, values=not is_random)
