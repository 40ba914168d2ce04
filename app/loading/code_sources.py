"""Sources that are code or Python objects: scripts, captures, PyTorch modules and built graphs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from types import ModuleType
from typing import Any

from compiler_core import builder
from compiler_core.adapters.pytorch.exporting import Export, export_file, export_module
from compiler_core.adapters.pytorch.ops import torch_registry
from compiler_core.adapters.pytorch.recording import Recording
from compiler_core.adapters.pytorch.session import TorchSession
from compiler_core.adapters.pytorch.worker import CAPTURED_SCRIPT, RECORDING_FILE
from compiler_core.adapters.workers.process import Interpreter
from compiler_core.adapters.xla.dumps import XlaReader
from compiler_core.adapters.xla.script import JaxScript
from compiler_core.builder.freezing import freeze, own_ops
from compiler_core.ir import Graph
from compiler_core.ir.external_weights import externals
from compiler_core.support.errors import PasslensError

from .jax_sources import XLA, is_for_xla
from .model_source import Source
from .scripts import Built, run_module, run_script
from .settings import SIZES, Settings
from .torch_sources import is_for_inductor, is_torch_file, is_torch_module


def from_code(path: Path, options: Mapping[str, Any]) -> Source:
    """A .py or .pt2 file, or the folder of a capture that is to be compiled again."""
    if os.path.isdir(path):
        settings = Settings(backward=Recording.read(path / RECORDING_FILE).backward)
        script = _from_torch_file(path / CAPTURED_SCRIPT, options)
        return replace(script, name=path.absolute().name, settings=settings)
    if path.suffix.lower() == ".py" and os.path.isfile(path) and is_for_xla(path, options):
        return _from_jax_file(path, options)
    if is_for_inductor(options) or is_torch_file(path):
        return _from_torch_file(path, options)
    made, modules = run_script(path)
    return replace(_from_built(made, path.name), paths=(path.absolute(),), modules=tuple(modules))


def from_sample(script: Path) -> Source:
    return _from_built(run_module(script, ModuleType("__main__")), script.stem)


def from_object(source: object, options: Mapping[str, Any]) -> Source:
    if is_torch_module(source):
        return _from_module(source, options)
    if isinstance(source, builder.Graph):
        return _from_built(Built(source), source.name)
    given = "an empty list" if isinstance(source, list | tuple) else type(source).__name__
    kinds = "a path, a sample's name, an onnx.ModelProto, a Graph or a list"
    raise PasslensError(f"a source is {kinds}, not {given}")


def _from_torch_file(path: Path, options: Mapping[str, Any]) -> Source:
    if not os.path.isfile(path):
        raise PasslensError(f"there is no file {path}")
    interpreter, paths = Interpreter.at(options.get("python")), (path.absolute(),)
    if not is_for_inductor(options):
        return replace(_exported(export_file(path, interpreter), path.name, options), paths=paths)
    session = TorchSession(interpreter)
    return Source(path.name, Graph("", {}, (), ()), paths=paths, opaque_ops=torch_registry(), torch=session)


def _from_jax_file(path: Path, options: Mapping[str, Any]) -> Source:
    script = JaxScript(path.absolute(), Interpreter.at(options.get("python")))
    source = Source(path.name, Graph("", {}, (), ()), paths=(path.absolute(),), jax=script)
    return replace(source, opaque_ops=XlaReader().opaque_ops(), settings=Settings(with_=XLA))


def _from_module(module: object, options: Mapping[str, Any]) -> Source:
    if is_for_inductor(options):
        raise PasslensError(
            "inductor runs in a worker, so it takes a .py file that defines `model` and `inputs`"
        )
    return _exported(export_module(module, options.get("inputs")), type(module).__name__, {})


def _exported(export: Export, name: str, options: Mapping[str, Any]) -> Source:
    """Eager's outputs are expected, unless the options ask for other inputs or outputs."""
    has_own_inputs = all(options.get(each) is None for each in ("inputs", *SIZES))
    inputs = export.inputs if has_own_inputs and export.inputs else None
    expected = export.expected if inputs and export.expected and not options.get("outputs") else None
    return Source(name, export.graph, export=export, settings=Settings(inputs=inputs, expected=expected))


def _from_built(made: Built | Source, name: str) -> Source:
    if not isinstance(made, Built):
        return replace(made, name=name)
    if any(isinstance(each, builder.BufferValue) for each in made.graph.inputs):
        raise PasslensError(
            f"only a subgraph takes a buffer, so {made.graph.name} must make its own: ops.buffer_create"
        )
    graph = freeze(made.graph)
    weights = made.weights if next(externals(graph), None) else None
    return Source(name, graph, ops=tuple(own_ops(made.graph)), weights=weights)
