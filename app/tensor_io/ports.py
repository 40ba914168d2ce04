"""A model's inputs or its outputs, and which of them each given value is for.

A value finds its port by its name, or else by the number in a file name such as input_0.pb, or else by its
order. What is left over is ignored, unless it may have been meant for a port that has no value.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from compiler_core.errors import PasslensError
from compiler_core.ir import TensorDesc, Weight
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Value
from compiler_core.text_files import closest, did_you_mean

from .casts import widened
from .files import Stored

INPUT, OUTPUT = "input", "output"


@dataclass(frozen=True)
class Ports:
    side: str  # INPUT or OUTPUT
    descs: Mapping[str, TensorDesc | None]  # of those that take a value
    needed: Sequence[str]  # those of them that have no default and are not optional
    listed: Sequence[str]  # all that the source lists, in order, even if `outputs` has cut them away
    defaulted: Collection[str]  # initializers, which ONNX's test data does not count
    opposite: Collection[str]  # the names on the other side
    inner: Collection[str]  # the names of all other tensors
    weights: Mapping[str, Weight]

    def values(self, given: Sequence[Stored]) -> dict[str, Value]:
        """By port, in the dtypes in which they are stored. A sequence may still be NAME/0, NAME/1, …"""
        if len(given) > 1 or any(each.is_proto for each in given):
            given = [each for each in given if not self.is_opposite(each)] or self._refuse(given[0])
        found: dict[str, Stored] = {}
        left = []
        for each, name in zip(given, self.claims(given), strict=True):
            if name is None:
                left.append(each)
            elif found.setdefault(name, each) is not each:
                raise PasslensError(f"the {self.side} {name} is given twice: {found[name]} and {each}")
        found |= self._in_order([each for each in left if each.is_positional], found)
        found |= self._lone_file([each for each in left if each.file], found)
        for each in (each for each in left if each not in found.values()):
            self._require_spare(each, found)
        wanted = {name: each for name, each in found.items() if self._owner(name) in self.descs}
        return {name: each.read(self._desc(name)) for name, each in wanted.items()}

    def claims(self, given: Sequence[Stored]) -> list[str | None]:
        """For each, the port that its name or its number says that it is for."""
        numbers = [self._number(each) for each in given]
        order = [name for name in self.listed if name not in self.defaulted]
        if {*range(len(self.listed))} <= {*numbers} or order == list(self.listed[: len(order)]):
            order = list(self.listed)
        numbered = dict(enumerate(order))
        return [self.named(x) or numbered.get(number) for x, number in zip(given, numbers, strict=True)]

    def named(self, stored: Stored) -> str | None:
        if self._owner(stored.name):
            return stored.name
        # input_1.pb is the second input even of a model whose first is called input_1.
        if not stored.file or stored.is_assigned or (stored.is_proto and self._number(stored) >= 0):
            return None
        stem, names = stored.file.stem, dict.fromkeys([*self.descs, *self.listed])
        alike = [name for name in names if _as_file_name(name) == _as_file_name(stem)]
        return stem if stem in names else alike[0] if len(alike) == 1 else None

    def is_opposite(self, stored: Stored) -> bool:
        """Inputs and outputs often lie side by side."""
        if stored.is_assigned:
            return False
        stem, other = stored.file.stem if stored.file else "", OUTPUT if self.side == INPUT else INPUT
        is_numbered = re.fullmatch(f"{other}s?[_-]?[0-9]*", stem.lower()) is not None
        if stored.is_proto and (is_numbered or self._number(stored) >= 0):
            return is_numbered
        return not self.named(stored) and (is_numbered or (stored.name or stem) in self.opposite)

    def _number(self, stored: Stored) -> int:
        """The N of input_N.pb, or else -1."""
        stem = stored.file.stem.lower() if stored.file and not stored.is_assigned else ""
        is_weight = stored.name in self.weights and not self._owner(stored.name)
        match = re.fullmatch(f"{self.side}[_-]?([0-9]{{1,9}})", stem)
        return int(match[1]) if match and not is_weight else -1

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

    def _in_order(self, arrays: list[Stored], found: Collection[str]) -> dict[str, Stored]:
        missing = self._without(self.needed, found)
        if not arrays or (found and not missing):
            return {}
        plain = [name for name in self.listed if name not in self.defaulted]
        choices = [self._without(each, found) for each in (self.needed, plain, self.descs, self.listed)]
        names = next((each for each in choices if len(each) == len(arrays)), None)
        if names is None:
            some = "1 array has" if len(arrays) == 1 else f"{len(arrays)} arrays have"
            raise self._nameless(f"{some} no name, and the model has {self._these(missing or choices[2])}")
        ordered = dict(zip(names, sorted(arrays, key=lambda x: (len(x.name), x.name)), strict=True))
        # A list's order is deliberate. That of numpy.savez is trusted only where it can be checked.
        for (a, first), (b, second) in combinations(ordered.items(), 2):
            if first.name and self._fits(first, b) and self._fits(second, a):
                raise self._nameless(f"{first} and {second} have no names, and each fits both {a} and {b}")
        return ordered

    def _lone_file(self, files: list[Stored], found: Collection[str]) -> dict[str, Stored]:
        missing = self._without(self.needed, found) or ([] if found else list(self.descs))
        picked = [x for x in files if not (x.is_in_folder or x.is_assigned or x.name in self.weights)]
        if not picked or (picked[0].is_proto and self._number(picked[0]) >= 0):
            return {}
        if len(picked) == len(missing) == 1:
            return {missing[0]: picked[0]}
        raise PasslensError(
            f"cannot tell which {self.side} {picked[0]} is for, as the model has {self._these(self.descs)}; "
            "give each file as NAME=FILE, or name it so"
        )

    def _require_spare(self, stored: Stored, found: Collection[str]) -> None:
        """Ignoring a value that was meant for a port would run, or pass, on other values than the user's."""
        name, empty = _name(stored), self._without(self.descs, found)
        if self.side == INPUT and name in self.weights:
            weight = self.weights[name]
            if np.array_equal(stored.read(weight.desc), weight.load(keep=False)):
                return
            raise PasslensError(f"{name} is a weight of the model and no input, so it cannot be changed")
        is_missed = self._without(self.needed, found) if self.side == INPUT else not found
        if is_missed or stored.is_assigned or (stored.is_proto and self._number(stored) >= 0):
            self._refuse(stored)
        if name in self.inner:
            return
        if closest(name, empty) or name.lower() in map(str.lower, self.descs):
            self._refuse(stored)
        for port in (each for each in empty if self._fits(stored, each)):
            raise PasslensError(
                f"the model has no {self.side} {name!r}, but it fits {port}, which has no value; "
                "give it that name, or leave it out"
            )

    def _fits(self, stored: Stored, name: str) -> bool:
        if (desc := self.descs.get(name)) is None or desc.container:
            return False
        try:
            array = widened(np.asarray(stored.read(desc)))
        except (PasslensError, ValueError, TypeError, RuntimeError):
            return False
        is_same_kind = array.dtype.kind in ("f" if desc.dtype.is_float else "biu")
        return is_same_kind and not shapes_conflict(desc.shape, array.shape)

    def _refuse(self, stored: Stored) -> list[Stored]:
        name, where = _name(stored), f" ({stored.file})" if stored.file else ""
        hint = did_you_mean(name, self.descs) or f"; its {self.side}s are {', '.join(self.descs) or 'none'}"
        raise PasslensError(f"the model has no {self.side} {name!r}{where}{hint}")

    def _these(self, names: Collection[str]) -> str:
        return f"the {self.side}{'s' * (len(names) > 1)} {', '.join(names)}" if names else f"no {self.side}"

    def _nameless(self, cause: str) -> PasslensError:
        return PasslensError(f"{cause}; give them by name, as in numpy.savez(path, name=array) or a dict")


def _name(stored: Stored) -> str:
    return stored.name or (stored.file.stem if stored.file else "")


def _as_file_name(name: str) -> str:
    """A file's name cannot hold the `/` and `:` of "gpu_0/data:0", and may have lost its letter case."""
    return re.sub(r"\W", "_", name).strip("_").lower()
