"""Further inputs for the whole model, as one set leaves whole kinds of fault unseen."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from ..ir import Dim, Graph, Sym, TensorDesc
from ..ir.dims import shapes_conflict
from ..metadef import Value
from ..passes.graph.specialize import Specialize
from ..passes.int8.quantize import Quantize
from ..passes.precision.assign_precision import AssignPrecision
from ..trace import Step
from .regions.draws import LARGE
from .request import Inputs, TriageRequest

LOWERING = (Quantize.name, AssignPrecision.name)
Shapes = Mapping[str, tuple[int, ...]]

SMALL_MODEL, LONGEST = 100, 4096  # nodes; and the size of one axis that is tried for such a model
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
        return all(_fits(value, desc) for desc, value in given if desc and not desc.container)


def _fits(value: Value, desc: TensorDesc) -> bool:
    is_bound_otherwise = desc.constant is not None and not np.array_equal(desc.constant, value)
    return not is_bound_otherwise and not shapes_conflict(np.shape(value), desc.shape)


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
    for resized in request.resized():
        yield Probe("inputs of other sizes", resized, is_resized=True)


def _has_kind(value: Value, kind: str) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == kind and value.size > 0


def other_shapes(
    graphs: Sequence[Graph], shapes: Shapes, bound: Collection[str]
) -> list[dict[str, tuple[int, ...]]]:
    """With other sizes where the first graph leaves them open, and the user has not `bound` them.

    A small model is also tried with sizes that are odd and all different, with 1, and beyond its constants.
    """
    descs = {node.attrs["name"]: node.attrs.get("desc") for node in graphs[0].input_nodes}
    declared = {name: desc.shape for name, desc in descs.items() if name in shapes and desc and desc.shape}
    fixed = {size for name in bound for size in declared.get(name, ())}
    pairs = (pair for name, dims in declared.items() for pair in zip(dims, shapes[name], strict=True))
    sizes: dict[Dim, int] = {dim: size for dim, size in pairs if isinstance(dim, Sym) and dim not in fixed}
    choices: list[Mapping[Dim, int]] = [{dim: _other_size(size) for dim, size in sizes.items()}]
    if sizes and len(graphs[0].nodes) <= SMALL_MODEL:
        odd = {dim: 2 * place + 5 for place, dim in enumerate(sizes)}
        choices += [odd, dict.fromkeys(sizes, 1)]
        choices += [odd | {dim: limit + 1} for limit in _limits(graphs) for dim in list(sizes)[-2:]]
    found = (
        dict(shapes) | {x: tuple(map(each.get, dims, shapes[x])) for x, dims in declared.items()}
        for each in choices
    )
    return [
        each for each in found if each != shapes and max(map(prod, each.values())) <= _most_elements(shapes)
    ]


def _most_elements(shapes: Shapes) -> int:
    return max(1 << 16, BATCH * BATCH * max(map(prod, shapes.values())))


def _limits(graphs: Sequence[Graph]) -> list[int]:
    """The largest integer that may be a limit on a size, such as the end of a Slice."""
    readers = ((x, node) for x in graphs for node in x if node.op in ("Slice", "Greater", "Less", "Min"))
    values = (desc.constant for x, node in readers for desc in x.input_descs(node) if desc)
    numbers = (int(n) for each in values if each is not None and each.dtype.kind == "i" for n in each.flat)
    return sorted(number for number in numbers if TILE < number <= LONGEST)[-1:]


def _other_size(size: int) -> int:
    """Smaller where it can be, which costs less."""
    if size > TILE:
        return -(-size // (4 * TILE)) * TILE
    return BATCH if size <= 2 else size + 2
