"""What can be opened: a file, a sample or an ONNX model in memory."""

from __future__ import annotations

import os
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import onnx

from compiler_core.errors import PasslensError
from compiler_core.frontend import import_model, parse_text, read_model
from compiler_core.ir import Graph
from compiler_core.text_files import did_you_mean

DEFAULT_SAMPLE = "tour"


@dataclass(frozen=True)
class Sample:
    name: str
    summary: str  # the comment that its file starts with
    text: str


@dataclass(frozen=True)
class Source:
    """A model that has been read. Compilations with other settings share it, and so its weights."""

    name: str
    graph: Graph

    @staticmethod
    def of(model: onnx.ModelProto, name: str, folder: Path | None = None) -> Source:
        """`folder` holds the model's external weights."""
        return Source(name, import_model(model, folder))


SourceLike = str | os.PathLike[str] | onnx.ModelProto | Source


def list_samples() -> list[Sample]:
    """The default one first, and the broken ones last."""
    files = [
        file for file in resources.files("passlens.sample_graphs").iterdir() if file.name.endswith(".onnxtxt")
    ]
    texts = {file.name.removesuffix(".onnxtxt"): file.read_text(encoding="utf-8") for file in files}
    order = sorted(texts, key=lambda name: (name != DEFAULT_SAMPLE, name.startswith("broken"), name))
    return [Sample(name, texts[name].partition("\n")[0].lstrip("# "), texts[name]) for name in order]


def load_sample(name: str) -> Source:
    samples = {sample.name: sample for sample in list_samples()}
    if name not in samples:
        hint = did_you_mean(name, samples) or " (`passlens list samples` names the samples)"
        raise PasslensError(f"there is no file or sample {name!r}{hint}")
    return Source.of(parse_text(samples[name].text), name)


def load_source(source: SourceLike) -> Source:
    """A file wins over a sample of the same name."""
    if isinstance(source, Source):
        return source
    if isinstance(source, onnx.ModelProto):
        return Source.of(source, source.graph.name or "model")
    if not isinstance(source, str | os.PathLike):
        raise PasslensError(
            f"a source is a path, a sample's name or an onnx.ModelProto, not {type(source).__name__}"
        )
    path = Path(source)
    is_name = isinstance(source, str) and source.isidentifier() and not path.is_file()
    if is_name and (not path.is_dir() or any(sample.name == source for sample in list_samples())):
        return load_sample(str(source))
    return Source.of(read_model(path), path.name, path.absolute().parent)
