"""Input values: read from a file, checked against the model, or drawn from a seed."""

import os
import zipfile
from collections.abc import Collection, Iterator, Mapping
from math import prod
from pathlib import Path

import numpy as np

from compiler_core.errors import PasslensError
from compiler_core.ir import Array, DType, Graph, Node, TensorDesc
from compiler_core.limits import MOST_AXES, require_room
from compiler_core.metadef import Registry, Trait, Value
from compiler_core.metadef.onnx_types import MAP, STRING_MAP
from compiler_core.text_files import atomic_path, did_you_mean

InputsLike = Mapping[str, Value] | str | os.PathLike[str]

# What an op asks of the input at one of its ports.
POSITIVE = {("Log", 0), ("Sqrt", 0), ("BatchNormalization", 4)}
BELOW_ONE = {("Asin", 0), ("Acos", 0), ("Atanh", 0)}
COUNTS = {("Expand", 1), ("Tile", 1), ("ConstantOfShape", 0), ("TopK", 1), ("Range", 2), ("Slice", 4)}
DIVISORS = {("Div", 1), ("Mod", 1)}
SIGNED = {("Div", 0), ("Mod", 0), ("Abs", 0), ("Neg", 0), ("Sign", 0), ("Relu", 0), ("Clip", 0)}
INDEXING = ("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND")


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
            require_room(sum(each.file_size for each in arrays.zip.infolist()), "its arrays")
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
    flat: dict[str, Array] = {}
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


def shapes_of(graph: Graph, values: Mapping[str, Value]) -> dict[str, tuple[int, ...]]:
    """Of the inputs that are plain tensors."""
    descs = {node.attrs["name"]: node.attrs.get("desc") for node in graph.input_nodes}
    return {name: values[name].shape for name, desc in descs.items() if desc and not desc.container}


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
    """Values that suit the nodes which read them, and that have both signs wherever those allow it."""
    random = np.random.default_rng(seed)
    values: dict[str, Value] = {}
    for node in graph.input_nodes:
        name, desc = node.attrs["name"], node.attrs.get("desc")
        if "default" in node.attrs:
            continue
        if desc is None or name not in shapes or desc.dtype is DType.STRING:
            raise PasslensError(
                f"cannot make up a value for the input {name} ({desc}); give one with --inputs"
            )
        if len(shapes[name]) > MOST_AXES:
            raise PasslensError(f"the input {name} has over {MOST_AXES} axes, which is the limit")
        require_room(8 * prod(shapes[name]), f"drawing the input {name}")
        uses = list(_uses(graph, registry, node))
        if desc.dtype.is_float:
            array = _draw_floats(random, shapes[name], {(user.op, port) for user, port in uses})
        else:
            array = _draw_integers(random, shapes[name], graph, node, uses)
        values[name] = np.asarray(array).astype(desc.dtype.numpy)
    return values


def _uses(graph: Graph, registry: Registry, start: Node) -> Iterator[tuple[Node, int]]:
    """The nodes that read an input's elements, and at which port. It looks through those that move them."""
    waiting, seen = [start.id], {start.id}
    for id in waiting:
        for user in (graph[each] for each in graph.users[id]):
            moves = user.op == "Cast" or registry.traits(user) & (Trait.VIEW | Trait.MOVES_DATA)
            for port in (port for port, ref in enumerate(user.inputs) if ref and ref.node == id):
                if not moves or (port and user.op != "Concat"):
                    yield user, port
                elif user.id not in seen:
                    seen.add(user.id)
                    waiting.append(user.id)


def _draw_floats(random: np.random.Generator, shape: tuple[int, ...], ports: set[tuple[str, int]]) -> Array:
    """Standard normal, but for an op that is not defined everywhere."""
    array = np.asarray(random.standard_normal(shape))
    if ("Acosh", 0) in ports:
        return np.asarray(1.1 + np.abs(array))
    if ports & POSITIVE:
        array = 0.1 + np.abs(array)
    return np.asarray(0.99 * np.tanh(array)) if ports & BELOW_ONE else array


def _draw_integers(
    random: np.random.Generator,
    shape: tuple[int, ...],
    graph: Graph,
    node: Node,
    uses: list[tuple[Node, int]],
) -> Array:
    dtype, ports = node.attrs["desc"].dtype, {(user.op, port) for user, port in uses}
    if limits := [limit for user, port in uses if (limit := _index_limit(graph, user, port))]:
        return np.asarray(random.integers(0, min(*limits, 2 ** (dtype.bits - 1)), shape))
    if ports & {("Reshape", 1), *COUNTS}:
        array = np.ones(shape, np.int64)
        array.flat[:1] = -1 if ("Reshape", 1) in ports else 1
        return array
    if ports & DIVISORS:
        return np.asarray(random.integers(1, 8, shape))
    if dtype.bits == 8 and dtype.is_integer:  # an image, or a quantised tensor
        return np.asarray(random.integers(0, 256, shape)) - (0 if dtype.is_unsigned else 128)
    if "mask" in node.attrs["name"].lower() and shape:  # as a tokeniser pads: at the end, and never all
        return np.broadcast_to(np.arange(shape[-1]) < shape[-1] - shape[-1] // 4, shape).copy()
    if dtype.is_integer and not dtype.is_unsigned and ports and ports <= SIGNED:
        return np.asarray(random.integers(-4, 5, shape))
    array = np.array(random.integers(0, 2, shape))  # valid as a mask, a flag and an index into anything
    array[(..., 0) if array.size and shape else ()] = 1
    return array


def _index_limit(graph: Graph, user: Node, port: int) -> int | None:
    """The size of the axis that this port's elements index."""
    table = graph.input_descs(user)[0]
    if port != 1 or user.op not in INDEXING or not table or not table.shape:
        return None
    axis = user.attrs.get("axis", 0)
    sizes = table.shape if user.op.endswith("ND") else table.shape[axis:][:1]
    return min((size for size in sizes if isinstance(size, int)), default=None)
