"""Values by name: read from and written to .npz files, and checked against a model's inputs."""

import os
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from compiler_core.errors import PasslensError
from compiler_core.file_kinds import HEAD_BYTES, STAND_INS, kind_of
from compiler_core.ir import Array, DType, Graph, Shape, TensorDesc
from compiler_core.limits import require_room
from compiler_core.metadef import Value
from compiler_core.metadef.onnx_types import MAP, STRING_MAP
from compiler_core.text_files import atomic_path, did_you_mean

InputsLike = Mapping[str, Value] | str | os.PathLike[str]


def read_inputs(inputs: InputsLike, what: str = "inputs") -> dict[str, Value]:
    if isinstance(inputs, Mapping):
        for name in (each for each in inputs if not isinstance(each, str)):
            raise PasslensError(f"{what} are given by name, and {name!r} is none")
        return dict(inputs)
    if not isinstance(inputs, str | os.PathLike):
        raise PasslensError(
            f"{what} are a dict of arrays by name, or an .npz file, not {type(inputs).__name__}"
        )
    path = Path(inputs)
    _require_archive(path)
    try:
        with np.load(path, allow_pickle=False) as arrays:
            require_room(sum(each.file_size for each in arrays.zip.infolist()), "its arrays")
            return dict(arrays)
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise PasslensError(f"cannot read {path}: {error}") from error


def _require_archive(path: Path) -> None:
    if not os.path.isfile(path):
        raise PasslensError(f"there is no file {path}")
    try:
        with path.open("rb") as file:
            kind, is_archive = kind_of(file.read(HEAD_BYTES), *STAND_INS), zipfile.is_zipfile(file)
    except OSError as error:
        raise PasslensError(f"cannot read {path}: {str(error.strerror).lower()}") from error
    if kind:
        raise PasslensError(f"{path} {kind.in_place_of('an .npz file')}")
    if not is_archive:
        raise PasslensError(f"{path} is not a whole .npz file; write one with numpy.savez(path, name=array)")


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


def _numpy_lacks(dtype: DType) -> bool:
    """Whether it is one of the narrow types that NumPy, and so an .npz file, does not have."""
    return dtype.numpy.type.__module__ != "numpy"


def _storable(array: Array) -> Array:
    dtype = DType.from_numpy(array.dtype)
    if dtype is DType.STRING:
        return array.astype(str)
    return array.astype(np.float32 if dtype.is_float else np.int8) if _numpy_lacks(dtype) else array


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
            checked[name] = _converted(name, values[name], desc) if desc else values[name]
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


def _converted(name: str, value: Value, desc: TensorDesc, depth: int = 0) -> Value:
    container = desc.container[depth] if depth < len(desc.container) else None
    if container in (MAP, STRING_MAP) or (container == "optional" and value is None):
        return value
    if container == "optional":
        return _converted(name, value, desc, depth + 1)
    if container == "sequence":
        if not isinstance(value, list | tuple):
            raise PasslensError(f"input {name} is a sequence, so it takes a list of arrays")
        return [_converted(name, each, desc, depth + 1) for each in value]
    return _as_array(name, value, desc.dtype)


def _as_array(name: str, value: Value, dtype: DType) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "V" and array.dtype.type is np.void and _numpy_lacks(dtype):
            array = array.view(dtype.numpy)  # numpy.savez keeps the bytes of a bfloat16 but not its name
        given = DType.from_numpy(array.dtype if array.dtype.isnative else array.dtype.newbyteorder())
        converted = array.astype(dtype.numpy, copy=False)
    except (ValueError, TypeError) as error:
        raise PasslensError(f"input {name} is not an array of {dtype}: {error}") from error
    # Python's numbers have no width of their own, and an .npz file holds the narrow types widened.
    weak = not isinstance(value, np.ndarray | np.generic) or _numpy_lacks(dtype)
    if value is not None and (
        given is dtype or (weak and (dtype.is_float or np.array_equal(converted, array)))
    ):
        return converted
    raise PasslensError(f"input {name} is {'None' if value is None else given} but the model takes {dtype}")
