"""Calibration inputs: read from a file or a folder, checked against the model, or else random."""

from collections.abc import Callable, Sequence

import numpy as np

from compiler_core.execute.examples import Examples
from compiler_core.ir import Array, Graph, Shape
from compiler_core.ir.dims import format_shape, shapes_conflict
from compiler_core.metadef import Value
from compiler_core.passes.graph.specialize import bind_sizes
from compiler_core.support.errors import PasslensError

from .inputs import InputsLike, check_inputs, shapes_of
from .tensor_io.ports import Ports
from .tensor_io.sets import all_sets

Values = dict[str, Value]

GENERATED_SETS = 4


def read_calibration(given: InputsLike, graph: Graph, ports: Ports) -> list[Values]:
    """One set of inputs for each that is given, or several if it stacks them along the first axis."""
    if isinstance(given, list | tuple) and not given:
        raise PasslensError("the calibration data is an empty list")
    sets = []
    for name, stored in all_sets(given, ports):
        try:
            for each in _unstacked(graph, check_inputs(graph, ports.values(stored), set())):
                bind_sizes(graph, shapes_of(graph, each))
                _require_numbers(each)
                sets.append(each)
        except PasslensError as error:
            raise PasslensError(str(error) if name in str(error) else f"{name}: {error}") from None
    return sets


def examples_for(graph: Graph, given: Sequence[Values], generate: Callable[[int], Values]) -> Examples:
    """The given sets that fit this step's graph. If none does, random ones, which are numbered."""
    if fitting := tuple(values for values in given if not shape_mismatch(graph, values)):
        return Examples(fitting)
    why = shape_mismatch(graph, given[0]) if given else "none were given"
    return Examples(tuple(map(generate, range(GENERATED_SETS))), why)


def _unstacked(graph: Graph, values: Values) -> list[Values]:
    """A hundred images for a model that takes one are a hundred sets."""
    given = shapes_of(graph, values)
    nodes = [
        node for node in graph.input_nodes if node.attrs["name"] in given and "default" not in node.attrs
    ]
    shapes = {node.attrs["name"]: node.attrs["desc"].shape for node in nodes}
    parts = {name: _parts(values[name], shape) for name, shape in shapes.items()}
    if not parts:
        return [values]
    counts = {name: len(each) for name, each in parts.items()}
    fewest, most = min(counts, key=counts.__getitem__), max(counts, key=counts.__getitem__)
    if counts[fewest] != counts[most]:
        raise PasslensError(f"{most} stacks {counts[most]} sets, but {fewest} {counts[fewest]}")
    return [values | dict(zip(parts, each, strict=True)) for each in zip(*parts.values(), strict=True)]


def _parts(array: Array, shape: Shape | None) -> list[Array]:
    """Sets lie along an axis of their own, as `numpy.stack` leaves them, or along a batch of fixed size."""
    if shape is None or not array.size:
        return [array]
    if array.ndim == len(shape) + 1:
        return [array[index, ...] for index in range(len(array))]
    batch = shape[0] if shape and array.ndim == len(shape) else None
    if isinstance(batch, int) and batch > 0 and len(array) % batch == 0:
        return np.split(array, len(array) // batch)
    return [array]


def _require_numbers(values: Values) -> None:
    for name, value in values.items():
        if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isnan(value).any():
            raise PasslensError(f"input {name} holds a NaN, from which no range can be learnt")


def shape_mismatch(graph: Graph, values: Values) -> str:
    """Why a graph whose sizes are bound cannot take these values; empty if it can."""
    given = shapes_of(graph, values)
    for node in graph.input_nodes:
        name = node.attrs["name"]
        if name in given and node.outputs and shapes_conflict(given[name], node.desc().origin.shape):
            wanted = format_shape(node.desc().origin.shape)
            return f"{name} is {wanted} here, and the given one is {format_shape(given[name])}"
    return ""
