"""Reads the doc string, properties and denotations of any part of an ONNX model, and writes them back."""

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import Any

from onnx import GraphProto, ModelProto, StringStringEntryProto, TypeProto, ValueInfoProto

from ..ir.metadata import Annotation, Key, Metadata, ModelPart

_MODEL_FIELDS = ("doc_string", "producer_name", "producer_version", "domain", "model_version")
_NOTHING = Annotation()


def read_annotation(proto: Any) -> Annotation:
    names = _MODEL_FIELDS if isinstance(proto, ModelProto) else ("doc_string",)
    fields = {name: _text(value) for name in names if (value := getattr(proto, name))}
    places = _denotable(proto.type) if isinstance(proto, ValueInfoProto) else ()
    denotations = {index: _text(each.denotation) for index, each in enumerate(places) if each.denotation}
    properties = getattr(proto, "metadata_props", ())  # an attribute has none
    if fields or properties or denotations:
        return Annotation(fields, read_properties(properties), denotations)
    return _NOTHING


def read_properties(entries: Iterable[StringStringEntryProto]) -> dict[str, str]:
    return {_text(each.key): _text(each.value) for each in entries}


def _text(value: Any) -> Any:
    """Protobuf gives a string that is not UTF-8 as bytes, and refuses to take those back."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _denotable(proto: TypeProto) -> Iterator[Any]:
    """A type, the types within it, and then each of its axes."""
    yield proto
    if proto.HasField("tensor_type"):
        yield from proto.tensor_type.shape.dim
    elif proto.HasField("map_type"):
        yield from _denotable(proto.map_type.value_type)
    elif (kind := proto.WhichOneof("value")) in ("sequence_type", "optional_type"):
        yield from _denotable(getattr(proto, kind).elem_type)


def annotate(proto: Any, metadata: Metadata, *keys: Key) -> None:
    """Writes what the keys have, of which the last counts most. A value must have its type already."""
    if not (found := [metadata[key] for key in keys if key in metadata]):
        return
    annotation = reduce(or_, found)
    for name, value in annotation.fields.items():
        setattr(proto, name, value)
    for name, value in annotation.properties.items():
        proto.metadata_props.add(key=name, value=value)
    for index, place in enumerate(_denotable(proto.type) if annotation.denotations else ()):
        if index in annotation.denotations:
            place.denotation = annotation.denotations[index]


def annotate_quantization(graph: GraphProto, metadata: Metadata) -> None:
    """An entry holds only while its tensor and those of its parameters are all there."""
    names = [each.name for each in (*graph.input, *graph.initializer)]
    present = dict.fromkeys([*names, *(name for node in graph.node for name in node.output)])
    for name in present:
        found = metadata.get((ModelPart.QUANTIZATION, name))
        if found and all(each in present for each in found.properties.values()):
            entries = graph.quantization_annotation.add(tensor_name=name).quant_parameter_tensor_names
            for key, value in found.properties.items():
                entries.add(key=key, value=value)
