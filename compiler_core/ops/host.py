"""Fallback ops: standard and ONNX Runtime ops that have no native version.

Such a node keeps its opset. It is wrapped in a model of its own, which ONNX Runtime or onnx infers and runs.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ..ir import UNKNOWN, DType, Node, TensorDesc
from ..metadef import Family, InferenceError, MetaDef, Op, Site, Tier, Trait, Value
from ..metadef.onnx_defs import find_definition, read_primitive, read_schema
from ..metadef.op import Runtime
from ..support.errors import UnsupportedError
from . import host_engines as engines
from ._joins import with_sizes
from .host_inference import infer_on_host
from .host_model import HostDefinition, one_node_model

SEEDED_BUT_NOT_RANDOM = ("com.microsoft.MurmurHash3",)

_have_drawn: WeakKeyDictionary[Runtime, set[int]] = WeakKeyDictionary()  # node ids, by run


@cache
def find_on_host(op: str, opset: int) -> MetaDef | None:
    standard = find_definition(op, opset)
    definition = standard or engines.find_runtime_definition(op, opset)
    if definition is None:
        return None
    schema = replace(read_schema(definition), is_open=standard is None)
    is_random = ("seed" in schema.attributes and op not in SEEDED_BUT_NOT_RANDOM) or op.endswith(".Sampling")
    host_op = _RandomOnHost if is_random else _StftOnHost if op == "STFT" else _OnHost
    primitive = read_primitive(op, definition)
    found = HostDefinition(primitive, schema, _opset_to_run(op, opset, definition), standard is not None)
    return MetaDef(primitive, schema, host_op(found), Tier.FALLBACK)


def runtime_loads(node: Node, inputs: Sequence[TensorDesc | None], opset: int) -> bool:
    """Whether ONNX Runtime accepts a standard node in a model of this opset."""
    metadef = find_on_host(node.op, opset)
    if metadef is None:
        return False
    definition = HostDefinition(metadef.primitive, metadef.schema, opset, is_standard=True)
    descs = [desc and with_sizes(desc, desc.shape and (UNKNOWN,) * desc.rank) for desc in inputs]
    return engines.can_open(one_node_model(definition, node, descs, {}).SerializeToString())


def second_opinion(metadef: MetaDef, site: Site, values: list[Value]) -> list[Value] | None:
    """What onnx's reference gives for a standard op that ONNX Runtime computes for us, if it can say."""
    definition = metadef.op.definition if type(metadef.op) is _OnHost else None
    if definition is None or engines.in_order_of_trust(definition, site)[1:] != [engines.run_on_reference]:
        return None
    try:
        return engines.run_on_reference(definition, site, values)
    except engines.EngineError:
        return None


def _opset_to_run(op: str, opset: int, definition: Any) -> int:
    """The oldest opset with this meaning: ONNX Runtime does not load the newest."""
    version: int = definition.since_version
    if definition.deprecated and version > 1:  # that version only says so; the one before it runs
        version -= bool(find_definition(op, version - 1) or engines.find_runtime_definition(op, version - 1))
    return version if "." in op else max(version, min(opset, 7))


class _OnHost(Op):
    """An op that ONNX Runtime or onnx computes on the host."""

    family = Family.OTHER
    traits = Trait.RAW | Trait.SEALED

    def __init__(self, definition: HostDefinition) -> None:
        self.definition = definition

    def infer(self, site: Site, *inputs: TensorDesc | None) -> Sequence[TensorDesc | None]:
        captures = [each for each in inputs[len(inputs) - site.node.captures :] if each]
        for name, body in site.node.bodies.items():
            own = [node.attrs.get("desc") for node in body.input_nodes[: len(body.inputs) - len(captures)]]
            if None in own:
                raise InferenceError(f"the inputs of {name} must declare their types", where=name)
            site.infer_body(name, [*filter(None, own), *captures])
        return infer_on_host(self.definition, site.node, inputs)

    def evaluate(self, site: Site, *inputs: Value) -> tuple[Value, ...]:
        """It may stand in for a native op, whose tensors can be packed."""
        values = [x if desc is None else desc.unpack(x) for x, desc in zip(inputs, site.inputs, strict=True)]
        results = iter(self._run(site, values))
        return tuple(desc and _stored(next(results), desc) for desc in site.node.outputs or ())

    def _run(self, site: Site, values: list[Value]) -> list[Value]:
        refusals = []
        for engine in engines.in_order_of_trust(self.definition, site):
            try:
                return engine(self.definition, site, values)
            except engines.EngineError as refusal:
                refusals.append(str(refusal))
        given = ", ".join(str(desc.logical) for desc in site.inputs if desc) or "no inputs"
        raise UnsupportedError(f"{site.node.name} ({site.node.op}) on {given}. {' '.join(refusals)}")


class _RandomOnHost(_OnHost):
    """A random op that ONNX Runtime or onnx computes on the host."""

    traits = _OnHost.traits | Trait.RANDOM

    def _run(self, site: Site, values: list[Value]) -> list[Value]:
        """Each use is seeded from the node's own stream, so that every step draws the same numbers."""
        seed = self.definition.schema.attributes.get("seed")
        if seed is None:
            return super()._run(site, values)
        drawn = seed.type(site.runtime.random(site.node).integers(1, 2**24))
        seen = _have_drawn.setdefault(site.runtime, set())
        if site.node.id in seen or "seed" not in site.node.attrs:  # the model's own seed serves the first use
            site = Site(site.node.with_attrs(seed=drawn), site.defaults, site.inputs)
        seen.add(site.node.id)
        return super()._run(site, values)


class _StftOnHost(_OnHost):
    """The short-time Fourier transform. PyTorch exports a real signal without its last axis of one."""

    def infer(self, site: Site, *inputs: TensorDesc | None) -> Sequence[TensorDesc | None]:
        signal, *others = inputs
        if signal and signal.shape and signal.rank == 2:
            signal = signal.with_shape((*signal.shape, 1))
        return super().infer(site, signal, *others)

    def _run(self, site: Site, values: list[Value]) -> list[Value]:
        return super()._run(site, [np.atleast_3d(values[0]), *values[1:]])


def _stored(value: Value, desc: TensorDesc) -> Value:
    if desc.container:
        return value
    array = np.asarray(value)
    if desc.dtype is DType.STRING:
        return array.astype(object)
    return desc.pack(array.astype(desc.dtype.numpy, copy=False))
