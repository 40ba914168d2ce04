"""What can be opened: a file, a sample, a model or a built graph in memory, or another compiler's steps."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import resources
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import onnx

from compiler_core.adapters.ge.reader import GeReader
from compiler_core.adapters.ge.source_model import names_in_ge, traced_to
from compiler_core.adapters.malformed import MalformedModel
from compiler_core.adapters.protocols import Reader
from compiler_core.adapters.pytorch.reader import RecordingReader
from compiler_core.adapters.steps import ExternalStep
from compiler_core.adapters.weight_pool import WeightPool
from compiler_core.adapters.xla.dumps import XlaReader
from compiler_core.metadef.validation import validate_graph
from compiler_core.onnx import parse_text, read_graph, read_outline
from compiler_core.ops import builtin_registry
from compiler_core.pipeline import IMPORT
from compiler_core.support.errors import MalformedModelError, PasslensError
from compiler_core.support.file_kinds import (
    BINARY_KINDS,
    FROM_ITS_SOURCE,
    ONLY_WEIGHTS,
    TEXT_KINDS,
    head_of,
    kind_by_suffix,
    kind_of,
)
from compiler_core.support.text_files import did_you_mean

from .measurements import (
    SourceParts,
    graph_of_profile,
    measurements_in,
    read_measurements,
    split_measurements,
)
from .model_source import MODEL_SUFFIXES, Source
from .other_frameworks import convert
from .pairs import by_name, in_order
from .torch_sources import CODE_SUFFIXES, is_capture, is_for_inductor

if TYPE_CHECKING:
    from compiler_core import builder

DEFAULT_SAMPLE = "tour"
MOST_EXAMINED = 100  # files of a folder that we cannot open, to say what it holds
GE = GeReader()
# Of other compilers' dumps. What none accepts is ONNX.
READERS: tuple[Reader, ...] = (RecordingReader(), XlaReader(), GE)
_OTHER_FOLDERS = {
    "onnx/*.onnx": "Name that file.",
    "*/saved_model.pb": "Name the folder of that file.",
    "*deploy*.prototxt": "Name that file.",
    "*.prototxt": "Name that file.",
    "*.caffemodel": "Name that file, with its .prototxt.",
    "*.tflite": "Name that file.",
    "*.pb": "If it is a frozen TensorFlow graph, name that file.",
    "Data/com.apple.CoreML": f"It is a Core ML model. {FROM_ITS_SOURCE}",
    "*.safetensors": ONLY_WEIGHTS,
    "pytorch_model*.bin": ONLY_WEIGHTS,
}


@dataclass(frozen=True)
class Sample:
    name: str
    summary: str  # the comment or the line of the docstring that its file starts with
    text: str  # of its first file, if it is a folder
    folder: Path | None = None  # of another compiler's steps
    script: Path | None = None  # the Python that builds it


OneSource: TypeAlias = "str | os.PathLike[str] | onnx.ModelProto | builder.Graph | Source"
SourceLike: TypeAlias = "OneSource | Sequence[OneSource]"


def list_samples() -> list[Sample]:
    """The default one first, then those of other compilers, and the broken ones last."""
    return [_read_sample(path) for path in _sample_paths().values()]


@cache
def _sample_paths() -> dict[str, Path]:
    root, paths = Path(str(resources.files("passlens.sample_graphs"))), []
    for patterns in (["models/*.onnxtxt", "built/[!_]*.py"], ["other_compilers/[!.]*"], ["broken/*.onnxtxt"]):
        paths += sorted((path for each in patterns for path in root.glob(each)), key=lambda path: path.stem)
    return {path.stem: path for path in sorted(paths, key=lambda path: path.stem != DEFAULT_SAMPLE)}


def _read_sample(path: Path) -> Sample:
    file = min(path.glob("*txt"), key=_natural_key) if path.is_dir() else path
    text = file.read_text(encoding="utf-8")
    first_line = text.partition("\n")[0]
    if path.suffix == ".py":
        return Sample(path.stem, first_line.strip('"'), text, script=path)
    return Sample(path.stem, first_line.lstrip("# "), text, path if path.is_dir() else None)


def load_sample(name: str) -> Source:
    samples = _sample_paths()
    if name not in samples:
        hint = did_you_mean(name, samples) or " (`passlens list samples` names the samples)"
        raise PasslensError(f"there is no file or sample {name!r}{hint}")
    sample = _read_sample(samples[name])
    if sample.script:
        from .code_sources import from_sample

        return from_sample(sample.script)
    return _load_path(sample.folder) if sample.folder else Source.of(parse_text(sample.text), name)


def load_source(source: SourceLike, *, scripts: bool = False, options: Mapping[str, Any] = {}) -> Source:
    """A file wins over a sample of the same name, and a sample over a folder.

    Only with `scripts` is a .py file run or a TensorFlow model loaded, and only as the sole source.
    Nothing from a browser may set it.
    `options` are the keywords of `compile`, of which some say how a PyTorch model is opened.
    """
    if isinstance(source, Source):
        return source
    if isinstance(source, onnx.ModelProto):
        return Source.of(source, source.graph.name or "model")
    if (parts := split_measurements(source, _holds_a_model)).measurements:
        return _with_measurements(parts, scripts, options)
    if converted := _converted(source, scripts, options):
        return converted
    if isinstance(source, list | tuple) and source:
        return (
            load_source(source[0], scripts=scripts, options=options)
            if len(source) == 1
            else _load_steps(source)
        )
    if not isinstance(source, str | os.PathLike):
        from .code_sources import from_object  # only now, as it imports the builder and the adapters

        return from_object(source, options)
    if source == "":  # as an unset shell variable gives; `Path` would make the current folder of it
        raise PasslensError("the source's name is empty")
    path = Path(source)
    is_name = isinstance(source, str) and source.isidentifier() and not os.path.isfile(path)
    if is_name and (not os.path.isdir(path) or source in _sample_paths()):
        return load_sample(str(source))
    is_compiled_again = scripts and is_for_inductor(options) and is_capture(path)
    if not is_compiled_again and (path.suffix.lower() not in CODE_SUFFIXES or os.path.isdir(path)):
        return _load_path(path)
    if not scripts:
        raise PasslensError(f"{path.name} is a script, and is run only by `passlens {path.name}`, on its own")
    from .code_sources import from_code

    return from_code(path, options)


def _converted(source: object, scripts: bool, options: Mapping[str, Any]) -> Source | None:
    given = source if isinstance(source, list | tuple) else [source]
    paths = [Path(x) for x in given if isinstance(x, str | os.PathLike) and x and x not in _sample_paths()]
    if not paths or len(paths) < len(given) or not (found := convert(paths, scripts, options)):
        return None
    paths = [path.absolute() for path in found.paths]
    return Source(found.name, found.conversion.graph, paths=tuple(paths), conversion=found.conversion)


def _holds_a_model(folder: Path) -> bool:
    return bool(reader_of([folder])) or any(next(folder.glob(f"*{each}"), None) for each in MODEL_SUFFIXES)


def _with_measurements(parts: SourceParts, scripts: bool, options: Mapping[str, Any]) -> Source:
    measured, paths = read_measurements(parts.measurements), [x.absolute() for x in parts.measurements]
    if not parts.models:
        stage = ExternalStep(IMPORT, graph_of_profile(measured), "The kernels of a profile, as they ran.")
        source = Source.of_stages(paths[0].name, [stage])
        source = replace(source, opaque_ops=GE.opaque_ops(), limit="a profile alone can only be shown")
    else:
        source = load_source(parts.models, scripts=scripts, options=options)
    measured = measured.with_defaults(source.measured)
    return replace(
        source, measured=measured, paths=(*source.paths, *paths) if source.paths or not parts.models else ()
    )


def in_natural_order(paths: Sequence[Path]) -> list[Path]:
    """step_2 comes before step_10."""
    return sorted(paths, key=_natural_key)


def _natural_key(path: Path) -> tuple[list[str | int], str]:
    parts = re.split(r"([0-9]+)", path.stem.lower())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], path.name


def _load_path(path: Path) -> Source:
    path_in_full = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name and folder)
    if reader := reader_of([path]):
        return _load_dumps(reader, [path], path_in_full.name)
    if not os.path.isdir(path):
        return Source(path.name, read_graph(path), paths=(path.absolute(),))
    try:
        models = [each for each in path.iterdir() if each.suffix.lower() in MODEL_SUFFIXES]
    except OSError as error:
        raise PasslensError(f"{path} cannot be read: {error.strerror}") from None
    files = in_natural_order([each for each in models if each.is_file() and not each.name.startswith(".")])
    if len(files) < 2:
        holds = (
            f"one model only; name {files[0]}"
            if files
            else "no .onnx or .onnxtxt file, and no GE or XLA dump"
        )
        raise PasslensError(f"{path} is a folder with {holds}{'' if files else _other_framework(path)}")
    return replace(in_order(_load_steps(by_name(files))), name=path_in_full.name, paths=(path_in_full,))


def _other_framework(folder: Path) -> str:
    for pattern, advice in _OTHER_FOLDERS.items():
        if found := next(folder.glob(pattern), None):
            return f", but with {found.relative_to(folder)}. {advice}"
    for path in sorted(folder.iterdir())[:MOST_EXAMINED]:
        if kind := kind_by_suffix(path.suffix) or kind_of(head_of(path), *BINARY_KINDS, *TEXT_KINDS):
            return f", but with {path.name}, which is {kind.name}. {kind.advice}"
    return ""


def reader_of(paths: Sequence[Path]) -> Reader | None:
    return next((reader for reader in READERS if all(map(reader.accepts, paths))), None)


def _load_dumps(reader: Reader, paths: Sequence[Path], name: str) -> Source:
    return _of_dumps(name, reader.read(paths), reader, paths)


def _of_dumps(
    name: str,
    stages: Sequence[ExternalStep],
    reader: Reader,
    paths: Sequence[Path],
    first: Sequence[ExternalStep] = (),
) -> Source:
    """Of several graphs it opens one with an error, or else the largest. `first` stands before each."""
    graphs = {key: (*first, *own) for key, own in groupby(stages, lambda stage: stage.graph_name)}
    source = Source.of_stages(name, max(graphs.values(), key=_interest), [path.absolute() for path in paths])
    return replace(
        source,
        opaque_ops=reader.opaque_ops(),
        limit=reader.limit,
        graphs=graphs if len(graphs) > 1 else {},
        measured=measurements_in(paths),
    )


def _interest(stages: Sequence[ExternalStep]) -> tuple[bool, int]:
    has_error = any(each.is_error for stage in stages for each in stage.diagnostics)
    return has_error, sum(len(list(stage.graph.walk())) for stage in stages if stage.graph)


def _load_compiled(model: Source, paths: Sequence[Path]) -> Source:
    """A model, and what GE has made of it: an .om, or dumps."""
    if model.stages:
        raise PasslensError(f"{model.name} holds steps of its own, so it must be the only source")
    graph, _ = validate_graph(model.graph, builtin_registry())
    stages = GE.read(paths, types={node.name: node.op for node in graph.operators})
    first = ExternalStep(IMPORT, graph, f"The graph in {model.name}.")
    name = f"{model.name} → {Path(os.path.abspath(paths[-1])).name}"  # noqa: PTH100
    source = _of_dumps(name, traced_to(ge_names(model), stages, model.name), GE, paths, [first])
    return replace(source, original=model, paths=(*model.paths, *source.paths) if model.paths else ())


def ge_names(model: Source) -> dict[str, str]:
    """Our name for each operator, by the one that GE gives it."""
    return names_in_ge(model.graph, _outline(model.as_given) if model.as_given else None)


def _load_steps(given: Sequence[OneSource]) -> Source:
    paths = [Path(each) for each in given if isinstance(each, str | os.PathLike)]
    if len(paths) == len(given) and (reader := reader_of(paths)):
        source = _load_dumps(reader, paths, f"{paths[0].name} → {paths[-1].name}")
        return replace(source, name=f"{len(paths):,} dumps") if source.graphs else source
    compiled = [path for path in paths if GE.accepts(path)]
    if compiled and len(given) == len(compiled) + 1:
        [first] = [x for x in given if not (isinstance(x, str | os.PathLike) and Path(x) in compiled)]
        return _load_compiled(load_source(first), compiled)
    pool, stages, names = WeightPool(), list[ExternalStep](), []
    for each, name in zip(given, _step_names(given), strict=True):
        file = Path(each).name if isinstance(each, str | os.PathLike) else name
        try:
            title, stage = _load_step(each, name, pool)
        except PasslensError as error:
            if not (stages and isinstance(error, MalformedModelError) and (model := _outline(each))):
                is_named = re.search(rf"(?<![\w.]){re.escape(file)}(?![\w.])", str(error))
                raise PasslensError(str(error) if is_named else f"{file}: {error}") from None
            malformed = MalformedModel.of(model, error, f"{file} is malformed")
            title, stage = file, ExternalStep(name, None, f"The model in {file}.", malformed=malformed)
        stages.append(stage)
        names.append(title)
    return Source.of_stages(f"{names[0]} → {names[-1]}", stages, [path.absolute() for path in paths])


def _load_step(given: OneSource, name: str, pool: WeightPool) -> tuple[str, ExternalStep]:
    """With its source's name. Its copies of earlier steps' weights go before the next file is read."""
    source = load_source(given)
    if source.stages:
        raise PasslensError(f"{source.name} holds steps of its own, so it must be the only source")
    summary = f"The graph in {source.name}."
    return source.name, ExternalStep(name, pool.share(source.graph), summary, model=source.as_given)


def _outline(given: OneSource) -> onnx.ModelProto | None:
    """None for what is no model, or cannot be read a second time."""
    if isinstance(given, str | os.PathLike) and os.path.isfile(given):
        with suppress(PasslensError):
            return read_outline(Path(given))
    return given if isinstance(given, onnx.ModelProto) else None


def _step_names(given: Sequence[OneSource]) -> list[str]:
    """A file's name without its suffix, and with its folder's if another has the same."""
    paths = [Path(x if isinstance(x, str | os.PathLike) else f"step_{n}") for n, x in enumerate(given)]
    stems = [path.stem for path in paths]
    return [
        f"{path.absolute().parent.name}_{path.stem}" if stems.count(path.stem) > 1 else path.stem
        for path in paths
    ]
