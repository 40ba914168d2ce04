"""Turns an ONNX model into a Graph.

ONNX connects nodes by names, and lets a nested graph read whatever is around it. Here nodes name their
inputs by id, and a nested graph is closed: the outer tensors that it reads become its last inputs.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TypeProto,
    ValueInfoProto,
    helper,
)
from onnx import SparseTensorProto as Sparse
from onnx import TensorProto as Dense

from ..ir import CONSTANT, INPUT, OUTPUT, Dim, Format, Graph, Node, Ref, Sym, TensorDesc, Weight
from ..ir.metadata import Annotation, Key, ModelPart
from ..ir.names import Names, scope_of
from ..metadef.onnx_defs import find_definition
from ..metadef.onnx_types import read_type
from ..support.copying import replace
from ..support.errors import MalformedModelError, PasslensError, RedefinedTensorError, UnsupportedError
from ..support.garbage_collection import collecting_rarely
from ..support.limits import MOST_NESTING, MOST_NODES
from ..support.text_files import did_you_mean
from .annotations import read_annotation, read_properties
from .functions import count_nodes, instantiate
from .opsets import domain_of, op_and_opset, read_opsets
from .tensors import WeightReader
from .wiring import captured_names, given_names, label, require_text, sort_nodes, walk

CONVOLUTIONS = ("Conv", "ConvTranspose")
NO_NAME = ("", "none", "null", "*", "unk", "unknown")  # what exporters write for a size that has none
CONSTANT_LISTS = {"value_float": np.float32, "value_int": np.int64, "value_string": object}


@collecting_rarely()
def import_model(model: ModelProto, folder: Path | None = None, weights: WeightReader | None = None) -> Graph:
    """The model's graph, not yet inferred. `folder` holds its external weights."""
    if not model.graph.output:
        raise PasslensError(
            "the model's graph has no outputs" if model.graph.node else "the model has no graph"
        )
    graph = model.graph
    functions = {(domain_of(each), each.name, each.overload): each for each in model.functions}
    if (count := count_nodes(graph, functions)) > MOST_NODES:
        inlined = " once its functions are inlined" if functions else ""
        raise PasslensError(f"the model has {count:,} nodes{inlined}, above the limit of {MOST_NODES:,}")
    shared = _Model(
        ir_version=model.ir_version,
        functions=functions,
        weights=weights or WeightReader(folder),
        node_names=Names(node.name for node in walk(graph.node)),
        tensor_names=Names([*given_names(graph), *(name for node in graph.node for name in node.output)]),
    )
    shared.note(model, (ModelPart.MODEL,))
    shared.note(graph, (ModelPart.GRAPH,))
    imported = _GraphImporter(shared, graph, _Place(read_opsets(model.opset_import))).run()
    return replace(imported, metadata=shared.metadata)


@dataclass(frozen=True)
class _Model:
    """What all the graphs of one model share."""

    ir_version: int
    functions: Mapping[tuple[str, str, str], FunctionProto]
    weights: WeightReader
    node_names: Names
    tensor_names: Names
    ids: itertools.count[int] = field(default_factory=itertools.count)
    metadata: dict[Key, Annotation] = field(default_factory=dict)

    def note(self, proto: Any, key: Key) -> None:
        if annotation := read_annotation(proto):
            self.metadata[key] = self.metadata.get(key, annotation) | annotation


@dataclass(frozen=True)
class _Place:
    """Where a graph stands in its model."""

    opsets: Mapping[str, int]
    depth: int = 0
    scope: tuple[str, ...] = ()
    prefix: str = ""  # a function's names repeat in each call, so they start with the call's
    captures: Sequence[str] = ()
    constants: Mapping[str, Weight] = field(default_factory=dict)  # the outer ones that it may read


class _GraphImporter:
    def __init__(self, model: _Model, proto: GraphProto, place: _Place) -> None:
        if place.depth > MOST_NESTING:
            raise UnsupportedError(f"graphs nested over {MOST_NESTING} deep; does {proto.name} call itself?")
        require_text(proto)
        self.model, self.proto, self.place = model, proto, place
        self.is_top = place.depth == 0
        self.nodes: dict[int, Node] = {}
        self.tensors: dict[str, Ref] = {}
        self.declared = {each.name: each for each in proto.value_info}
        self.convolved = {name for x in proto.node if x.op_type in CONVOLUTIONS for name in x.input[:2]}

    def run(self, value_info: Iterable[ValueInfoProto] = ()) -> Graph:
        """`value_info` is a function's. Its types need not fit each call, so only its annotations count."""
        inputs = self._add_given()
        for node in sort_nodes(self.proto.node, set(given_names(self.proto))):
            self._add_operator(node)
        outputs = tuple(self._add_output(each) for each in self.proto.output)
        self._note_tensors([*value_info, *self.proto.value_info, *self.proto.input, *self.proto.output])
        return Graph(self.proto.name, self.nodes, inputs, outputs)

    def _note_tensors(self, infos: Sequence[ValueInfoProto]) -> None:
        names = {name: self.nodes[ref.node].tensor_names[ref.output] for name, ref in self.tensors.items()}
        weights = [*self.proto.initializer, *(each.values for each in self.proto.sparse_initializer)]
        described: list[tuple[ModelPart, str, Any]] = [(ModelPart.VALUE, x.name, x) for x in infos]
        described += [(ModelPart.WEIGHT, x.name, x) for x in weights]
        for node in (each for each in self.proto.node if _is_constant(each)):  # it is a weight from here on
            described += [(ModelPart.WEIGHT, node.output[0], each) for each in (node.attribute[0].t, node)]
        for part, name, proto in described:
            if name in names:
                self.model.note(proto, (part, names[name]))
        for each in self.proto.quantization_annotation:
            parameters = Annotation(properties=read_properties(each.quant_parameter_tensor_names))
            self.model.metadata[ModelPart.QUANTIZATION, names.get(each.tensor_name, "")] = parameters

    # Inputs, weights and outputs

    def _add_given(self) -> tuple[int, ...]:
        """Adds the inputs and the weights, and gives the inputs' ids."""
        stored: list[tuple[str, Dense | Sparse]] = [(each.name, each) for each in self.proto.initializer]
        stored += [(each.values.name, each) for each in self.proto.sparse_initializer]
        _require_distinct([name for name, _ in stored], "weights")
        _require_distinct([each.name for each in self.proto.input], "inputs")
        weights = {name: self._weight(each, name) for name, each in stored}
        overridable = self.model.ir_version >= 4  # before, every weight had to be listed as an input
        own = [
            self._add_input(each, weights.pop(each.name, None))
            for each in self.proto.input
            if overridable or each.name not in weights
        ]
        shadowed = {*self.tensors, *weights, *(name for node in self.proto.node for name in node.output)}
        captured = [self._add_source(INPUT, name, {}, name not in shadowed) for name in self.place.captures]
        for name, weight in weights.items():
            self._add_source(CONSTANT, name, {"value": weight})
        return (*own, *captured)

    def _add_input(self, info: ValueInfoProto, default: Weight | None) -> int:
        desc = _desc(info) or (default and replace(default.desc, value=None))
        if desc and info.name in self.convolved and len(desc.shape or ()) == 4:
            desc = replace(desc, format=Format.NCHW)
        attrs = {"desc": desc, "default": default}
        return self._add_source(INPUT, info.name, {key: value for key, value in attrs.items() if value})

    def _add_source(self, op: str, name: str, attrs: dict[str, Any], visible: bool = True) -> int:
        id = next(self.model.ids)
        node_name = self.model.node_names.take(self.place.prefix + name)
        attrs = {"name": name, **attrs} if op == INPUT else attrs
        self.nodes[id] = Node(
            id, node_name, op, (), attrs, (self._tensor_name(name),), scope=self.place.scope
        )
        if visible:
            self.tensors[name] = Ref(id)
        return id

    def _add_output(self, info: ValueInfoProto) -> int:
        ref = self._read(info.name, None)
        id = next(self.model.ids)
        name = self.model.node_names.take(self.place.prefix + info.name)
        declared = (_desc(info),) if self.is_top else ()
        self.nodes[id] = Node(
            id, name, OUTPUT, (ref,), {"name": info.name}, declared=declared, scope=self.place.scope
        )
        return id

    def _weight(self, tensor: Dense | Sparse, name: str) -> Weight:
        return self.model.weights.read(tensor, name, Format.NCHW if name in self.convolved else Format.ND)

    def _tensor_name(self, name: str) -> str:
        return name and self.model.tensor_names.take(self.place.prefix + name, owned=self.is_top)

    def _read(self, name: str, reader: NodeProto | None) -> Ref:
        if name not in self.tensors and name in self.place.constants:
            self._add_source(CONSTANT, name, {"value": self.place.constants[name]})
        if name not in self.tensors:
            what = f"{label(reader)} reads {name}" if reader else f"the graph has the output {name}"
            raise MalformedModelError(
                f"{what}, which nothing defines{did_you_mean(name, self.tensors)}", name
            )
        return self.tensors[name]

    # Operators

    def _add_operator(self, proto: NodeProto) -> None:
        function = self._function(proto)
        if _is_constant(proto):
            self._add_source(CONSTANT, *self._constant(proto))
            return
        names, prefix = self.model.node_names, self.place.prefix
        name = (
            names.take(prefix + proto.name, not prefix)
            if proto.name
            else names.numbered(prefix + proto.op_type)
        )
        scope = self.place.scope + scope_of(proto) if prefix else scope_of(proto) or self.place.scope
        node = Node(next(self.model.ids), name, proto.op_type, origins=(name,), scope=scope)
        node = self._as_call(node, proto, function) if function else self._as_op(node, proto)
        outputs = [each for each in proto.output if each or not function]
        declared = tuple(_desc(self.declared[each]) if each in self.declared else None for each in outputs)
        self.nodes[node.id] = replace(
            node,
            tensor_names=tuple(map(self._tensor_name, outputs)),
            declared=declared if any(declared) else (),
        )
        self.tensors |= {each: Ref(node.id, index) for index, each in enumerate(outputs) if each}
        self._note_operator(proto, name)

    def _note_operator(self, proto: NodeProto, name: str) -> None:
        self.model.note(proto, (ModelPart.NODE, name))
        for attribute in proto.attribute:
            if attribute.doc_string:
                self.model.note(attribute, (ModelPart.ATTRIBUTE, name, attribute.name))
            if attribute.type == AttributeProto.GRAPH:
                self.model.note(attribute.g, (ModelPart.GRAPH, name, attribute.name))

    def _function(self, proto: NodeProto) -> FunctionProto | None:
        domain = domain_of(proto)
        function = self.model.functions.get((domain, proto.op_type, proto.overload))
        is_standard = function and not domain and find_definition(proto.op_type, self.place.opsets.get("", 1))
        return None if is_standard else function

    def _constant(self, proto: NodeProto) -> tuple[str, dict[str, Any]]:
        if len(proto.output) != 1 or len(proto.attribute) != 1:
            raise MalformedModelError(
                f"{label(proto)} must have one output and one attribute, its value", proto.name, *proto.output
            )
        name, attribute = proto.output[0], proto.attribute[0]
        value = self._attribute(attribute, proto, name)
        try:
            if not isinstance(value, Weight):
                value = Weight.of(np.array(value, CONSTANT_LISTS[attribute.name.removesuffix("s")]))
            return name, {"value": value}
        except (KeyError, TypeError, ValueError):
            raise MalformedModelError(
                f"{label(proto)} has no value in its attribute {attribute.name}", proto.name, name
            ) from None

    def _as_call(self, node: Node, proto: NodeProto, function: FunctionProto) -> Node:
        opsets = {**self.place.opsets, **read_opsets(function.opset_import)}
        scope = (*node.scope, node.name.rpartition("/")[2])
        place = _Place(opsets, self.place.depth + 1, scope, f"{node.name}/")
        graph = instantiate(function, proto)
        captures, place = self._capture(proto, place)  # a graph may be passed as an attribute
        inputs = (*(self._read(name, proto) for name in proto.input if name), *captures)
        body = _GraphImporter(self.model, graph, place).run(function.value_info)
        self.model.metadata[ModelPart.FUNCTION, node.name] = read_annotation(function)
        attrs = {"function": function.name, "body": body}
        return replace(node, op="Call", inputs=inputs, attrs=attrs, captures=len(captures))

    def _as_op(self, node: Node, proto: NodeProto) -> Node:
        op, opset = op_and_opset(proto, self.place.opsets)
        inputs = [self._read(name, proto) if name else None for name in proto.input]
        attrs: dict[str, Any] = {
            x.name: self._attribute(x, proto, f"{node.name}.{x.name}") for x in proto.attribute
        }
        graphs = {name: value for name, value in attrs.items() if isinstance(value, GraphProto)}
        captures: list[Ref] = []
        if graphs:
            captures, place = self._capture(
                proto, replace(self.place, depth=self.place.depth + 1, scope=node.scope)
            )
            attrs |= {name: _GraphImporter(self.model, graph, place).run() for name, graph in graphs.items()}
        while inputs and inputs[-1] is None and not graphs:
            inputs.pop()
        return replace(
            node, op=op, opset=opset, inputs=(*inputs, *captures), attrs=attrs, captures=len(captures)
        )

    def _capture(self, proto: NodeProto, place: _Place) -> tuple[list[Ref], _Place]:
        """The outer tensors to hand in to a node's graphs. Constants are copied in instead."""
        refs, constants = {}, {}
        for name in captured_names(proto):
            if name not in self.tensors and name in self.place.constants:
                constants[name] = self.place.constants[name]
            elif (producer := self.nodes[self._read(name, proto).node]).op == CONSTANT:
                constants[name] = producer.weight
            else:
                refs[name] = self.tensors[name]
        return list(refs.values()), replace(place, captures=list(refs), constants=constants)

    def _attribute(self, attribute: AttributeProto, node: NodeProto, name: str) -> Any:
        if attribute.ref_attr_name or attribute.type in (AttributeProto.UNDEFINED, AttributeProto.GRAPHS):
            raise MalformedModelError(
                f"the attribute {attribute.name} of {label(node)} has no value that can be read",
                node.name,
                *node.output,
            )
        value = helper.get_attribute_value(attribute)
        if isinstance(value, list):
            return tuple(self._element(each, name) for each in value)
        return self._element(value, name)

    def _element(self, value: Any, name: str) -> Any:
        if isinstance(value, bytes):
            return value.decode(errors="surrogateescape")
        if isinstance(value, Dense | Sparse):
            return self._weight(value, name)
        return _desc(ValueInfoProto(name=name, type=value)) if isinstance(value, TypeProto) else value


def _is_constant(proto: NodeProto) -> bool:
    return proto.op_type == CONSTANT and not domain_of(proto)


def _desc(info: ValueInfoProto) -> TensorDesc | None:
    def symbol(name: str, axis: int) -> Dim:
        name = str(name).strip()
        is_junk = name.lower() in NO_NAME or "?" in name or name.lstrip("-").isdigit()
        return Sym.named(f"?{info.name}.{axis}" if is_junk else name)

    try:
        return read_type(info.type, symbol)
    except ValueError as error:
        raise MalformedModelError(f"the type of {info.name} cannot be read: {error}", info.name) from None


def _require_distinct(names: Sequence[str], what: str) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise RedefinedTensorError(f"the tensor {name} is defined twice: two {what} have that name", name)
        seen.add(name)
