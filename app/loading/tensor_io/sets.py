"""Turns whatever was given as inputs, expected outputs or calibration into sets of values, one a run."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from compiler_core.metadef import Value
from compiler_core.support.errors import AmbiguousValuesError, PasslensError

from .files import HOW_TO_SAVE, Sets, StoredTensor, read_file
from .paths import Argument, files_by_folder
from .ports import INPUT, Ports

MOST_LISTED = 6


def one_set(given: Any, ports: Ports) -> dict[str, Value]:
    """Several files or dicts together give the values for one run."""
    return ports.values(_only(given, ports))


def all_sets(given: Any, ports: Ports) -> Iterator[tuple[str, list[StoredTensor]]]:
    """Each file, folder, dict or array gives sets of its own. Files of one tensor each are put together."""
    if not _is_list(given) or _is_one_run(given, ports):
        parts = {"the calibration data": given}
    else:
        parts = {f"calibration set {number}": each for number, each in enumerate(given, 1)}
    loose: list[StoredTensor] = []
    for label, part in parts.items():
        for where, stored in _sets(part, ports):
            if len(stored) == 1 and _is_loose(stored[0], ports):
                loose += stored
            else:
                yield where or label, stored
    yield from _grouped([each for each in loose if not ports.is_opposite(each)] or loose, ports)


def _is_loose(stored: StoredTensor, ports: Ports) -> bool:
    """Whether other arguments may have the rest of its set."""
    is_part = len(ports.needed) > 1 or ports.named(stored) not in (None, *ports.needed) or stored.is_proto
    return stored.is_assigned or (stored.file is not None and not stored.is_in_folder and is_part)


def _is_list(given: object) -> bool:
    return isinstance(given, list | tuple)


def _is_source(given: object) -> bool:
    return isinstance(given, str | os.PathLike | Mapping)


def _is_array(given: object) -> bool:
    return hasattr(given, "__array__") and not isinstance(given, np.generic)


def _holds_arrays(given: Any) -> bool:
    return _is_array(given) or (_is_list(given) and any(map(_holds_arrays, given)))


def _is_one_run(given: Sequence[Any], ports: Ports) -> bool:
    """Whether a list has an array for each input, rather than a set for each run."""
    return (len(ports.needed) > 1 or _takes_sequence(ports)) and all(map(_is_array, given))


def _takes_sequence(ports: Ports) -> bool:
    descs = [ports.descs[name] for name in ports.needed or ports.descs]
    return len(descs) == 1 and descs[0] is not None and "sequence" in descs[0].container


def _only(given: Any, ports: Ports) -> list[StoredTensor]:
    return single(given, _sets(given, ports), ports.side)


def single(given: Any, sets: Sets, side: str) -> list[StoredTensor]:
    if len(sets) > 1:
        some = [f"#{number} is {where}" for number, (where, _) in enumerate(sets[:MOST_LISTED])]
        listed = "; ".join(some) + "; …" * (len(sets) > MOST_LISTED)
        cause = f"{given} holds {len(sets)} sets of {side}s, and one is needed ({listed})"
        raise AmbiguousValuesError(cause, f"choose it as in '{given}#0'")
    return sets[0][1]


def _part(given: Any, ports: Ports) -> list[StoredTensor]:
    """One of several files. Expected outputs that were taken for inputs would never be compared."""
    stored = _only(given, ports)
    if stored and ports.side == INPUT and all(x.file is None and ports.is_opposite(x) for x in stored):
        what = given if isinstance(given, str | os.PathLike) else "a dict"
        raise PasslensError(f"{what} holds only outputs of the model; give it as the expected outputs")
    return stored


def _sets(given: Any, ports: Ports) -> Sets:
    if isinstance(given, str | os.PathLike):
        return _from_argument(given, ports)
    if isinstance(given, Mapping):
        for name in (each for each in given if not isinstance(each, str)):
            raise PasslensError(f"{ports.side}s are given by name, and {name!r} is none")
        return [("", [StoredTensor.of(value, name) for name, value in given.items()])]
    if _is_list(given) and given and all(map(_is_source, given)):
        return [("", [stored for each in given for stored in _part(each, ports)])]
    if not (_is_list(given) or hasattr(given, "__array__") or isinstance(given, int | float)):
        raise PasslensError(
            f"{ports.side}s are a dict or a list of arrays, or a file, not {type(given).__name__}"
        )
    return [("", [StoredTensor.of(each) for each in _arrays(given, ports)])]


def _arrays(given: Any, ports: Ports) -> Sequence[Any]:
    """A list has a value for each port, unless it is itself the value of the only one."""
    if not _is_list(given):
        return [given]
    if _takes_sequence(ports):
        is_wrapped = len(given) == 1 and _is_list(given[0]) and _holds_arrays(given)
        return list(given) if is_wrapped else [given]
    return list(given) if not given or len(ports.needed) > 1 or _holds_arrays(given) else [given]


def _from_argument(given: str | os.PathLike[str], ports: Ports) -> Sets:
    if not os.fspath(given):
        raise PasslensError(f"the path of the {ports.side}s is empty")
    name, path, choice = Argument.parse(given)
    sets = _from_folder(path, name, ports) if os.path.isdir(path) else from_file(path, name)
    return chosen(sets, choice, path)


def chosen(sets: Sets, choice: int | None, path: Path) -> Sets:
    if choice is not None and choice >= len(sets):
        raise PasslensError(f"there is no set #{choice} in {path}; its last is #{len(sets) - 1}")
    return sets if choice is None else [sets[choice]]


def from_file(path: Path, name: str, all_at_once: bool = True) -> Sets:
    sets = read_file(path, all_at_once)
    return [(where, _assigned(stored, name, where) if name else stored) for where, stored in sets]


def _assigned(stored: list[StoredTensor], name: str, where: str) -> list[StoredTensor]:
    """NAME=FILE takes what the file has under that name, or else its only tensor."""
    if own := [each for each in stored if name in (each.name, each.name.rpartition("/")[0])]:
        return [replace(each, is_assigned=True) for each in own]
    if len(stored) != 1:
        held = ", ".join(each.name for each in stored) or "no array"
        raise PasslensError(f"cannot tell which array in {where} is {name}: it holds {held}")
    return [replace(stored[0], name=name, is_assigned=True)]


def _from_folder(path: Path, name: str, ports: Ports) -> Sets:
    sets: Sets = []
    folders = files_by_folder(path)
    for folder, files in folders.items():
        read = [each for file in files for each in from_file(file, name)]
        sets += read if name else _sets_among(read, folder, ports)
    if folders and not sets and not ports.needed:  # test data for a model that takes nothing
        return [(str(path), [])]
    if not sets:
        raise PasslensError(
            f"{path} holds no .npz, .npy, .pb, .bin or .json file with {ports.side}s; {HOW_TO_SAVE}"
        )
    return sets


def _sets_among(read: Sets, folder: Path, ports: Ports) -> Sets:
    """In one folder, an archive is a set of its own, and files of one tensor each are put together."""
    read = [(where, stored) for where, stored in read if not all(map(ports.is_opposite, stored))]
    archives = [(where, stored) for where, stored in read if not stored[0].file]
    loose = [replace(stored[0], is_in_folder=True) for _, stored in read if stored[0].file]
    if archives and not any(ports.claims(loose)):  # such as labels.npy among .npz files
        return archives
    grouped = _grouped(loose, ports)
    return archives + ([(str(folder), grouped[0][1])] if len(grouped) == 1 else grouped)


def _grouped(files: list[StoredTensor], ports: Ports) -> Sets:
    """Files of one tensor each, as sets: every port's first file, then every port's second, and so on."""
    claims = ports.claims(files)
    if len(ports.needed) == 1 and not all(claims) and not any(map(ports.named, files)):
        # Their names say nothing, like those of a folder of images.
        own = [replace(x, name=x.name if x.is_assigned else ports.needed[0], is_assigned=True) for x in files]
        return [(str(each), [each]) for each in own]
    by_port = defaultdict(list)
    for each, port in zip(files, claims, strict=True):
        by_port[port].append(each)
    spare = by_port.pop(None, [])
    counts = {port: len(each) for port, each in by_port.items()}
    if len(set(counts.values())) > 1:
        told = ", ".join(f"{count} for {port}" for port, count in counts.items())
        raise PasslensError(f"each {ports.side} needs as many files as the others, but there are {told}")
    sets = [[*each, *spare] for each in zip(*by_port.values(), strict=True)] or [spare]
    return [(", ".join(map(str, each)), each) for each in sets if each]
