"""Evaluates one node in its true dtypes and formats.

An op's `evaluate` knows only plain arrays of at least float32. Around it, inputs are unpacked and
widened, and results are rounded and packed. So products accumulate in float32, and a float16 result
overflows as it would on a device.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from ..ir import Array, Format, TensorDesc
from ..ir.dtypes import HALVES
from .op import Site, Trait, Value
from .registry import MetaDef

T = TypeVar("T")


def evaluate(metadef: MetaDef, site: Site, values: Sequence[Value]) -> list[Value]:
    """The stored values of the outputs of `site.node`, from those of its inputs."""
    outputs = site.node.outputs or ()
    traits = metadef.op.traits
    metadef.op.require_native(site)
    if Trait.RAW not in traits:
        widen = Trait.MOVES_DATA not in traits
        values = [_logical(value, desc, widen) for value, desc in zip(values, site.inputs, strict=True)]
    with np.errstate(all="ignore"):
        result = metadef.op.evaluate(site, *arguments(metadef, site, values, lambda array: array))
        results = list(result) if isinstance(result, tuple) else [result]
        if len(results) < len(outputs):
            results += [None] * (len(outputs) - len(results))
        pack = Trait.RAW not in traits
        return [_stored(value, desc, pack) for value, desc in zip(results, outputs, strict=False)]


def arguments(metadef: MetaDef, site: Site, inputs: Sequence[T], wrap: Callable[[Array], T]) -> list[Any]:
    """The inputs as the current version of the op takes them, whatever the node's opset."""
    first = site.inputs[0] if site.inputs else None
    moved: Mapping[int, Array] = metadef.moved_inputs(site.node, first.dtype) if first else {}
    if not moved:
        return list(inputs)
    given = dict(enumerate(inputs)) | {position: wrap(array) for position, array in moved.items()}
    return [given.get(position) for position in range(max(given) + 1)]


def _logical(value: Value, desc: TensorDesc | None, widen: bool) -> Value:
    if desc is None or desc.container:
        return value
    value = desc.unpack(value)
    return value.astype(np.float32) if widen and desc.dtype in HALVES else value


def _stored(value: Value, desc: TensorDesc | None, pack: bool) -> Value:
    if desc is None:
        return None
    if desc.container:
        return value
    if value is None:
        raise ValueError("an output was not computed")
    # In row-major order, as real memory has it: the order of a later sum, and so its last bit, depends on it.
    array = np.asarray(value).astype(desc.dtype.numpy, order="C", copy=False)
    return desc.pack(array) if pack and desc.format is not Format.ND else array
