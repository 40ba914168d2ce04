"""Reads text files, and writes files so that a failure loses nothing."""

import difflib
import json
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import webencodings

from .errors import PasslensError
from .file_kinds import BINARY_KINDS, ONNX, STAND_INS, kind_of
from .limits import LARGEST_TEXT

PARTIAL = ".partial-"  # starts the name of what is being written
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_text(path: Path | str) -> str:
    try:
        if Path(path).stat().st_size > LARGEST_TEXT:
            raise PasslensError(f"{path} is above {LARGEST_TEXT >> 30} GiB, the limit for text")
        data = Path(path).read_bytes()
    except OSError as error:
        raise PasslensError(f"cannot read {path}: {(error.strerror or str(error)).lower()}") from error
    return decode_text(data, str(path))


def read_json(path: Path | str) -> Any:
    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        """JSON would keep only the last of two equal keys, and drop the other without a word."""
        for key, count in Counter(key for key, _ in pairs).items():
            if count > 1:
                raise PasslensError(f"{path}: {key} appears twice; join the two")
        return dict(pairs)

    try:
        return json.loads(read_text(path), object_pairs_hook=once_each)
    except json.JSONDecodeError as error:
        raise PasslensError(f"{path} is not JSON: {error.msg} at line {error.lineno}") from error
    except (ValueError, RecursionError) as error:  # a number too long, or brackets too deep
        raise PasslensError(f"{path} cannot be read as JSON: {error}") from error


def decode_text(data: bytes, name: str) -> str:
    """UTF-8, or UTF-16 with a byte order mark. Every line ending becomes "\\n"."""
    is_markup = name.lower().endswith((".html", ".xml", ".svg"))  # which a lesson may quote
    if not is_markup and (kind := kind_of(data, *STAND_INS)):
        raise PasslensError(f"{name} {kind.in_place_of('the file itself')}")
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        _refuse_known_binary(data, name)
        line = error.object[: error.start].count(b"\n") + 1
        raise PasslensError(
            f"{name}, line {line}: this is not UTF-8, or UTF-16 with a byte order mark; save it as UTF-8"
        ) from error
    if "\0" in text:
        _refuse_known_binary(data, name)
        raise PasslensError(
            f"{name} is a binary file, where text is expected."
            " If it is UTF-32, or UTF-16 without a byte order mark, save it as UTF-8."
        )
    return text.replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def _refuse_known_binary(data: bytes, name: str) -> None:
    if kind := kind_of(data, *BINARY_KINDS, ONNX):
        raise PasslensError(f"{name} {kind.in_place_of('text')}")


@contextmanager
def atomic_path(path: Path | str) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` only once the block has succeeded."""
    if os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path):
        with writing(path):
            yield Path(path)  # a pipe or a device cannot be replaced
        return
    require_replaceable(path)
    target = Path(os.path.realpath(path))
    # Each writer has its own. It ends as the target does, but is short enough for any file system.
    partial = target.with_name(f"{PARTIAL}{os.urandom(6).hex()}-{target.name[-40:]}")
    try:
        with writing(path):
            yield partial
            if target.is_file():
                shutil.copymode(target, partial)  # a private file stays private
            partial.replace(target)
    finally:
        if os.path.isfile(partial):  # unlike Path.is_file, it never raises
            partial.unlink()


def require_replaceable(path: Path | str) -> None:
    target = Path(os.path.realpath(path))
    if not os.path.isfile(target):
        return
    if not os.access(target, os.W_OK):  # replacing it would not ask
        raise PasslensError(f"cannot write {path}: it is read-only")
    # A cache names its files by their content, and links to each from wherever it is used.
    if Path(path).suffix and Path(path).suffix.lower() != target.suffix.lower():
        raise PasslensError(f"cannot write {path}: it is a link to {target}, which others may share")


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PasslensError(f"cannot write {path}: {(error.strerror or str(error)).lower()}") from error


def as_cell(text: str) -> str:
    """For a CSV file: a spreadsheet would run text that starts like a formula."""
    return f"'{text}" if text.lstrip(" ").startswith(FORMULA_STARTS) else text


def in_lower_case(table: Mapping[str, Any], where: str) -> dict[str, Any]:
    """The same table under keys in lower case, for a format whose keys are all keywords."""
    for key, count in Counter(key.lower() for key in table).items():
        if count > 1:
            raise PasslensError(f"{where}: {key} appears twice, in different letter case; join the two")
    return {key.lower(): value for key, value in table.items()}


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known name that was probably meant."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.7)
    return by_lower_case[close[0]] if close else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message about a name that is not known; empty if none is close."""
    return f"; did you mean {name}?" if (name := closest(word, known)) else ""
