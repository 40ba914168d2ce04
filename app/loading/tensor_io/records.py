"""The values of `--tensors`: any of a graph's tensors, as some other runtime has recorded them.

A dump may be larger than the memory, so each tensor is read only when it is asked for, and is not kept.
"""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

import numpy as np

from compiler_core.execute.distances import describe, output_error
from compiler_core.ir import DType, TensorDesc
from compiler_core.ir.dtypes import HALVES
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

from .casts import converted
from .files import HOW_TO_SAVE, StoredTensor
from .paths import Argument, arguments_in, files_below
from .ports import as_file_name
from .sets import chosen, from_file, single

if TYPE_CHECKING:
    from compiler_core.adapters.ge.tensor_dumps import KernelDump

SIDE = "recorded tensor"
MOST_NAMED = 3
SAME = 1e-6
# From the strictest. A file's name has lost the `/` and `:` of a tensor's, in one way or another.
_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda name: re.sub(r"[/\\:]", "_", unquote(name)).strip("_"),
    as_file_name,
    lambda name: as_file_name(name).replace("_", ""),
)


def kernel_dumps(given: Any) -> list[KernelDump]:
    """Empty unless they are the dumps of an Ascend chip, which has a file for each kernel."""
    if not (paths := [each.path for each in arguments_in(given)]):
        return []
    from compiler_core.adapters.ge.tensor_dumps import MAPPING, is_tensor_dump, read_tensor_dumps

    if not any(map(is_tensor_dump, paths)):
        return []
    for path in (path for path in paths if not is_tensor_dump(path) and path.name != MAPPING):
        raise PasslensError(f"{path} is not a chip's dump as the other {SIDE}s are; give one kind at a time")
    return read_tensor_dumps([path for path in paths if path.name != MAPPING])


def stored_records(given: Any) -> list[StoredTensor]:
    """All that these files, folders or dicts hold."""
    if isinstance(given, list | tuple):
        return [stored for each in given for stored in stored_records(each)]
    if isinstance(given, Mapping):
        return [StoredTensor.of(value, str(name)) for name, value in given.items()]
    if not isinstance(given, str | os.PathLike):
        raise PasslensError(f"{SIDE}s are a dict, a file or a folder, not {type(given).__name__}")
    if not os.fspath(given):
        raise PasslensError(f"the path of the {SIDE}s is empty")
    name, path, choice = Argument.parse(given)
    sets = (
        [(str(path), _in_folder(path))] if os.path.isdir(path) else from_file(path, name, all_at_once=False)
    )
    return single(given, chosen(sets, choice, path), SIDE)


def _in_folder(folder: Path) -> list[StoredTensor]:
    """The `/` in a tensor's name may have made folders."""
    files = files_below(folder)
    if not files:
        raise PasslensError(
            f"{folder} holds no .npy, .npz, .pb, .bin or .json file, and no chip's dump; {HOW_TO_SAVE}"
        )
    stored = (each for file in files for each in single(file, from_file(file, "", all_at_once=False), SIDE))
    return [
        replace(x, name=x.file.relative_to(folder).with_suffix("").as_posix()) if x.file and not x.name else x
        for x in stored
    ]


class Records(Mapping[str, Value]):
    """By the graph's own names. Floats stay as narrow as they were stored, which tells their precision."""

    def __init__(
        self, stored: Sequence[StoredTensor], descs: Mapping[str, TensorDesc | None], others: Collection[str]
    ) -> None:
        """`others` are names that may be given and are not compared, such as those of weights."""
        self._descs, self._stored = descs, dict[str, StoredTensor]()
        self.unknown: list[str] = []
        for each, name in zip(stored, _names_of(stored, {*descs, *others}), strict=True):
            if name is None:
                self.unknown.append(each.label)
            elif name in descs and self._stored.setdefault(name, each) is not each:
                raise PasslensError(f"the tensor {name} is recorded twice: {self._stored[name]} and {each}")

    def __getitem__(self, name: str) -> Value:
        return _as_numbers(
            f"the recorded {name}", self._stored[name].read(self._descs[name]), self._descs[name]
        )

    def __contains__(self, name: object) -> bool:
        return name in self._stored

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def require_results(self, inputs: Collection[str], model: str) -> None:
        """Says why, if there is nothing to compare."""
        if any(name not in inputs for name in self):
            return
        computed = [name for name in self._descs if name not in inputs]
        if not self.unknown:
            raise PasslensError(f"the {SIDE}s hold nothing that {model} computes, at most inputs and weights")
        raise PasslensError(
            f"no {SIDE} has the name of one that {model} computes: they are called {_some(self.unknown)}, "
            f"and its own {_some(computed)}{did_you_mean(self.unknown[0], computed)}"
        )

    def require_same(self, name: str, given: Value) -> None:
        """An input that is among them must be the one that is given, but for rounding to a half."""
        if name not in self or not isinstance(given, np.ndarray):
            return
        recorded = self[name].reshape(given.shape) if self[name].size == given.size else self[name]
        with np.errstate(all="ignore"):
            rounded = [given.astype(x.numpy) for x in HALVES] if given.dtype.kind == "f" else []
        if all(output_error(recorded, each) > SAME for each in (given, *rounded)):
            raise PasslensError(
                f"the tensors were recorded for other inputs: their {name} {describe(recorded, given)}"
            )

    def notes(self, model: str) -> list[str]:
        left_out = f"the records of {_some(self.unknown)} were left out, as {model} has no such tensor"
        return [left_out] if self.unknown else []


def _names_of(stored: Sequence[StoredTensor], names: Collection[str]) -> list[str | None]:
    """A spelling that fits two tensors fits none."""
    found: list[str | None] = [None] * len(stored)
    for spelled in _SPELLINGS:
        alike = defaultdict(list)
        for name in names:
            alike[spelled(name)].append(name)
        taken = set(found)
        for place, each in enumerate(stored):
            fitting = alike.get(spelled(each.label), [])
            if found[place] is None and len(fitting) == 1 and fitting[0] not in taken:
                found[place] = fitting[0]
    return found


def _as_numbers(what: str, value: Value, desc: TensorDesc | None) -> Value:
    stored = value.dtype if isinstance(value, np.ndarray) else None
    if desc and not desc.dtype.is_float:
        return converted(what, value, replace(desc, container=()))
    if (
        stored is not None and stored.kind == "V"
    ):  # numpy.save keeps the bytes of a bfloat16, but not its name
        dtype = desc.dtype if desc and desc.dtype.bits <= 8 else DType.BFLOAT16
        return converted(what, value, TensorDesc(dtype, None))
    if desc and stored == np.uint16:
        raise PasslensError(f"{what} is uint16: the bits of a float16 or a bfloat16? Save it as float32")
    if stored is not None and (stored.kind == "f" or desc is None):
        return value.astype(stored.newbyteorder("="), copy=False)
    return converted(what, value, TensorDesc(DType.FLOAT32, None))


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(repr, names[:MOST_NAMED])) + more
