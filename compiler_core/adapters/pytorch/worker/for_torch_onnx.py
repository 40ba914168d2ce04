"""Exports a model with PyTorch's own ONNX exporter, and keeps what eager mode gives for its inputs."""

from __future__ import annotations

from .cache import use_own_cache
from .onnx_export import export_model
from .scripts import Script


def export(path: str, folder: str, out: str, values: str) -> None:
    use_own_cache()
    script = Script(path, folder)
    with script.blamed():
        export_model(script.model, script.inputs, out, values, script.exported)
