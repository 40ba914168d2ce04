"""A reduced case on disk, and the command that shows its failure."""

import os
import shlex
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import fields, replace
from modulefinder import ModuleFinder
from pathlib import Path
from typing import Any

import onnx

from compiler_core.backend.precision.overrides import keep_dtype_text
from compiler_core.ir import CONSTANT, OUTPUT, Graph
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Registry
from compiler_core.metadef.onnx_types import write_type
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx.export import INLINE_BYTES, export_model
from compiler_core.onnx.wiring import walk
from compiler_core.options import KeepDtype
from compiler_core.strategies.precision_score.weights import read_score_weights
from compiler_core.support.errors import PasslensError, UnsupportedError

from ...driver.compilation import Compilation
from ...loading.config_file import flag_of
from ...loading.inputs import write_outputs
from ...loading.plugins import load_plugins
from ...loading.settings import SIZES, Settings, is_path

SCRIPT = "reproduce.sh"
VALUE_FILES = {"inputs.npz": "inputs", "tensors.npz": "tensors"}  # and the setting that each is for

_OPTION_FILES = {
    "device": "{}.toml",  # a device is called after its file
    "fusion_switch_file": "fusion_switch.cfg",
    "keep_dtype": "keep_dtype.txt",
    "modify_mixlist": "mixlist.json",
}


def model_of(graph: Graph, registry: Registry) -> onnx.ModelProto:
    """The export would fix what the source declares wrongly of a tensor, and that may be the failure."""
    if sum(node.weight.desc.nbytes for node in graph.walk() if node.op == CONSTANT) > INLINE_BYTES:
        raise UnsupportedError("a reduced graph with more than 2 GB of weights")
    graph, _ = validate_graph(graph, registry)
    model = export_model(replace(graph, metadata={}), registry)  # a case is shared, and needs none of it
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


def without_notes(model: onnx.ModelProto) -> onnx.ModelProto:
    """An exporter leaves the user's paths and source lines on each node."""
    onnx.helper.strip_doc_string(model)
    for node in walk(model.graph.node):
        node.ClearField("metadata_props")
    return model


def settings_for(settings: Settings) -> Settings:
    """Without what the cut has made needless. The case is run from its own folder."""
    python = settings.python
    python = Path(python).absolute() if python and os.path.dirname(python) else python  # noqa: PTH120
    needless: dict[str, Any] = dict.fromkeys(("inputs", "expected", "tensors", *SIZES, "outputs", "weights"))
    return replace(settings, **needless, python=python)


def with_own_files(compilation: Compilation, folder: Path, notes: list[str]) -> Settings:
    """Its settings, with each file that they need written to this folder and named there."""
    settings = compilation.settings
    own: dict[str, Any] = {"keep_dtype": None, "calibration": None}
    for name, file_name in _OPTION_FILES.items():
        if is_path(name, path := getattr(settings, name)):
            own[name] = Path(shutil.copyfile(path, folder / file_name.format(Path(path).stem)))
    if isinstance(keep := settings.keep_dtype, KeepDtype) and keep != KeepDtype():
        own["keep_dtype"] = folder / _OPTION_FILES["keep_dtype"]
        own["keep_dtype"].write_text(keep_dtype_text(keep, "For --keep-dtype."), "utf-8")
    if sets := compilation.inputs.calibration:
        own["calibration"] = folder / "calibration"
        own["calibration"].mkdir()
        for number, values in enumerate(sets):
            write_outputs(own["calibration"] / f"set_{number}.npz", values)
    return replace(settings, **own, plugin=_copied_plugins(settings.plugins, folder / "plugins", notes))


def _copied_plugins(plugins: Sequence[Path], folder: Path, notes: list[str]) -> list[Path] | None:
    """Each with the modules beside it that it imports. Those from different folders stay apart."""
    homes = list(dict.fromkeys(each.resolve().parent for each in plugins))
    copies = []
    try:
        for plugin in map(Path.resolve, plugins):
            home = folder / str(homes.index(plugin.parent) + 1) if homes[1:] else folder
            for file in (plugin, *_imported_by(plugin)):
                (copy := home / file.relative_to(plugin.parent)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            copies.append(home / plugin.name)
        load_plugins(copies)
    except (PasslensError, SyntaxError, ImportError):
        shutil.rmtree(folder, ignore_errors=True)
        notes.append("The plug-ins need more than their modules, so they are named by their full paths.")
        return [each.absolute() for each in plugins]
    return copies or None


def _imported_by(plugin: Path) -> list[Path]:
    finder = ModuleFinder([str(plugin.parent)])
    finder.run_script(str(plugin))
    return [Path(file) for each in finder.modules.values() if (file := getattr(each, "__file__", None))]


def command_for(
    files: Sequence[Path], settings: Settings, tolerance: float | None, home: Path, to: Path
) -> str:
    """`files` are the graphs and their values. What lies in `home` is named as it will be in `to`."""

    def moved(value: Any) -> str:
        is_own = isinstance(value, Path) and value.is_relative_to(home)
        return str(to / value.relative_to(home) if is_own else value)

    words = ["passlens", "triage"]
    for file in files:
        words += [
            *([flag_of(VALUE_FILES[file.name])] if file.name in VALUE_FILES else []),
            str(to / file.name),
        ]
    words += map(moved, _flags(settings))
    return shlex.join([*words, "--tolerance", repr(tolerance)] if tolerance is not None else words)


def script_for(command: str, comments: Sequence[str]) -> str:
    lines = [f"# {line}" for comment in comments for line in comment.splitlines()]
    return "\n".join(["#!/bin/sh", *lines, 'cd "$(dirname "$0")" || exit 2', f'exec {command} "$@"', ""])


def _flags(settings: Settings) -> Iterator[Any]:
    spelled: dict[str, Sequence[Any]] = {
        "plugin": settings.plugins,
        "disable": sorted(settings.disabled),
        "score_weights": [read_score_weights(settings.score_weights)],
    }
    for field in fields(settings):
        name, value, flag = field.name, getattr(settings, field.name), flag_of(field.name)
        if value == field.default:
            continue
        if isinstance(value, bool):
            yield flag if value else flag.replace("--", "--no-")
            continue
        for each in spelled.get(name, [value]):
            yield from (flag, each)
