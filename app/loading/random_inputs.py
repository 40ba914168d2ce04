"""Random input values from a seed, for a model that was given none."""

from __future__ import annotations  # or naming np.random would import it

from collections.abc import Iterator, Mapping
from math import prod

import numpy as np

from compiler_core.ir import Array, DType, Graph, Node
from compiler_core.metadef import Registry, Trait, Value
from compiler_core.support.errors import PasslensError
from compiler_core.support.limits import MOST_AXES, require_room

# What an op asks of the input at one of its ports.
POSITIVE = {("Log", 0), ("Sqrt", 0), ("BatchNormalization", 4)}
BELOW_ONE = {("Asin", 0), ("Acos", 0), ("Atanh", 0)}
COUNTS = {("Expand", 1), ("Tile", 1), ("ConstantOfShape", 0), ("TopK", 1), ("Range", 2), ("Slice", 4)}
DIVISORS = {("Div", 1), ("Mod", 1)}
SIGNED = {("Div", 0), ("Mod", 0), ("Abs", 0), ("Neg", 0), ("Sign", 0), ("Relu", 0), ("Clip", 0)}
INDEXING = {"Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"}
INDEXING |= {"com.microsoft.GatherBlockQuantized"}


def random_inputs(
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
                f"cannot generate a random value for the input {name} ({desc}); give one with --inputs"
            )
        if len(shapes[name]) > MOST_AXES:
            raise PasslensError(f"the input {name} has over {MOST_AXES} axes, which is the limit")
        require_room(8 * prod(shapes[name]), f"generating the input {name}")
        uses = list(uses_of(graph, registry, node))
        if desc.dtype.is_float:
            array = _random_floats(random, shapes[name], {(user.op, port) for user, port in uses})
        else:
            array = _random_integers(random, shapes[name], graph, node, uses)
        values[name] = np.asarray(array).astype(desc.dtype.numpy)
    return values


def uses_of(graph: Graph, registry: Registry, start: Node) -> Iterator[tuple[Node, int]]:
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


def _random_floats(random: np.random.Generator, shape: tuple[int, ...], ports: set[tuple[str, int]]) -> Array:
    """Standard normal, but for an op that is not defined everywhere."""
    array = np.asarray(random.standard_normal(shape))
    if ("Acosh", 0) in ports:
        return np.asarray(1.1 + np.abs(array))
    if ports & POSITIVE:
        array = 0.1 + np.abs(array)
    return np.asarray(0.99 * np.tanh(array)) if ports & BELOW_ONE else array


def _random_integers(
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
    axis = user.attrs.get("axis", user.attrs.get("gather_axis", 0))
    sizes = table.shape if user.op.endswith("ND") else table.shape[axis:][:1]
    return min((size for size in sizes if isinstance(size, int)), default=None)
