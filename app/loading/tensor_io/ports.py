"""A model's inputs or its outputs, and which of them each given value is for.

A value finds its port by its name, or else by the number in a file name such as input_0.pb, or else by its
position. What is left over is ignored, unless it may have been meant for a port that has no value.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from compiler_core.ir import CONSTANT, Array, Graph, TensorDesc, Weight
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Value
from compiler_core.support.errors import AmbiguousValuesError, PasslensError
from compiler_core.support.text_files import closest, did_you_mean

from .casts import widened
from .files import StoredTensor

INPUT, OUTPUT = "input", "output"


@dataclass(frozen=True)
class Ports:
    side: str  # INPUT or OUTPUT
    descs: Mapping[str, TensorDesc | None]  # of those that take a value
    needed: Sequence[str]  # those of them that have no default and are not optional
    listed: Sequence[str]  # all that the source lists, in order, even if `outputs` has cut them away
    counted: Sequence[str]  # those of them that are not initializers, which ONNX's test data does not count
    opposite: Collection[str]  # the names on the other side
    weights: Mapping[str, Weight]

    @staticmethod
    def of(side: str, descs: Mapping[str, TensorDesc | None], needed: list[str], source: Graph) -> "Ports":
        nodes = {INPUT: source.input_nodes, OUTPUT: source.output_nodes}
        constants = (node for node in source if node.op == CONSTANT)
        return Ports(
            side,
            descs,
            needed,
            listed=[node.attrs["name"] for node in nodes[side]],
            counted=[node.attrs["name"] for node in nodes[side] if "default" not in node.attrs],
            opposite={node.attrs["name"] for node in nodes[_other(side)]},
            weights={name: node.weight for node in constants for name in node.tensor_names},
        )

    def values(self, given: Sequence[StoredTensor]) -> dict[str, Value]:
        """By port, in the dtypes in which they are stored. A sequence may still be NAME/0, NAME/1, …"""
        given = [each for each in given if not self.is_opposite(each)] or given
        found: dict[str, StoredTensor] = {}
        left = []
        for each, name in zip(given, self.claims(given), strict=True):
            if name is None:
                left.append(each)
            elif found.setdefault(name, each) is not each:
                raise PasslensError(f"the {self.side} {name} is given twice: {found[name]} and {each}")
        if len(given) == len(left) == 1 and self._is_for_the_only_port(left[0]):
            found = {(self.needed or list(self.descs))[0]: left[0]}
        found |= self._by_position([each for each in left if each.is_positional], found)
        for each in (each for each in left if each not in found.values()):
            self._require_spare(each, found)
        wanted = {name: each for name, each in found.items() if self._owner(name) in self.descs}
        return {name: each.read(self._desc(name)) for name, each in wanted.items()}

    def claims(self, given: Sequence[StoredTensor]) -> list[str | None]:
        """For each, the port that its name or its number says that it is for."""
        numbers = [each.number(self.side) for each in given]
        counts_all = set(range(len(self.listed))) <= set(numbers)
        order: dict[int | None, str] = dict(enumerate(self.listed if counts_all else self.counted))
        return [self.named(each) or order.get(number) for each, number in zip(given, numbers, strict=True)]

    def named(self, stored: StoredTensor) -> str | None:
        """The port that has its name, or its file's."""
        if stored.is_proto and stored.number(_other(self.side)) is not None:
            return None
        if self._owner(stored.name):
            return stored.name
        is_numbered = stored.number(self.side) is not None
        # input_1.pb is the second input even of a model whose first is called input_1.
        if not stored.file or stored.is_assigned or (stored.is_proto and is_numbered):
            return None
        stem = stored.file.stem
        if (port := self._called(stem)) or is_numbered or stem in self.opposite:
            return port
        return self._called(re.sub("[_-][0-9]+$", "", stem))  # one of a series, such as image_007.npy

    def is_opposite(self, stored: StoredTensor) -> bool:
        """Whether it belongs to the other side. Inputs and outputs often lie in one file or folder."""
        if stored.is_assigned or self.named(stored) or stored.number(self.side) is not None:
            return False
        looks_so = stored.file and re.fullmatch(f"{_other(self.side)}s?[_-]?[0-9]*", stored.file.stem.lower())
        return bool(looks_so) or stored.label in self.opposite

    def _called(self, stem: str) -> str | None:
        names = {*self.descs, *self.listed}
        alike = [name for name in names if as_file_name(name) == as_file_name(stem)]
        return stem if stem in names else alike[0] if len(alike) == 1 else None

    def _owner(self, name: str) -> str | None:
        """The port of this name, or the sequence that it is an element of."""
        if name in self.descs or name in self.listed:
            return name
        whole, _, index = name.rpartition("/")
        desc = self.descs.get(whole)
        return whole if index.isdecimal() and desc and "sequence" in desc.container else None

    def _desc(self, name: str) -> TensorDesc | None:
        if name in self.descs:
            return self.descs[name]
        whole = self.descs[name.rpartition("/")[0]]
        return whole and TensorDesc(whole.dtype, whole.shape)

    def _without(self, names: Collection[str], found: Collection[str]) -> list[str]:
        taken = {self._owner(name) for name in found}
        return [name for name in names if name not in taken]

    def _is_for_the_only_port(self, stored: StoredTensor) -> bool:
        """A file may have any name then, unless it is ONNX's test data for another port."""
        is_test_data = stored.is_proto and any(stored.number(side) is not None for side in (INPUT, OUTPUT))
        is_free = stored.file is not None and not stored.is_assigned and not is_test_data
        return is_free and len(self.needed or self.descs) == 1

    def _by_position(self, arrays: list[StoredTensor], found: Collection[str]) -> dict[str, StoredTensor]:
        missing = self._without(self.needed, found)
        if not arrays or (found and not missing):
            return {}
        choices = [missing, self._without(self.counted, found), self._without(self.listed, found)]
        names = next((each for each in choices if len(each) == len(arrays)), None)
        if names is None:
            some = "1 array has" if len(arrays) == 1 else f"{len(arrays)} arrays have"
            raise _nameless(f"{some} no name, and the model has {self._these(missing or self.descs)}")
        ordered = dict(zip(names, sorted(arrays, key=lambda x: (len(x.name), x.name)), strict=True))
        # A list's order is deliberate. That of numpy.savez is trusted only where it can be checked.
        for (a, first), (b, second) in combinations(ordered.items(), 2):
            if first.name and self._fits(first, b) and self._fits(second, a):
                raise _nameless(f"{first} and {second} have no names, and each fits both {a} and {b}")
        return ordered

    def _require_spare(self, stored: StoredTensor, found: Collection[str]) -> None:
        """Ignoring a value that was meant for a port would run, or pass, on other values than the user's."""
        name, empty = stored.label, self._without(self.descs, found)
        if self.side == INPUT and name in self.weights:
            weight = self.weights[name]
            if np.array_equal(stored.read(weight.desc), weight.load(keep=False)):
                return
            raise PasslensError(f"{name} is a weight of the model and no input, so it cannot be changed")
        is_picked = stored.is_assigned or (stored.file and not stored.is_in_folder)
        is_missed = not found or (self.side == INPUT and self._without(self.needed, found))
        is_misspelt = closest(name, empty) or name.lower() in map(str.lower, self.descs)
        if is_picked or is_missed or is_misspelt or stored.number(self.side) is not None:
            raise self._unknown(stored)
        for port in (each for each in empty if self._may_be_for(stored, each)):
            raise PasslensError(
                f"the model has no {self.side} {name!r}, but it may be meant for {port}, which has no value; "
                "give it that name, or leave it out"
            )

    def _may_be_for(self, stored: StoredTensor, port: str) -> bool:
        """An output's shape proves nothing, as it may be the very fault. But a label is no float output."""
        if self.side == INPUT:
            return self._fits(stored, port)
        desc = self.descs[port]
        if (array := _array(stored, desc)) is None:
            return stored.file is not None  # such as raw bytes of another length
        return array.dtype.kind in "fcV" or desc is None or not desc.dtype.is_float

    def _fits(self, stored: StoredTensor, port: str) -> bool:
        desc = self.descs.get(port)
        if desc is None or desc.container or (array := _array(stored, desc)) is None:
            return False
        is_same_kind = (array.dtype.kind == "f") == desc.dtype.is_float
        return is_same_kind and not shapes_conflict(desc.shape, array.shape)

    def _unknown(self, stored: StoredTensor) -> PasslensError:
        if stored.file and not stored.is_assigned:
            return AmbiguousValuesError(
                f"cannot tell which {self.side} {stored} is for, as the model has {self._these(self.descs)}",
                "give each file as NAME=FILE",
            )
        names = ", ".join(self.descs) or "none"
        hint = did_you_mean(stored.label, self.descs) or f"; its {self.side}s are {names}"
        return PasslensError(f"the model has no {self.side} {stored.label!r}{hint}")

    def _these(self, names: Collection[str]) -> str:
        return f"the {self.side}{'s' * (len(names) > 1)} {', '.join(names)}" if names else f"no {self.side}"


def _other(side: str) -> str:
    return OUTPUT if side == INPUT else INPUT


def _array(stored: StoredTensor, desc: TensorDesc | None) -> Array | None:
    """None if it cannot be read as one."""
    try:
        return widened(np.asarray(stored.read(desc)))
    except (PasslensError, ValueError, TypeError, RuntimeError):
        return None


def _nameless(cause: str) -> PasslensError:
    return PasslensError(f"{cause}; give them by name, as in numpy.savez(path, name=array) or a dict")


def as_file_name(name: str) -> str:
    """A file's name cannot hold the `/` and `:` of "gpu_0/data:0", and may have lost its letter case."""
    return re.sub(r"\W", "_", name).strip("_").lower()
