"""onnxscript's jobs. Its own `optimize` runs, while we listen to its passes, rules and evaluators."""

from __future__ import annotations

import importlib
import re
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any
from unittest.mock import patch

from onnx import TensorProto

from .recorder import Recorder, require
from .weight_store import WeightStore

TESTED = "onnxscript 0.7.2 and onnx-ir 1.2"

optimizer = importlib.import_module("onnxscript.optimizer")
rewriter = importlib.import_module("onnxscript.rewriter")
ir = importlib.import_module("onnx_ir")
require(ir, "passes.PassBase passes.Sequential serde.serialize_tensor_into", TESTED)
require(
    optimizer, "_constant_folding.registry.op_evaluators _constant_folding.registry.lookup_evaluators", TESTED
)
require(rewriter, "_DEFAULT_REWRITE_RULES pattern.RewriteRule.try_rewrite", TESTED)
require(rewriter._DEFAULT_REWRITE_RULES[0], "_replacement_pattern", TESTED)
evaluators = optimizer._constant_folding.registry


def describe() -> dict[str, Any]:
    folds = [_evaluator_name(op) for _, op in evaluators.op_evaluators]
    rules = [*map(_pass_name, _default_passes()), *_rule_names().values(), *folds]
    return {
        "plan": {"inline": "Replaces each call of a function with its body."},
        "rules": sorted(set(rules)),
    }


def optimize(**job: Any) -> None:
    recorder = Recorder(**job)
    with recorder.recording():
        _listen_to_passes(recorder)
        _listen_to_rules(recorder)
        _listen_to_evaluators(recorder)
        optimizer.optimize(recorder.model)


def _listen_to_passes(recorder: Recorder) -> None:
    call, serialized = ir.passes.PassBase.__call__, _hollow_serializer(recorder.store)

    def recorded(self: Any, model: Any) -> Any:
        if recorder.step or isinstance(self, ir.passes.Sequential):
            return call(self, model)
        name = _pass_name(self)
        recorder.begin(name, (type(self).__doc__ or "").strip().partition("\n")[0])
        is_off = name in recorder.disabled
        result = ir.passes.PassResult(getattr(model, "model", model), False) if is_off else call(self, model)
        recorder.end(serialized(result.model))
        return result

    recorder.patch(ir.passes.PassBase, "__call__", recorded)


def _hollow_serializer(store: WeightStore) -> Callable[[Any], Any]:
    """A tensor's values never change, so each large one is read once, and not again after every pass."""
    write = ir.serde.serialize_tensor_into

    def hollow(tensor_proto: Any, from_: Any) -> None:
        def whole() -> TensorProto:
            write(tensor := TensorProto(), from_)
            return tensor

        tensor_proto.CopyFrom(store.hollow_tensor(from_, whole))
        tensor_proto.name = from_.name or ""

    def serialized(model: Any) -> Any:
        with patch.object(ir.serde, "serialize_tensor_into", hollow):
            return ir.serde.serialize_model(model)

    return serialized


def _listen_to_rules(recorder: Recorder) -> None:
    try_rewrite, names = rewriter.pattern.RewriteRule.try_rewrite, _rule_names()

    def recorded(self: Any, *arguments: Any, **keywords: Any) -> Any:
        return recorder.apply(names.get(self, "rewrite"), try_rewrite, self, *arguments, **keywords)

    recorder.patch(rewriter.pattern.RewriteRule, "try_rewrite", recorded)


def _listen_to_evaluators(recorder: Recorder) -> None:
    """The constant folder has them for ops that it can simplify though not all inputs are constant."""
    lookup = evaluators.lookup_evaluators

    def recorded(domain: str, op: str, version: int) -> list[Any]:
        return [partial(recorder.apply, _evaluator_name(op), each) for each in lookup(domain, op, version)]

    recorder.patch(evaluators, "lookup_evaluators", recorded)


def _pass_name(instance: Any) -> str:
    return re.sub(r"(?<=.)([A-Z])", r"_\1", re.sub("Pass$", "", type(instance).__name__)).lower()


def _evaluator_name(op: str) -> str:
    return f"fold_{op}"


def _rule_names() -> dict[Any, str]:
    """A rule without a name has that of its variable. Its commuted copies share its replacement."""
    modules = [module for name, module in sys.modules.items() if name.startswith("onnxscript.rewriter.")]
    variables = {
        id(value._replacement_pattern): re.sub("_rule$", "", name)
        for module in modules
        for name, value in vars(module).items()
        if isinstance(value, rewriter.pattern.RewriteRule)
    }
    return {
        rule: re.sub(
            r"[\s,]+", "_", rule.name or variables.get(id(rule._replacement_pattern), f"rule_{index}")
        )
        for index, rule in enumerate(rewriter._DEFAULT_REWRITE_RULES)
    }


def _default_passes() -> Iterator[Any]:
    """They are listed nowhere, so `optimize` is stopped as it is about to run them."""
    found = []

    def note(self: Any, model: Any) -> Any:
        found.append(self)
        return ir.passes.PassResult(model, False)

    with patch.object(ir.passes.PassBase, "__call__", note):
        optimizer.optimize(ir.Model(ir.Graph([], [], nodes=[]), ir_version=10))
    while found:
        each = found.pop()
        if isinstance(each, ir.passes.Sequential):
            found += each.passes
        else:
            yield each
