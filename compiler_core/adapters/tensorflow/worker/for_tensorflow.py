"""The jobs of a worker that has TensorFlow and tf2onnx."""

from __future__ import annotations

import logging
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # a GPU's TF32 would make the reference the less exact of the two

import tensorflow as tf
from tf2onnx import optimizer, tfonnx

from ...workers.child.scripts import ScriptError
from ...workers.child.value_files import read_index, read_value, write_values
from .handlers import trim_identities
from .models import FrozenGraph, LiteModel, SavedModel

OPSET = 18  # the newest that tf2onnx 1.17 writes
KINDS = {"saved_model": SavedModel, "graph": FrozenGraph, "lite": LiteModel}


@lru_cache
def _model(kind: str, path: str, signature: str | None) -> Any:
    try:
        return KINDS[kind](Path(path), signature)
    except ScriptError:
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300]
        raise ScriptError(f"TensorFlow cannot load {Path(path).name}: {cause}") from None


class _Failures(logging.Handler):
    """tf2onnx only logs it when it leaves a node as it was."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.nodes: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info and isinstance(record.args, tuple) and record.args:
            self.nodes[str(record.args[0])] = str(record.exc_info[1]).strip()[:300]


def convert(kind: str, path: str, signature: str | None, out: str) -> dict[str, Any]:
    """Without tf2onnx's optimisers, which rename nodes, and do what our passes are there to show."""
    model = _model(kind, path, signature)
    source, failures = model.source(Path(out)), _Failures()
    logging.getLogger("tf2onnx").addHandler(failures)
    with (source["tf_graph"] or tf.Graph()).as_default() as stored:
        # Such a placeholder, as for dropout's rate, is fed only in training.
        source["use_default"] = [
            op.name for op in stored.get_operations() if op.type == "PlaceholderWithDefault"
        ]
        graph = tfonnx.process_tf_graph(**source, opset=OPSET, continue_on_error=True)
        trim_identities(graph)
        converted = optimizer.optimize_graph(graph, optimizers={}).make_model("")
    Path(out).write_bytes(converted.SerializeToString())
    is_hybrid = kind == "lite" and model.is_hybrid
    engine = f"{'TFLite' if kind == 'lite' else 'TensorFlow'} {tf.__version__}"
    engine += " on dequantised weights" if is_hybrid else ""
    return {
        "engine": engine,
        "failed": failures.nodes,
        "is_hybrid": is_hybrid,
        "signatures": model.signatures,
    }


def run(kind: str, path: str, signature: str | None, inputs: str, names: list[str] | None, out: str) -> None:
    """The outputs, or else the inner tensors of these names."""
    values = {name: read_value(Path(inputs), entry) for name, entry in read_index(Path(inputs)).items()}
    model = _model(kind, path, signature)
    results = model.run(values) if names is None else model.record(values, names)
    write_values(Path(out), ((name, np.asarray(value)) for name, value in results.items()))
