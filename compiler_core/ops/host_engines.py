"""The two engines that compute fallback ops: ONNX Runtime, and onnx's reference implementation."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from onnx import ModelProto, helper

from ..ir import DType, TensorDesc
from ..metadef import Site, Value
from .host_model import HostDefinition, input_name, one_node_model
from .runtime_internals import runtime_schemas, tidy

Engine = Callable[[HostDefinition, Site, Sequence[Value]], list[Value]]

RUNTIME_DOMAINS = ("", "com.microsoft", "com.microsoft.nchwc")
SILENT = 4  # ONNX Runtime's log level for fatal errors; the others come to us as exceptions

# ONNX Runtime's transforms keep only five digits, and it rounds a small loss to zero.
_BETTER_ON_REFERENCE = ("DFT", "STFT", "SoftmaxCrossEntropyLoss")
# The reference knows these ops only as they have been since this opset.
_REDEFINED = {"Hardmax": 13, "LogSoftmax": 13, "Softmax": 13, "Resize": 11, "RoiAlign": 16, "Scan": 9}
_SEQUENCE_LENS = 4  # its place among the inputs of a recurrent op


class EngineError(Exception):
    """An engine cannot compute a node. The other one may."""


def find_runtime_definition(op: str, opset: int) -> Any:
    """The schema of an op that only ONNX Runtime defines, or None."""
    if op.rpartition(".")[0] not in RUNTIME_DOMAINS:
        return None
    versions = [each for each in runtime_schemas().get(op, ()) if each.since_version <= opset]
    return max(versions, key=lambda each: each.since_version, default=None)


def in_order_of_trust(definition: HostDefinition, site: Site) -> list[Engine]:
    if not definition.is_standard:
        return [run_on_runtime]
    descs = [desc for desc in (*site.inputs, *(site.node.outputs or ())) if desc]
    if site.node.op in _BETTER_ON_REFERENCE or any(_needs_ml_dtypes(desc.dtype) for desc in descs):
        return [run_on_reference, run_on_runtime]
    return [run_on_runtime, run_on_reference]


def _needs_ml_dtypes(dtype: DType) -> bool:
    """Whether NumPy has it only through ml_dtypes, so that it cannot be handed to ONNX Runtime."""
    return dtype.numpy.isbuiltin != 1


@lru_cache(256)
def open_session(model: bytes) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = SILENT
    options.intra_op_num_threads = 1  # or each of many sessions would keep a pool of threads,
    options.enable_cpu_mem_arena = False  # and the most memory that it has ever needed
    try:
        return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)
    except Exception as error:
        raise EngineError(f"ONNX Runtime: {tidy(error)}.") from error


@lru_cache(1024)
def can_open(model: bytes) -> bool:
    try:
        open_session.__wrapped__(model)
    except EngineError:
        return False
    return True


def run_on_runtime(definition: HostDefinition, site: Site, values: Sequence[Value]) -> list[Value]:
    descs = _as_fed(site, values)
    stored = {
        i: values[i] for i, x in enumerate(descs) if x and _needs_ml_dtypes(x.dtype) and not x.container
    }
    model = one_node_model(definition, site.node, descs, stored)
    _widen_narrow_outputs(model, site)
    is_stateful = "seed" in site.node.attrs
    opener = open_session.__wrapped__ if stored or is_stateful else open_session
    session = opener(model.SerializeToString())
    feeds = {input_name(i): _contiguous(values[i]) for i, x in enumerate(descs) if x and i not in stored}
    try:
        return list(session.run(None, feeds))
    except Exception as error:
        raise EngineError(f"ONNX Runtime: {tidy(error)}.") from error


def _as_fed(site: Site, values: Sequence[Value]) -> list[TensorDesc | None]:
    """With the sizes that the values have, which some ops insist on knowing."""
    return [
        desc and (replace(desc, shape=None) if desc.container else TensorDesc(desc.dtype, value.shape))
        for desc, value in zip(site.inputs, values, strict=True)
    ]


def _contiguous(value: Value) -> Value:
    return np.asarray(value, order="C") if isinstance(value, np.ndarray | np.generic) else value


def _widen_narrow_outputs(model: ModelProto, site: Site) -> None:
    """float32 holds each of their values exactly."""
    for output, desc in zip(model.graph.output, filter(None, site.node.outputs or ()), strict=True):
        if _needs_ml_dtypes(desc.dtype) and not desc.container:
            wide = f"{output.name}_wide"
            model.graph.node.append(helper.make_node("Cast", [output.name], [wide], to=DType.FLOAT32.code))
            output.name = wide


def run_on_reference(definition: HostDefinition, site: Site, values: Sequence[Value]) -> list[Value]:
    from onnx.reference import ReferenceEvaluator

    if ignored := _ignored_by_reference(definition, site, values):
        raise EngineError(f"onnx: it ignores {ignored}.")
    defaults = {name: each.default for name, each in definition.schema.attributes.items()}
    given = {name: value for name, value in defaults.items() if value is not None} | dict(site.node.attrs)
    node = replace(site.node, attrs=given)  # or it would take the defaults of the newest version
    descs = _as_fed(site, values)
    feeds = {input_name(index): values[index] for index, desc in enumerate(descs) if desc}
    try:
        with warnings.catch_warnings(action="ignore"):
            return list(ReferenceEvaluator(one_node_model(definition, node, descs, {})).run(None, feeds))
    except Exception as error:
        raise EngineError(f"onnx: {tidy(error)}.") from error


def _ignored_by_reference(definition: HostDefinition, site: Site, values: Sequence[Value]) -> str | None:
    """What the reference would accept, and then compute as if it had not been said."""
    if definition.opset < _REDEFINED.get(site.node.op, 0):
        return f"what the op meant at opset {definition.opset}"
    if site.node.op not in ("RNN", "GRU", "LSTM"):
        return None
    lengths = values[_SEQUENCE_LENS] if len(values) > _SEQUENCE_LENS else None
    if lengths is not None and np.any(lengths != values[0].shape[1 if site["layout"] else 0]):
        return "sequence_lens"
    return next((name for name in ("activations", "clip", "input_forget") if site.node.attrs.get(name)), None)
