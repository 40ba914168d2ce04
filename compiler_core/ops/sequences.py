"""Sequences and optionals. At run time a sequence is a list, and an empty optional is None.

A sequence's descriptor says what all its elements have in common.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from ..ir import UNKNOWN, Array, DType, TensorDesc
from ..metadef import Family, InferenceError, Op, Site, Trait, Value
from ._joins import join, present, seen_from_outside, with_sizes
from .operands import FLAG, axis_of

SEQUENCE = ("sequence",)


class _ContainerOp(Op):
    family = Family.CONTROL
    traits = Trait.RAW


def _sequence_of(element: TensorDesc) -> TensorDesc:
    return TensorDesc(element.dtype, element.shape, container=SEQUENCE)


def _element_of(sequence: TensorDesc) -> TensorDesc:
    return seen_from_outside(replace(sequence, container=()))


def _position(position: Array | None, length: int, last: int) -> int:
    index = last if position is None else int(position.item())
    if not -length <= index <= last or last < 0:
        raise IndexError(f"a sequence of {length} has no position {index}")
    return index + length if index < 0 else index


class SequenceEmpty(_ContainerOp):
    """A sequence with nothing in it."""

    def infer(self, site: Site) -> TensorDesc:
        return TensorDesc(DType.from_code(site.get("dtype", DType.FLOAT32.code)), None, container=SEQUENCE)

    def evaluate(self, site: Site) -> list[Array]:
        return []


class SequenceConstruct(_ContainerOp):
    """A sequence of its inputs."""

    def infer(self, site: Site, *tensors: TensorDesc) -> TensorDesc:
        return reduce(lambda a, b: join(a, b, "an element"), map(_sequence_of, tensors))

    def evaluate(self, site: Site, *tensors: Array) -> list[Array]:
        return list(tensors)


class SequenceInsert(_ContainerOp):
    """The sequence with one more tensor, at the end unless a position is given."""

    def infer(
        self, site: Site, sequence: TensorDesc, x: TensorDesc, at: TensorDesc | None = None
    ) -> TensorDesc:
        return join(sequence, _sequence_of(x), "an element")

    def evaluate(self, site: Site, sequence: list[Array], x: Array, at: Array | None = None) -> list[Array]:
        index = _position(at, len(sequence), len(sequence))
        return [*sequence[:index], x, *sequence[index:]]


class SequenceErase(_ContainerOp):
    """The sequence less one tensor, the last unless a position is given."""

    def infer(self, site: Site, sequence: TensorDesc, at: TensorDesc | None = None) -> TensorDesc:
        return sequence

    def evaluate(self, site: Site, sequence: list[Array], at: Array | None = None) -> list[Array]:
        index = _position(at, len(sequence), len(sequence) - 1)
        return [*sequence[:index], *sequence[index + 1 :]]


class SequenceAt(_ContainerOp):
    """One tensor of a sequence."""

    def infer(self, site: Site, sequence: TensorDesc, at: TensorDesc) -> TensorDesc:
        return _element_of(sequence)

    def evaluate(self, site: Site, sequence: list[Array], at: Array) -> Array:
        return sequence[_position(at, len(sequence), len(sequence) - 1)]


class SequenceLength(_ContainerOp):
    """How many tensors a sequence has."""

    def infer(self, site: Site, sequence: TensorDesc) -> TensorDesc:
        return TensorDesc(DType.INT64, ())

    def evaluate(self, site: Site, sequence: list[Array]) -> Array:
        return np.array(len(sequence))


class SplitToSequence(_ContainerOp):
    """Cuts a tensor along an axis: into slices, into pieces of one size, or into pieces of given sizes."""

    ranges = {"keepdims": FLAG}

    def infer(self, site: Site, x: TensorDesc, split: TensorDesc | None = None) -> TensorDesc:
        if x.shape is None:
            return _sequence_of(x)
        axis = axis_of(site["axis"], x.rank)
        sizes = set(split.integers or [UNKNOWN]) if split else {1}
        size = sizes.pop() if len(sizes) == 1 else UNKNOWN
        if split and split.shape in ((), None):  # the last piece is what is left
            length = x.shape[axis]
            is_even = isinstance(size, int) and size > 0 and isinstance(length, int) and length % size == 0
            size = size if is_even else UNKNOWN
        kept = (size,) if split or site["keepdims"] else ()
        return _sequence_of(x.with_shape((*x.shape[:axis], *kept, *x.shape[axis + 1 :])))

    def evaluate(self, site: Site, x: Array, split: Array | None = None) -> list[Array]:
        axis, length = site["axis"], x.shape[site["axis"]]
        if split is None or split.ndim == 0:
            step = 1 if split is None else int(split)
            sizes = [min(step, length - start) for start in range(0, length, step)]
        else:
            sizes = split.tolist()
        if sum(sizes) != length or min(sizes, default=0) < 0:
            raise ValueError(f"pieces of {sizes} do not make up {length}")
        pieces = np.split(x, np.cumsum(sizes, dtype=int), axis)[:-1]
        return pieces if split is not None or site["keepdims"] else [each.squeeze(axis) for each in pieces]


class ConcatFromSequence(_ContainerOp):
    """Joins a sequence's tensors along an axis, or stacks them along a new one."""

    ranges = {"new_axis": FLAG}

    def infer(self, site: Site, sequence: TensorDesc) -> TensorDesc:
        element = _element_of(sequence)
        if element.shape is None:
            return element
        axis = axis_of(site["axis"], element.rank + site["new_axis"])
        return with_sizes(
            element, (*element.shape[:axis], UNKNOWN, *element.shape[axis + 1 - site["new_axis"] :])
        )

    def evaluate(self, site: Site, sequence: list[Array]) -> Array:
        return (
            np.stack(sequence, site["axis"]) if site["new_axis"] else np.concatenate(sequence, site["axis"])
        )


class SequenceMap(_ContainerOp):
    """Runs a graph on each element. Further sequences are stepped through too; tensors are passed whole."""

    def infer(self, site: Site, *inputs: TensorDesc) -> list[TensorDesc]:
        own = len(inputs) - site.node.captures
        elements = [_element_of(each) if each.container else each for each in inputs[:own]]
        results = site.infer_body("body", [*elements, *inputs[own:]])
        return [_sequence_of(seen_from_outside(each)) for each in results]

    def evaluate(self, site: Site, *inputs: Value) -> tuple[list[Array], ...]:
        own = len(inputs) - site.node.captures
        columns = [each if isinstance(each, list) else [each] * len(inputs[0]) for each in inputs[:own]]
        rows = [site.runtime.run(site["body"], [*row, *inputs[own:]]) for row in zip(*columns, strict=True)]
        return tuple([row[index] for row in rows] for index in range(site.output_count))


class Optional(_ContainerOp):
    """Wraps its input, or stands for one that is absent."""

    def infer(self, site: Site, x: TensorDesc | None = None) -> TensorDesc:
        held = x or site["type"]
        if held is None:
            raise InferenceError("it needs an input, or the attribute type", where="type")
        return TensorDesc(held.dtype, held.shape, container=("optional", *held.container))

    def evaluate(self, site: Site, x: Value = None) -> Value:
        return x


class OptionalHasElement(_ContainerOp):
    """Whether an optional holds something."""

    def infer(self, site: Site, x: TensorDesc | None = None) -> TensorDesc:
        return TensorDesc(DType.BOOL, ())

    def evaluate(self, site: Site, x: Value = None) -> Array:
        return np.array(x is not None)


class OptionalGetElement(_ContainerOp):
    """What an optional holds."""

    def infer(self, site: Site, x: TensorDesc) -> TensorDesc:
        return present(x)

    def evaluate(self, site: Site, x: Value) -> Value:
        if x is None:
            raise ValueError("the optional is empty")
        return x
