"""A reduced case on disk, and the command that shows its failure."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import onnx

from compiler_core.errors import UnsupportedError
from compiler_core.frontend.export import INLINE_BYTES, export_model
from compiler_core.ir import CONSTANT, OUTPUT, Graph
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Registry
from compiler_core.metadef.onnx_types import write_type
from compiler_core.metadef.validation import validate_graph

from .settings import Settings

INPUTS, SCRIPT = "inputs.npz", "reproduce.sh"

_REPLACED = ("inputs", "input_shape", "outputs")  # the cut has made these needless
_FILES = ("fusion_switch_file", "keep_dtype", "modify_mixlist")


def model_of(graph: Graph, registry: Registry) -> onnx.ModelProto:
    """The export would mend what the source declares wrongly of a tensor, and that may be the failure."""
    if sum(node.weight.desc.nbytes for node in graph.walk() if node.op == CONSTANT) > INLINE_BYTES:
        raise UnsupportedError("a reduced graph with more than 2 GB of weights")
    graph, _ = validate_graph(graph, registry)
    model = export_model(graph, registry)
    outputs = {each.name: each for each in model.graph.output}
    for node in graph:
        is_output = node.op == OUTPUT
        names = [node.attrs["name"]] if is_output else node.tensor_names
        descs = graph.input_descs(node) if is_output else node.outputs or ()
        for name, claim, desc in zip(names, node.declared, descs, strict=False):
            if claim and desc and (claim.dtype is not desc.dtype or shapes_conflict(claim.shape, desc.shape)):
                info = outputs[name] if is_output else model.graph.value_info.add(name=name)
                info.type.CopyFrom(write_type(claim))
    return model


def command_for(files: Sequence[Path], settings: Settings, tolerance: float | None) -> str:
    """`files` are the sources and the inputs. The user's own files are named by their full paths."""
    words = ["passlens", "triage"]
    for file in files:
        words += ["--inputs", str(file)] if file.name == INPUTS else [str(file)]
    words += _flags(settings)
    return shlex.join([*words, "--tolerance", repr(tolerance)] if tolerance is not None else words)


def script_for(command: str, comments: Sequence[str]) -> str:
    lines = [f"# {line}" for comment in comments for line in comment.splitlines()]
    return "\n".join(["#!/bin/sh", *lines, 'cd "$(dirname "$0")" || exit 2', f'exec {command} "$@"', ""])


def _flags(settings: Settings) -> Iterator[str]:
    for field in fields(settings):
        name, value = field.name, getattr(settings, field.name)
        flag = name.strip("_").replace("_", "-")
        if name in _REPLACED or value == field.default:
            continue
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
            continue
        lists: dict[str, Sequence[Any]] = {"plugin": settings.plugins, "disable": sorted(settings.disabled)}
        for each in lists.get(name, [value]):
            is_file = name in (*_FILES, "plugin") or (name == "device" and Path(each).is_file())
            yield from (f"--{flag}", str(Path(each).absolute() if is_file else each))
