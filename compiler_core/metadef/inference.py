"""Runs an op's inferer, and does for every op what would otherwise be repeated in each.

The inferer sees logical tensors. Here its results get their formats, their origin dtypes, a symbol for
each unknown size and, where they are small and known, their values. Values are what let a Reshape know
its target through Shape, Gather and Concat before anything is folded.
"""

from dataclasses import replace
from math import prod

import numpy as np

from ..ir import UNKNOWN, Array, DType, Format, Node, Shape, Sym, TensorDesc
from ..ir.dims import is_static
from ..ir.handles import IN_PLACE, is_buffer, opened
from ..ir.tensor_desc import SMALL
from ..support.errors import UnsupportedError
from ..support.limits import MOST_AXES, MOST_ELEMENTS
from .evaluation import arguments, evaluate
from .op import Family, InferenceError, Site, Trait
from .registry import MetaDef, Registry, Tier

Outputs = tuple[TensorDesc | None, ...]
IMPURE = Trait.RANDOM | Trait.EFFECTS


def infer(metadef: MetaDef, site: Site, registry: Registry) -> Outputs:
    node = site.node
    takes_buffers = Trait.EFFECTS in metadef.op.traits or metadef.op.family is Family.CONTROL
    if not takes_buffers and IN_PLACE not in node.attrs and any(map(is_buffer, site.inputs)):
        raise InferenceError("it takes tensors, and is given a buffer", hint="Load it with ops.buffer_load.")
    raw = Trait.RAW in metadef.op.traits
    if not raw and any(desc and desc.shape is None for desc in site.inputs):
        metadef = registry.on_host(node) or metadef  # ONNX can still tell the dtype, and sometimes the rank
    inputs = site.inputs if raw else [desc and opened(desc.logical) for desc in site.inputs]
    try:
        metadef.op.require_native(site)
        result = metadef.op.infer(site, *arguments(metadef, site, inputs, TensorDesc.of))
    except UnsupportedError:  # a mode that the native op leaves to the host
        host = registry.on_host(node)
        if host is None or metadef.tier is Tier.FALLBACK:
            raise
        metadef, result = host, host.op.infer(site, *inputs)
    descs = [result] if isinstance(result, TensorDesc) else list(result)
    outputs: list[TensorDesc | None] = []
    for index, name in enumerate(node.tensor_names):
        desc = descs[index] if index < len(descs) else None
        if name and desc is None:
            raise InferenceError(f"output {index} ({name}) is not produced with these attributes")
        if name and desc:
            desc = _with_own_symbols(desc, node, index)
            outputs.append(desc if raw else _lowered(desc, metadef, site, index))
        else:
            outputs.append(None)
    if metadef.tier is Tier.NATIVE and outputs and not node.bodies:
        return _with_values(tuple(outputs), metadef, site, arguments(metadef, site, inputs, TensorDesc.of))
    return tuple(outputs)


def _with_own_symbols(desc: TensorDesc, node: Node, index: int) -> TensorDesc:
    """Also drops the value, which an inferer that returns its input would pass on by mistake."""
    shape = desc.shape
    if shape is not None and not all(type(size) is int for size in shape):
        shape = tuple(
            Sym.named(f"?{node.id}.{index}.{axis}") if size == UNKNOWN else _plain(size)
            for axis, size in enumerate(shape)
        )
    if shape and (fault := _fault(shape)):
        raise InferenceError(
            f"output {index} would have {fault}", actual=replace(desc, shape=shape[:MOST_AXES])
        )
    if shape is not desc.shape and desc.lowered_from and desc.format.is_plain:
        desc = replace(desc, lowered_from=replace(desc.lowered_from, shape=shape))
    return desc if shape is desc.shape and desc.value is None else replace(desc, shape=shape, value=None)


def _fault(shape: Shape) -> str:
    known = [size for size in shape if type(size) is int]
    if min(known, default=0) < 0:
        return "a negative size"
    if len(shape) > MOST_AXES:
        return f"{len(shape):,} axes, above the limit of {MOST_AXES}"
    return f"over {MOST_ELEMENTS:.0e} elements, the limit" if prod(known) > MOST_ELEMENTS else ""


def _plain(size: int | Sym) -> int | Sym:
    return size if isinstance(size, Sym) else int(size)


def _lowered(desc: TensorDesc, metadef: MetaDef, site: Site, index: int) -> TensorDesc:
    """A node keeps the origin dtype that it had, however precision is lowered around it."""
    if desc.container or desc.shape is None:
        return desc
    before = site.node.outputs[index] if site.node.outputs else None
    origin_dtype = before.origin.dtype if before else desc.dtype
    if pinned := site.node.attrs.get("_format"):  # `assign_layout` has chosen
        format = Format(pinned) if index == 0 else Format.ND
    else:
        format = metadef.op.output_format(site, desc)
    if origin_dtype is desc.dtype and format is Format.ND:
        return desc
    return replace(desc, dtype=origin_dtype).lower(desc.dtype, format)


def _with_values(outputs: Outputs, metadef: MetaDef, site: Site, inputs: list[TensorDesc | None]) -> Outputs:
    if not all(desc is None or _could_hold_value(desc) for desc in outputs):
        return outputs
    try:
        values = _values(outputs, metadef, site, inputs)
    except Exception:  # an index out of range, say: the node may never run, so it is not our failure
        return outputs
    return tuple(
        replace(desc, value=value) if desc and value is not None and value.shape == desc.shape else desc
        for desc, value in zip(outputs, values + [None] * (len(outputs) - len(values)), strict=True)
    )


def _could_hold_value(desc: TensorDesc) -> bool:
    plain = desc.format.is_plain and desc.dtype is not DType.STRING
    return plain and desc.is_static and desc.elements <= SMALL


def _values(
    outputs: Outputs, metadef: MetaDef, site: Site, inputs: list[TensorDesc | None]
) -> list[Array | None]:
    op = metadef.op
    given = [desc for desc in inputs if desc]
    if given and all(desc.constant is not None for desc in given) and not op.traits_of(site) & IMPURE:
        inferred = metadef.site(replace(site.node, outputs=outputs), site.inputs)
        return evaluate(metadef, inferred, [desc and desc.constant for desc in site.inputs])
    value = op.propagate(site, *inputs)
    if value is None and Trait.MOVES_DATA in op.traits and given and all(d.value is not None for d in given):
        moved = op.evaluate(site, *(desc and desc.value for desc in inputs))  # symbols move like numbers
        results = moved if isinstance(moved, tuple) else (moved,)
        return [_settled(each, desc) if desc else None for each, desc in zip(results, outputs, strict=False)]
    return [None if value is None or outputs[0] is None else _settled(value, outputs[0])]


def _settled(value: Array, desc: TensorDesc) -> Array | None:
    """An array of objects becomes one of numbers as soon as its last symbol is gone."""
    array = np.asarray(value)
    if array.dtype != object:
        return array.astype(desc.dtype.numpy, copy=False)
    sizes = tuple(array.ravel().tolist())
    if is_static(sizes):
        return array.astype(desc.dtype.numpy)
    return array if desc.dtype.is_integer and UNKNOWN not in sizes else None
