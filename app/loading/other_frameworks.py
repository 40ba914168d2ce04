"""Tells Caffe's and TensorFlow's models from other sources, and has them converted to ONNX's ops."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from compiler_core.adapters.protocols import Conversion
from compiler_core.adapters.workers.process import Interpreter
from compiler_core.support.errors import MissingWeightsError, PasslensError
from compiler_core.support.file_kinds import (
    STAND_INS,
    TENSORFLOW_GRAPH,
    TENSORFLOW_TEXT,
    TFLITE,
    head_of,
    kind_of,
)

from .input_shapes import fixed_only, read_shapes

PROTOTXT, CAFFEMODEL = CAFFE_SUFFIXES = (".prototxt", ".caffemodel")
SAVED_MODELS = ("saved_model.pb", "saved_model.pbtxt")


class Converted(NamedTuple):
    name: str
    paths: list[Path]
    conversion: Conversion


def convert(paths: Sequence[Path], may_run_code: bool, options: Mapping[str, Any]) -> Converted | None:
    """None if the paths are not one model of either framework."""
    if all(path.suffix.lower() in CAFFE_SUFFIXES and not os.path.isdir(path) for path in paths):
        return _from_caffe(paths, options)
    if len(paths) != 1 or not (kind := _tensorflow_kind(paths[0])):
        return None
    path = Path(os.path.abspath(paths[0]))  # noqa: PTH100 (a link keeps its own name)
    path = path.parent if path.name in SAVED_MODELS and kind == "saved_model" else path
    if not may_run_code:
        raise PasslensError(
            f"{paths[0].name} is a TensorFlow model, which can hold code, so it is opened only from the "
            f"command line, on its own: `passlens {paths[0].name}`"
        )
    from compiler_core.adapters.tensorflow import conversion

    interpreter = Interpreter.at(options.get("python"))
    return Converted(path.name, [path], conversion.convert(kind, path, options.get("graph"), interpreter))


def _tensorflow_kind(path: Path) -> str | None:
    """By content, as .pb is also the suffix of ONNX's models and tensors."""
    if os.path.isdir(path):
        return "saved_model" if any(os.path.isfile(path / name) for name in SAVED_MODELS) else None
    if not (head := head_of(path)) or kind_of(head, *STAND_INS):
        return None
    if TFLITE.fits(head):
        return "lite"
    if path.suffix.lower() == ".tflite" and not kind_of(head, TENSORFLOW_GRAPH):
        raise PasslensError(f"{path.name} is not a TensorFlow Lite model: it lacks the mark TFL3")
    if TENSORFLOW_GRAPH.fits(head) or (TENSORFLOW_TEXT.fits(head) and path.suffix.lower() == ".pbtxt"):
        return "graph"
    return "saved_model" if path.name in SAVED_MODELS else None


def _from_caffe(paths: Sequence[Path], options: Mapping[str, Any]) -> Converted | None:
    from compiler_core.adapters.caffe.network import read_network

    if isinstance(given := options.get("weights"), str | os.PathLike) and Path(given).suffix == CAFFEMODEL:
        paths = [*paths, Path(given)]
    networks, weights = ([x for x in paths if x.suffix.lower() == suffix] for suffix in CAFFE_SUFFIXES)
    if len(networks) > 1 and not weights:
        return None  # they are steps
    if not networks and not os.path.exists(weights[0]):
        raise PasslensError(f"{weights[0]} does not exist")
    networks = networks or _beside(weights[0], PROTOTXT)
    if len(networks) != 1 or len(weights) > 1:
        names = ", ".join(path.name for path in paths)
        raise PasslensError(
            f"{names}: a Caffe model is one .prototxt with at most one .caffemodel; name both"
        )

    def read(*files: Path) -> Converted:
        shapes = fixed_only(read_shapes(options.get("input_shape")))
        conversion = read_network(networks[0], next(iter(files), None), shapes)
        return Converted(" + ".join(x.name for x in (*networks, *files)), [*networks, *files], conversion)

    if not weights and given is None and len(found := _beside(networks[0], CAFFEMODEL)) == 1:
        if found[0].stem == networks[0].stem:
            return read(*found)
        with suppress(MissingWeightsError):  # they are another network's
            return read(*found)
    return read(*weights)


def _beside(path: Path, suffix: str) -> list[Path]:
    """The file of the same name; or else, of those with the suffix, any that is for deployment."""
    files = sorted(each for each in path.parent.glob(f"*{suffix}") if os.path.isfile(each))
    namesakes = [each for each in files if each.stem == path.stem]
    return namesakes or [each for each in files if "deploy" in each.stem.lower()] or files
