"""Binds the weights that a built graph names: from a dict, an .npz file or a .safetensors file.

Names, dtypes and shapes are checked at once, from a file's headers. Values are read when they are needed.
"""

import os
import zipfile
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from compiler_core.backend.unused_options import no_effect
from compiler_core.ir import CONSTANT, Array, DType, Graph, Weight
from compiler_core.ir.dims import format_shape
from compiler_core.ir.external_weights import ExternalWeight, bind, externals
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.support.errors import MissingWeightsError, PasslensError
from compiler_core.support.text_files import did_you_mean

from .tensor_io.npy import read_array, read_header

WeightsLike = Mapping[str, Any] | str | os.PathLike[str]
HOW = "Give them with --weights FILE, or weights= in Python."
SAFETENSORS_KINDS = {"F": "float", "BF": "bfloat", "I": "int", "U": "uint"}
SAFETENSORS_NAMES = {
    "BOOL": "bool",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
}


class StoredWeight(NamedTuple):
    dtype: str  # as NumPy names it
    shape: tuple[int, ...]
    read: Callable[[], Array]


class WeightBinding(NamedTuple):
    graph: Graph
    unbound: tuple[str, ...] = ()  # these have stand-ins, with which the graph compiles but must not run
    warnings: tuple[Diagnostic, ...] = ()
    own: frozenset[Weight] = frozenset()  # beside the stand-ins, the constants that the graph came with

    def may_be_made_up(self, weight: Weight) -> bool:
        """Whether it may be a stand-in, or folded from one. The int64 that passes add are sizes and axes."""
        return bool(self.unbound) and weight not in self.own and weight.desc.dtype is not DType.INT64

    def require_values(self) -> None:
        if self.unbound:
            raise MissingWeightsError(f"the graph has no values for {_some(self.unbound)}. {HOW}")


def bind_weights(graph: Graph, given: WeightsLike | None) -> WeightBinding:
    wanted = _by_name(externals(graph))
    if not wanted:
        unused = no_effect("--weights", "Only a built graph's constant_external is bound by it.")
        return WeightBinding(graph, warnings=() if given is None else (unused,))
    if given is None:
        message = (
            f"there are no values for {_some(wanted)}, so the graph compiles and simulates but cannot run"
        )
        warning = Diagnostic(Code.UNBOUND_WEIGHTS, message, hint=HOW, severity=Severity.WARNING)
        own = frozenset(node.weight for node in graph.walk() if node.op == CONSTANT)
        stand_ins = {name: each.stand_in() for name, each in wanted.items()}
        return WeightBinding(bind(graph, stand_ins), tuple(wanted), (warning,), own)
    stored, where = _open(given)
    if missing := [name for name in wanted if name not in stored]:
        spare = [name for name in stored if name not in wanted]
        raise MissingWeightsError(f"{where} lacks {_some(missing)}{did_you_mean(missing[0], spare)}")
    return WeightBinding(bind(graph, {name: _bound(x, stored[name](), where) for name, x in wanted.items()}))


def _by_name(weights: Iterable[ExternalWeight]) -> dict[str, ExternalWeight]:
    found: dict[str, ExternalWeight] = {}
    for each in weights:
        first = found.setdefault(each.name, each)
        if first.desc != each.desc:
            raise PasslensError(f"the weight {each.name} is declared both as {first.desc} and as {each.desc}")
        found[each.name] = max(first, each, key=lambda weight: weight.align)
    return found


def _some(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"the weight{'s' if len(names) > 1 else ''} {', '.join(names[:3])}{more}"


def _bound(wanted: ExternalWeight, stored: StoredWeight, where: str) -> Weight:
    dtype = wanted.desc.dtype.numpy
    # An .npz file keeps only the width of a dtype that is not NumPy's own, such as bfloat16.
    is_raw = dtype.isbuiltin != 1 and stored.dtype == f"void{8 * dtype.itemsize}"
    if (stored.dtype != dtype.name and not is_raw) or stored.shape != wanted.desc.shape:
        has = f"{stored.dtype} {format_shape(stored.shape)}"
        needs = f"{dtype.name} {format_shape(wanted.desc.shape)}"
        raise PasslensError(f"the weight {wanted.name} is {has} in {where}, but the graph declares {needs}")

    def read() -> Array:
        array: Array = _guarded(f"the weight {wanted.name} in {where}", stored.read)
        if array.shape != stored.shape or array.dtype.name != stored.dtype:
            raise PasslensError(f"{where} has changed since the graph was compiled")
        return array.view(dtype) if is_raw else array.astype(dtype, copy=False)

    return wanted.bound(read)


def _guarded(what: str, read: Callable[[], Any]) -> Any:
    try:
        return read()
    except Exception as error:  # zipfile, zlib, NumPy and safetensors each have their own
        raise PasslensError(f"cannot read {what}: {error}") from error


def _open(given: WeightsLike) -> tuple[dict[str, Callable[[], StoredWeight]], str]:
    """For each name, a function that describes what is stored under it; and what to call the whole."""
    describe: Callable[[str], StoredWeight]
    if isinstance(given, Mapping):
        names, describe, where = list(given), lambda name: _in_memory(given[name]), "the dict of weights"
    elif not isinstance(given, str | os.PathLike):
        raise PasslensError(f"weights are a dict, an .npz or a .safetensors file, not {type(given).__name__}")
    elif not Path(given).is_file():
        raise MissingWeightsError(f"there is no file {given}")
    else:
        path, where = Path(given).absolute(), str(given)
        is_npz = path.suffix.lower() == ".npz" or (
            path.suffix.lower() != ".safetensors" and zipfile.is_zipfile(path)
        )
        names, describe = _guarded(where, partial(_npz if is_npz else _safetensors, path))
    return {
        str(name): partial(_guarded, f"{name} in {where}", partial(describe, name)) for name in names
    }, where


def _in_memory(value: Any) -> StoredWeight:
    array = np.asarray(value)
    return StoredWeight(array.dtype.name, array.shape, lambda: array)


def _npz(path: Path) -> tuple[list[str], Callable[[str], StoredWeight]]:
    def read(name: str) -> Array:
        with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as file:
            return read_array(file)

    headers = {}
    with zipfile.ZipFile(path) as archive:
        for member in (each for each in archive.namelist() if each.endswith(".npy")):
            with archive.open(member) as file:
                shape, dtype = read_header(file)
            name = member.removesuffix(".npy")
            headers[name] = StoredWeight(dtype.name, shape, partial(read, name))
    return list(headers), headers.__getitem__


def _safetensors(path: Path) -> tuple[list[str], Callable[[str], StoredWeight]]:
    from safetensors import safe_open

    file: Any = safe_open(path, framework="numpy")

    def describe(name: str) -> StoredWeight:
        part = file.get_slice(name)
        code = part.get_dtype()
        kind = code.rstrip("0123456789")
        dtype = SAFETENSORS_NAMES.get(code) or SAFETENSORS_KINDS.get(kind, kind) + code.removeprefix(kind)
        return StoredWeight(dtype, tuple(part.get_shape()), partial(file.get_tensor, name))

    return list(file.keys()), describe
