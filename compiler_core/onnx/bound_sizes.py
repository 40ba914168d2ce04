"""A model's note that sizes of its inputs were bound on purpose, which triage would else take for a fault.

It is a property of the model, so any compiler can write it:  passlens.bound_sizes = {"x": [1, 3, 224, 224]}
"""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..ir import Graph, Shape
from ..ir.dims import is_static
from ..ir.metadata import Annotation, ModelPart, merge_metadata

PROPERTY = "passlens.bound_sizes"


def bound_sizes(graph: Graph) -> dict[str, Any]:
    """By input, its sizes as a list. A note that cannot be read says nothing."""
    with suppress(KeyError, ValueError, RecursionError):
        if isinstance(found := json.loads(graph.metadata[(ModelPart.MODEL,)].properties[PROPERTY]), dict):
            return found
    return {}


def noting_bound_sizes(graph: Graph, source: Graph) -> Graph:
    """The graph, with a note of the inputs whose sizes it has fixed and its source left open."""
    before = _shapes(source)
    fixed = {name: shape for name, shape in _shapes(graph).items() if shape and is_static(shape)}
    return _noted(graph, {name: x for name, x in fixed.items() if x != before.get(name, x)})


def with_bound_sizes_of(noted: Graph, graph: Graph) -> Graph:
    return _noted(graph, bound_sizes(noted))


def _shapes(graph: Graph) -> dict[str, Shape | None]:
    return {
        node.attrs["name"]: node.attrs["desc"].shape for node in graph.input_nodes if node.attrs.get("desc")
    }


def _noted(graph: Graph, sizes: dict[str, Any]) -> Graph:
    if not sizes:
        return graph
    note = Annotation(properties={PROPERTY: json.dumps(sizes, default=int)})
    return replace(graph, metadata=merge_metadata(graph.metadata, {(ModelPart.MODEL,): note}))
