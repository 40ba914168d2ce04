"""Inputs, expected outputs, recorded tensors and calibration data in the page (assets/shell/values.js).

They are settings, and so pass from each compilation of a model to the next, until the user removes them.
"""

import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from werkzeug.datastructures import FileStorage

from compiler_core.metadef import Value
from compiler_core.metadef.validation import validate_graph
from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..loading.settings import Settings
from ..loading.tensor_io.files import read_file
from ..loading.tensor_io.paths import Argument, arguments_in
from ..loading.tensor_io.ports import as_file_name
from .uploads import delete_with, naming_files, save, upload_folder

FORMATS = ".npz, .npy, ONNX's .pb, raw .bin, Polygraphy's JSON, or a folder of them"
TITLES = {"inputs": "inputs", "expected": "expected outputs", "tensors": "recorded tensors"}
MOST_BYTES = 2 << 30  # of an upload, unpacked


class UploadedFile(NamedTuple):
    """One uploaded file, with what the user has said of it or of the folder that it came in."""

    file: FileStorage
    port: str = ""  # the input or output that it is for
    choice: str = ""  # the number of one of its sets


class ValueFiles(list[str]):
    """Uploaded files as the command line would name them. They last as long as some settings do."""

    def __init__(self, parts: Sequence[UploadedFile], ports: Sequence[str]) -> None:
        if not parts:
            raise PasslensError("No file was chosen.")
        with upload_folder() as folder:
            self.paths = paths = [save(part.file, folder) for part in parts]
            tops = [folder.joinpath(*path.relative_to(folder).parts[:2]) for path in paths]
            self += [_argument(top, part, ports) for top, part in dict(zip(tops, parts, strict=True)).items()]
            if sum(map(_unpacked_size, paths)) > MOST_BYTES:
                raise PasslensError(f"{label(self)} holds more than 2 GiB. Give it to the command instead.")
        delete_with(self, folder)


class OutputsError(PasslensError):
    """Some dropped files, which their own names did not give away, hold outputs."""

    def __init__(self, places: list[int]) -> None:
        super().__init__("These files hold outputs, and no inputs.")
        self.places = places


class ExpectedOutputs(dict[str, Value]):
    """By name, so that a nameless array stays with its output when the graph is cut or edited."""

    label = ""


def _argument(path: Path, part: UploadedFile, ports: Sequence[str]) -> str:
    if part.port and part.port not in ports:
        raise PasslensError(f"{path.name} cannot be for {part.port!r}; the model has {', '.join(ports)}")
    if part.choice and not (part.choice.isascii() and part.choice.isdecimal() and len(part.choice) < 10):
        raise PasslensError(f"the set of {path.name} must be a number from 0 on, not {part.choice!r}")
    return str(Argument(part.port, path, int(part.choice) if part.choice else None).at(path))


def _unpacked_size(path: Path) -> int:
    try:
        with zipfile.ZipFile(path) as archive:
            return sum(each.file_size for each in archive.infolist())
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # if it should be one, its reader says so
        return path.stat().st_size


def label(given: object) -> str:
    """What to call the values of a setting: the names of their files, where they have any."""
    if isinstance(given, ExpectedOutputs):
        return given.label
    return ", ".join(each.path.name for each in arguments_in(given)) or "given"


def ports_of(compilation: Compilation, setting: str) -> list[str]:
    """The names that a file of this setting can be for."""
    graph = compilation.compiler.graph
    if setting == "tensors":  # they are too many to choose from
        return []
    return [
        node.attrs["name"] for node in (graph.output_nodes if setting == "expected" else graph.input_nodes)
    ]


def _holds_outputs(path: Path, compilation: Compilation) -> bool:
    """Whether it, or a tensor in it, has the name of an output, and none has that of an input."""
    inputs, outputs = ({*map(as_file_name, ports_of(compilation, each))} for each in ("inputs", "expected"))
    try:
        names = {as_file_name(each.label) for _, stored in read_file(path) for each in stored}
    except PasslensError:  # its reader will say so again
        return False
    return not names.isdisjoint(outputs) and names.isdisjoint(inputs)


def with_values(
    compilation: Compilation, setting: str, parts: Sequence[UploadedFile], are_dropped: bool = False
) -> Compilation:
    files = ValueFiles(parts, ports_of(compilation, setting))
    if places := [
        n for n, path in enumerate(files.paths) if are_dropped and _holds_outputs(path, compilation)
    ]:
        raise OutputsError(places)
    with naming_files(*(each.path.name for each in arguments_in(files))):
        if setting == "expected":
            expected = ExpectedOutputs(read_expected(compilation, files))
            expected.label = label(files)
            return compilation.recompiled(expected=expected)
        try:
            return compilation.recompiled(**{setting: files})  # raw bytes may need the shapes that are set
        except PasslensError:
            gives_inputs = setting == "inputs" or (
                setting == "tensors" and compilation.settings.inputs is None
            )
            if not (gives_inputs and compilation.settings.shapes):
                raise
            return compilation.recompiled(**{setting: files}, input_shape=None)


def changed(compilation: Compilation, changes: Mapping[str, Any]) -> Compilation:
    """Unlike `Compilation.recompiled`, it refuses a shape that the inputs contradict, and keeps them."""
    return Compilation(compilation.source, replace(compilation.settings, **changes))


def read_expected(compilation: Compilation, given: Any) -> dict[str, Value]:
    """It does not wait for any step."""
    imported, _ = validate_graph(compilation.compiler.graph, compilation.registry)
    return compilation.inputs.expected(given, imported)


def expected_outputs(compilation: Compilation, started_with: Settings) -> dict[str, Value]:
    """Those for the outputs that it has now. If there are none, the error says why."""
    given, reader = compilation.settings.expected, compilation
    if given is started_with.expected and compilation.settings.output_names != started_with.output_names:
        reader = compilation.recompiled(outputs=started_with.outputs)  # the graph that they were given for
    values = given if isinstance(given, ExpectedOutputs) else read_expected(reader, given)
    outputs = ports_of(compilation, "expected")
    if values.keys().isdisjoint(outputs):
        raise PasslensError(f"they are for {', '.join(values)}, and this graph gives {', '.join(outputs)}")
    return read_expected(compilation, {name: value for name, value in values.items() if name in outputs})
