"""onnxslim's jobs. Its own `slim` runs, while we listen to its passes and fusion patterns.

It tidies up between passes, so each is taken to end where the next begins.
"""

from __future__ import annotations

import importlib
from functools import partial
from typing import Any
from unittest.mock import patch

from onnx import ModelProto, TensorProto

from .recorder import Recorder, require
from .weight_store import WeightStore

TESTED = "onnxslim 0.1.99"
PLAN = {
    "constant_folding": "Computes what depends on constants alone.",
    "graph_fusion": "Applies its fusion patterns.",
    "dead_node_elimination": "Removes nodes that change nothing.",
    "subexpression_elimination": "Merges nodes that do the same to the same inputs.",
    "weight_tying": "Merges equal weights.",
    "shape_inference": "Infers shapes, which the next round can fold.",
}

onnxslim = importlib.import_module("onnxslim")
core = importlib.import_module("onnxslim.core")
require(core, "optimize shape_infer optimization", TESTED)
passes = core.optimization
require(passes, "graph_fusion dead_node_elimination subexpression_elimination tie_weights", TESTED)
require(passes, "get_fusion_patterns gs.export_onnx", TESTED)
require(passes.gs, "exporters.onnx_exporter.OnnxExporter.export_tensor_proto", TESTED)
exporter = passes.gs.exporters.onnx_exporter.OnnxExporter


def describe() -> dict[str, Any]:
    return {"plan": PLAN, "rules": [*PLAN, *passes.get_fusion_patterns()]}


def optimize(**job: Any) -> None:
    recorder = Recorder(**job)
    with recorder.recording():
        _listen_to_model_pass(recorder, "optimize", "constant_folding")
        _listen_to_model_pass(recorder, "shape_infer", "shape_inference")
        _listen_to_graph_pass(recorder, "tie_weights", "weight_tying")
        for name in ("graph_fusion", "dead_node_elimination", "subexpression_elimination"):
            _listen_to_graph_pass(recorder, name, name)
        _listen_to_patterns(recorder)
        result = onnxslim.slim(
            recorder.model,
            skip_optimizations=list(recorder.disabled & {"constant_folding"}),
            skip_fusion_patterns=list(recorder.disabled.difference(PLAN)),
        )
        recorder.end(result)


def _end_early(recorder: Recorder, model: ModelProto) -> None:
    """Ends a step before the last, with the type of each empty list of integers put right.

    onnxslim takes `value_ints = []` for float64, and mostly removes its reader a round later. That harms
    nobody unless it is still there in the result, which is recorded as it is.
    """
    nodes = (node for node in recorder.model.graph.node if node.op_type == "Constant")
    empty = {x.output[0] for x in nodes if x.attribute[0].name == "value_ints" and not x.attribute[0].ints}
    hollow = ModelProto.FromString(recorder.store.hollow(model))
    for tensor in (each for each in hollow.graph.initializer if each.name in empty):
        tensor.data_type = TensorProto.INT64
    recorder.end_hollow(hollow.SerializeToString())


def _hollow_export(graph: Any, store: WeightStore) -> Any:
    """A pass that changes a weight gives it new values, so those that it has left are not read again."""
    export = exporter.export_tensor_proto

    def hollow(constant: Any) -> TensorProto:
        tensor = store.hollow_tensor(constant._values, partial(export, constant))
        tensor.name = constant.name
        return tensor

    with patch.object(exporter, "export_tensor_proto", staticmethod(hollow)):
        return passes.gs.export_onnx(graph)


def _listen_to_model_pass(recorder: Recorder, attribute: str, name: str) -> None:
    function = getattr(core, attribute)
    is_skipped = name == "shape_inference" and name in recorder.disabled  # `optimize` holds the other passes

    def recorded(model: Any, *arguments: Any, **keywords: Any) -> Any:
        if recorder.step:
            _end_early(recorder, model)
        recorder.store.forget_tensors()  # each round makes a graph of its own
        recorder.begin(name)
        return model if is_skipped else function(model, *arguments, **keywords)

    recorder.patch(core, attribute, recorded)


def _listen_to_graph_pass(recorder: Recorder, attribute: str, name: str) -> None:
    function = getattr(passes, attribute)

    def recorded(graph: Any, *arguments: Any, **keywords: Any) -> None:
        if not keywords.get("is_subgraph"):  # it calls itself for a nested graph
            _end_early(recorder, _hollow_export(graph, recorder.store))
            recorder.begin(name)
        if name not in recorder.disabled:
            function(graph, *arguments, **keywords)

    recorder.patch(passes, attribute, recorded)


def _listen_to_patterns(recorder: Recorder) -> None:
    for name, found in passes.get_fusion_patterns().items():
        for matcher in found if isinstance(found, list) else [found]:  # one for each range of opsets
            recorder.patch(matcher, "rewrite", partial(recorder.apply, name, matcher.rewrite))
