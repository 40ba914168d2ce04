"""Further inputs to try when the user has given none, as one set leaves whole kinds of fault unseen."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from compiler_core.ir import Graph, Sym
from compiler_core.metadef import Value

from .runner import is_float

BATCH = 3  # seldom another size of the model, as 2 is


class Probe(NamedTuple):
    inputs: Mapping[str, Value]
    note: str  # for a fault that only these inputs show


def negative(graph: Graph, inputs: Mapping[str, Value]) -> list[Probe]:
    """A wrong padding or maximum often shows only where all is negative, as random inputs seldom are."""
    generated = {
        x.attrs["name"]: inputs[x.attrs["name"]] for x in graph.input_nodes if "default" not in x.attrs
    }
    changed = {name: np.asarray(-np.abs(x)) for name, x in generated.items() if is_float(x) and (x < 0).any()}
    note = "It shows only once the random floats are all made negative."
    return [Probe({**inputs, **changed}, note)] if changed else []


def batched_shapes(
    graph: Graph, shapes: Mapping[str, tuple[int, ...]], given: Collection[str]
) -> dict[str, tuple[int, ...]]:
    """These shapes, with a batch for each open size that defaults to 1, where mixed rows are unseen."""
    descs = {node.attrs["name"]: node.attrs.get("desc") for node in graph.input_nodes}
    declared = {name: desc.shape for name, desc in descs.items() if name in shapes and desc and desc.shape}
    bound = {size for name in given for size in declared.get(name, ())}
    return dict(shapes) | {
        name: tuple(
            BATCH if size == 1 and isinstance(dim, Sym) and dim not in bound else size
            for dim, size in zip(dims, shapes[name], strict=True)
        )
        for name, dims in declared.items()
    }
