"""Further inputs for the whole model, as one set leaves whole kinds of fault unseen."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ..ir import Graph, Sym
from ..ir.dims import shapes_conflict
from ..metadef import Value
from ..passes.graph.specialize import Specialize
from ..passes.int8.quantize import Quantize
from ..passes.precision.assign_precision import AssignPrecision
from ..trace import Step
from .regions.probes import LARGE
from .request import Inputs, TriageRequest

LOWERING = (Quantize.name, AssignPrecision.name)
BATCH = 3  # seldom another size of the model, as 2 is
TILE = 32  # an image's sides must often be a multiple of this


@dataclass(frozen=True)
class Probe:
    what: str
    inputs: Inputs
    is_resized: bool = False

    def suits(self, step: Step) -> bool:
        """Our steps hold for other sizes until they bind them, and for other values until they lower them."""
        ours = (*LOWERING, Specialize.name) if self.is_resized else LOWERING
        if step.file_names is None and step.rewrites and step.name in ours:
            return False
        given = ((x.attrs.get("desc"), self.inputs.get(x.attrs["name"], ())) for x in step.graph.input_nodes)
        return not any(
            x and not x.container and shapes_conflict(np.shape(value), x.shape) for x, value in given
        )


def other_inputs(graph: Graph, inputs: Inputs, request: TriageRequest) -> Iterator[Probe]:
    """Normal numbers are seldom large, or negative all through a window. The user's own are left alone."""
    generated = [
        x.attrs["name"] for x in graph.input_nodes if request.are_random and "default" not in x.attrs
    ]
    real, flags = ([name for name in generated if _has_kind(inputs[name], kind)] for kind in "fb")
    if real or flags:
        negative = {name: np.asarray(-np.abs(inputs[name])) for name in real}
        flipped = {name: np.asarray(~inputs[name]) for name in flags}
        yield Probe("the random inputs made negative", {**inputs, **negative, **flipped})
    if real:
        large = {name: np.asarray(LARGE * inputs[name]) for name in real}
        yield Probe(f"the random inputs made {LARGE} times as large", {**inputs, **large})
    if resized := request.resized():
        yield Probe("inputs of other sizes", resized, is_resized=True)


def _has_kind(value: Value, kind: str) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == kind and value.size > 0


def other_shapes(
    graph: Graph, shapes: Mapping[str, tuple[int, ...]], bound: Collection[str]
) -> dict[str, tuple[int, ...]]:
    """These shapes, with another size for each that the model leaves open and the user has not `bound`."""
    descs = {node.attrs["name"]: node.attrs.get("desc") for node in graph.input_nodes}
    declared = {name: desc.shape for name, desc in descs.items() if name in shapes and desc and desc.shape}
    fixed = {size for name in bound for size in declared.get(name, ())}
    return dict(shapes) | {
        name: tuple(
            _other_size(size) if isinstance(dim, Sym) and dim not in fixed else size
            for dim, size in zip(dims, shapes[name], strict=True)
        )
        for name, dims in declared.items()
    }


def _other_size(size: int) -> int:
    """Smaller where it can be, which costs less."""
    if size > TILE:
        return -(-size // (4 * TILE)) * TILE
    return BATCH if size <= 2 else size + 2
