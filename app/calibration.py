"""Calibration inputs: read from a file or a folder, checked against the model, or else drawn."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_core.errors import PasslensError
from compiler_core.examples import Examples
from compiler_core.ir import Graph
from compiler_core.ir.dims import format_shape, shapes_conflict
from compiler_core.metadef import Registry, Value
from compiler_core.passes.specialize import bind_sizes

from .inputs import InputsLike, check_inputs, draw_inputs, read_inputs, shapes_of

Values = dict[str, Value]
CalibrationLike = InputsLike | Sequence[InputsLike]

GENERATED_SETS = 4


def read_calibration(given: CalibrationLike, graph: Graph, unused: set[str]) -> list[Values]:
    """One set of inputs for each file or dict, or several if it stacks them along the first axis."""
    sets = []
    for name, inputs in _named(given):
        values = read_inputs(inputs)
        try:
            for each in _unstacked(graph, check_inputs(graph, values, unused)):
                bind_sizes(graph, shapes_of(graph, each))
                sets.append(each)
        except PasslensError as error:
            raise PasslensError(f"{name}: {error}") from None
    return sets


def examples_for(
    graph: Graph,
    given: Sequence[Values],
    registry: Registry,
    shapes: Mapping[str, tuple[int, ...]],
    seed: int,
) -> Examples:
    """The given sets that fit this step's graph. If none does, some are drawn in these shapes."""
    if fitting := tuple(values for values in given if not _misfit(graph, values)):
        return Examples(fitting)
    drawn = (draw_inputs(graph, registry, shapes, seed + number) for number in range(GENERATED_SETS))
    why = _misfit(graph, given[0]) if given else "none were given"
    return Examples(tuple(check_inputs(graph, values, set()) for values in drawn), why)


def _named(given: CalibrationLike) -> list[tuple[str, InputsLike]]:
    if isinstance(given, str | os.PathLike):
        return [(str(path), path) for path in _files(Path(given))]
    if not isinstance(given, list | tuple):
        return [("the calibration data", given)]  # type: ignore[list-item]
    if not given:
        raise PasslensError("the calibration data is an empty list")
    return [
        (str(each) if isinstance(each, str | os.PathLike) else f"calibration set {number}", each)
        for number, each in enumerate(given, 1)
    ]


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    files = [each for each in path.glob("*") if each.suffix.lower() == ".npz" and each.name[0] != "."]
    if not files:
        raise PasslensError(f"{path} holds no .npz file; write some with numpy.savez(path, name=array)")
    return sorted(files)


def _unstacked(graph: Graph, values: Values) -> list[Values]:
    """A hundred images for a model that takes one are a hundred sets."""
    given = shapes_of(graph, values)
    counts = set()
    for node in graph.input_nodes:
        name, desc = node.attrs["name"], node.attrs.get("desc")
        if desc and name in given and "default" not in node.attrs:
            batch = desc.shape[0] if desc.shape and len(desc.shape) == len(given[name]) else None
            is_stack = isinstance(batch, int) and batch > 0 and given[name][0] % batch == 0
            counts.add(given[name][0] // batch if is_stack else 1)  # type: ignore[operator]
    count = counts.pop() if len(counts) == 1 else 1
    if count <= 1:
        return [values]
    stacked = {node.attrs["name"] for node in graph.input_nodes if "default" not in node.attrs} & set(given)
    parts = {name: values[name].reshape(count, -1, *given[name][1:]) for name in stacked}
    return [values | {name: part[index] for name, part in parts.items()} for index in range(count)]


def _misfit(graph: Graph, values: Values) -> str:
    """Why a graph whose sizes are bound cannot take these values; empty if it can."""
    given = shapes_of(graph, values)
    for node in graph.input_nodes:
        name = node.attrs["name"]
        if name in given and node.outputs and shapes_conflict(given[name], node.desc().origin.shape):
            wanted = format_shape(node.desc().origin.shape)
            return f"{name} is {wanted} here, and the given one is {format_shape(given[name])}"
    return ""
