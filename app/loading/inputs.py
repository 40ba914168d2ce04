"""Values by name: checked against a model's inputs, and written to .npz files."""

import os
import zipfile
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compiler_core.ir import Array, DType, Graph, Shape
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import atomic_path, did_you_mean

from .tensor_io.casts import converted, widened
from .tensor_io.paths import files_of as files_of

# Values by name; a path, or "NAME=PATH"; an array; or a list of any one of these.
InputsLike = Mapping[str, Value] | str | os.PathLike[str] | Array | Sequence[Any]


def write_outputs(path: Path, outputs: Mapping[str, Value]) -> None:
    """Writes an .npz file. A sequence becomes NAME/0, NAME/1 and so on; an empty optional is left out."""
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in flatten(outputs).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(array), allow_pickle=False)


def flatten(values: Mapping[str, Value]) -> dict[str, Array]:
    flat: dict[str, Array] = {}
    for name, value in values.items():
        if isinstance(value, list | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            flat |= flatten({f"{name}/{key}": each for key, each in items})
        elif value is not None:
            flat[name] = np.asarray(value)
    return flat


def _storable(array: Array) -> Array:
    return array.astype(str) if DType.from_numpy(array.dtype) is DType.STRING else widened(array)


def check_inputs(graph: Graph, values: Mapping[str, Value], unused: set[str]) -> dict[str, Value]:
    """A value of the right dtype for each input. Those named in `unused` may be given, and are ignored."""
    nodes = {node.attrs["name"]: node for node in graph.input_nodes}
    values = gather_sequences(values, nodes)
    for name in values.keys() - nodes.keys() - unused:
        hint = did_you_mean(name, nodes) or f"; its inputs are {', '.join(nodes) or 'none'}"
        raise PasslensError(f"the model has no input {name!r}{hint}")
    checked = {}
    for name, node in nodes.items():
        desc = node.attrs.get("desc")
        if name in values:
            checked[name] = converted(f"input {name}", values[name], desc) if desc else values[name]
        elif "default" in node.attrs:
            checked[name] = node.attrs["default"].load()
        elif desc and desc.container[:1] == ("optional",):
            checked[name] = None
        else:
            raise PasslensError(f"no value is given for the input {name} ({desc})")
    return checked


def declared_shapes(graph: Graph) -> dict[str, Shape | None]:
    """Of the inputs that are plain tensors."""
    descs = {node.attrs["name"]: node.attrs.get("desc") for node in graph.input_nodes}
    return {name: desc.shape for name, desc in descs.items() if desc and not desc.container}


def shapes_of(graph: Graph, values: Mapping[str, Value]) -> dict[str, tuple[int, ...]]:
    """Of the inputs that are plain tensors."""
    return {name: values[name].shape for name in declared_shapes(graph)}


def gather_sequences(values: Mapping[str, Value], names: Collection[str]) -> dict[str, Value]:
    """The inverse of `flatten`, for the sequences among these names."""
    values = dict(values)
    for name in set(names) - values.keys():
        while (element := f"{name}/{len(values.get(name, []))}") in values and element not in names:
            values.setdefault(name, []).append(values.pop(element))
    return values
