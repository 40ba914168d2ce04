"""Input values: read from a file, checked against the model, or drawn from a seed."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from compiler_core.errors import PasslensError
from compiler_core.ir import Array, DType, Graph, Node, TensorDesc
from compiler_core.metadef import Registry, Trait, Value
from compiler_core.metadef.onnx_types import MAP, STRING_MAP
from compiler_core.text_files import atomic_path, did_you_mean

InputsLike = Mapping[str, Value] | str | os.PathLike[str]


def read_inputs(inputs: InputsLike) -> dict[str, Value]:
    if isinstance(inputs, Mapping):
        return dict(inputs)
    if not isinstance(inputs, str | os.PathLike):
        raise PasslensError(
            f"inputs are a dict of arrays by name, or an .npz file, not {type(inputs).__name__}"
        )
    path = Path(inputs)
    if not path.is_file():
        raise PasslensError(f"there is no file {path}")
    if not zipfile.is_zipfile(path):
        raise PasslensError(f"{path} is not a whole .npz file; write one with numpy.savez(path, name=array)")
    try:
        with np.load(path, allow_pickle=False) as arrays:
            return dict(arrays)
    except Exception as error:  # zipfile, zlib and NumPy each have their own
        raise PasslensError(f"cannot read {path}: {error}") from error


def write_outputs(path: Path, outputs: Mapping[str, Value]) -> None:
    """Writes an .npz file. A sequence becomes NAME/0, NAME/1 and so on; an empty optional is left out."""
    with atomic_path(path) as partial, zipfile.ZipFile(partial, "w") as archive:
        for name, array in flatten(outputs).items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, _storable(array), allow_pickle=False)


def flatten(values: Mapping[str, Value]) -> dict[str, Array]:
    flat = {}
    for name, value in values.items():
        if isinstance(value, list | dict):
            items = value.items() if isinstance(value, dict) else enumerate(value)
            flat |= flatten({f"{name}/{key}": each for key, each in items})
        elif value is not None:
            flat[name] = np.asarray(value)
    return flat


def _is_foreign(dtype: DType) -> bool:
    """Whether it is one of the narrow types that NumPy, and so an .npz file, does not have."""
    return dtype.numpy.type.__module__ != "numpy"


def _storable(array: Array) -> Array:
    dtype = DType.from_numpy(array.dtype)
    if dtype is DType.STRING:
        return array.astype(str)
    return array.astype(np.float32 if dtype.is_float else np.int8) if _is_foreign(dtype) else array


def check_inputs(graph: Graph, values: Mapping[str, Value], unused: set[str]) -> dict[str, Value]:
    """A value of the right dtype for each input. Those named in `unused` may be given, and are ignored."""
    nodes = {node.attrs["name"]: node for node in graph.input_nodes}
    values = _gather_sequences(values, nodes)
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


def _gather_sequences(values: Mapping[str, Value], nodes: Mapping[str, Node]) -> dict[str, Value]:
    values = dict(values)
    for name in nodes.keys() - values.keys():
        while (element := f"{name}/{len(values.get(name, []))}") in values and element not in nodes:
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
        if array.dtype.kind == "V" and array.dtype.type is np.void and _is_foreign(dtype):
            array = array.view(dtype.numpy)  # numpy.savez keeps the bytes of a bfloat16 but not its name
        given = DType.from_numpy(array.dtype)
        converted = array.astype(dtype.numpy, copy=False)
    except (ValueError, TypeError) as error:
        raise PasslensError(f"input {name} is not an array of {dtype}: {error}") from error
    # Python's numbers have no width of their own, and an .npz file holds the narrow types widened.
    weak = not isinstance(value, np.ndarray | np.generic) or _is_foreign(dtype)
    if value is not None and (
        given is dtype or (weak and (dtype.is_float or np.array_equal(converted, array)))
    ):
        return converted
    raise PasslensError(f"input {name} is {'None' if value is None else given} but the model takes {dtype}")


def draw_inputs(
    graph: Graph, registry: Registry, shapes: Mapping[str, tuple[int, ...]], seed: int
) -> dict[str, Value]:
    """Floats are standard normal. Integers are valid indices where they index, and else 0 or 1."""
    random = np.random.default_rng(seed)
    values: dict[str, Value] = {}
    for node in graph.input_nodes:
        name, desc = node.attrs["name"], node.attrs.get("desc")
        if "default" in node.attrs:
            continue
        if name not in shapes or desc.dtype is DType.STRING:
            raise PasslensError(
                f"cannot make up a value for the input {name} ({desc}); give one with --inputs"
            )
        if desc.dtype.is_float:
            array = random.standard_normal(shapes[name])
        else:
            array = np.array(
                random.integers(0, _index_limit(graph, registry, node, desc.dtype), shapes[name])
            )
            array.flat[:1] = np.maximum(array.flat[:1], _index_limit(graph, registry, node, desc.dtype) == 2)
        values[name] = np.asarray(array).astype(desc.dtype.numpy)
    return values


def _index_limit(graph: Graph, registry: Registry, start: Node, dtype: DType) -> int:
    if dtype is DType.UINT8:
        return 256  # an image
    limits, waiting = [], [start.id]
    while waiting:
        id = waiting.pop()
        for user in (graph[each] for each in graph.users[id] if graph[each].outputs):
            table = graph.input_descs(user)[0]
            if user.op == "Gather" and user.inputs[1] == (id, 0) and table and table.shape:
                limits.append(table.shape[user.attrs.get("axis", 0)])
            elif user.inputs[0] == (id, 0) and (user.op == "Cast" or Trait.VIEW in registry.traits(user)):
                waiting.append(user.id)
    return min((limit for limit in limits if isinstance(limit, int) and limit), default=2)
