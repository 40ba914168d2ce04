"""A reduced case on disk, and the command that shows its failure."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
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
from compiler_core.options import KeepDtype
from compiler_core.score.weights import read_score_weights
from compiler_core.triage.keep_search import keep_dtype_text

from .config_file import flag_of
from .settings import Settings, is_path

INPUTS, KEEP_DTYPE, SCRIPT = "inputs.npz", "keep_dtype.txt", "reproduce.sh"

_FLAGS = {INPUTS: "--inputs", KEEP_DTYPE: "--keep-dtype"}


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


def settings_for(settings: Settings, has_own_inputs: bool) -> Settings:
    """Without what the cut has made needless, and with only such calibration as a command can give it."""
    calibration = settings.calibration
    return replace(
        settings,
        inputs=None,
        input_shape=None,
        outputs=None,
        weights=None,
        calibration=calibration if has_own_inputs and is_path("calibration", calibration) else None,
    )


def write_keep_dtype(settings: Settings, folder: Path) -> list[Path]:
    """Nodes that were kept in the page or by a configuration have no file yet for the command to name."""
    if not isinstance(settings.keep_dtype, KeepDtype) or settings.keep_dtype == KeepDtype():
        return []
    (folder / KEEP_DTYPE).write_text(keep_dtype_text(settings.keep_dtype, "For --keep-dtype."), "utf-8")
    return [folder / KEEP_DTYPE]


def command_for(files: Sequence[Path], settings: Settings, tolerance: float | None) -> str:
    """`files` are those of the case. The user's own files are named by their full paths."""
    words = ["passlens", "triage"]
    for file in files:
        words += [_FLAGS[file.name], str(file)] if file.name in _FLAGS else [str(file)]
    words += _flags(settings)
    return shlex.join([*words, "--tolerance", repr(tolerance)] if tolerance is not None else words)


def script_for(command: str, comments: Sequence[str]) -> str:
    lines = [f"# {line}" for comment in comments for line in comment.splitlines()]
    return "\n".join(["#!/bin/sh", *lines, 'cd "$(dirname "$0")" || exit 2', f'exec {command} "$@"', ""])


def _flags(settings: Settings) -> Iterator[str]:
    spelled: dict[str, Sequence[Any]] = {
        "plugin": settings.plugins,
        "disable": sorted(settings.disabled),
        "score_weights": [read_score_weights(settings.score_weights)],
    }
    for field in fields(settings):
        name, value, flag = field.name, getattr(settings, field.name), flag_of(field.name)
        if value == field.default or isinstance(value, KeepDtype):
            continue
        if isinstance(value, bool):
            yield flag if value else flag.replace("--", "--no-")
            continue
        for each in spelled.get(name, [value]):
            yield from (flag, str(Path(each).absolute() if is_path(name, each) else each))
