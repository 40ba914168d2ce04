"""What a model says of itself beside what it computes: doc strings, properties and denotations.

It is one table on the outermost graph, and no part of any node. So passes need not carry it along, and
whatever shows or copies nodes, such as a report or a reduced case, cannot give it away.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto


class ModelPart(Enum):
    """What is annotated. The comments give the names that follow it in a key."""

    MODEL = auto()
    GRAPH = auto()  # none; for a nested graph, those of its node and attribute
    FUNCTION = auto()  # the node that calls it
    NODE = auto()  # the node
    ATTRIBUTE = auto()  # the node and the attribute
    VALUE = auto()  # the tensor
    WEIGHT = auto()  # the tensor
    QUANTIZATION = auto()  # the tensor; the properties name the tensors of its scale and zero point


@dataclass(frozen=True, slots=True)
class Annotation:
    fields: Mapping[str, str | int] = field(default_factory=dict)  # by ONNX's names, such as doc_string
    properties: Mapping[str, str] = field(default_factory=dict)
    denotations: Mapping[int, str] = field(default_factory=dict)  # by place in a type, outermost first

    def __bool__(self) -> bool:
        return bool(self.fields or self.properties or self.denotations)

    def __or__(self, other: Annotation) -> Annotation:
        """As for dictionaries, the right one wins."""
        return Annotation(
            {**self.fields, **other.fields},
            {**self.properties, **other.properties},
            {**self.denotations, **other.denotations},
        )


Key = tuple[ModelPart, *tuple[str, ...]]
Metadata = Mapping[Key, Annotation]


def merge_metadata(old: Metadata, new: Metadata) -> Metadata:
    return {**old, **{key: old.get(key, each) | each for key, each in new.items()}}
