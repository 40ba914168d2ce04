"""Reads device files. The dataclasses in device.py say which keys there are."""

import math
import tomllib
from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from compiler_core.ir import DType
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import decode_text, did_you_mean, in_lower_case, read_text

from .device import Device

FORMAT = 1
SMALLEST, LARGEST = 1e-6, 1e9  # wide enough for any chip, and narrow enough that no time overflows
MOST_CORES = 4096
_DTYPES = {str(dtype): dtype for dtype in DType}
_FOLDER = files("device_sim") / "devices"


class _KeyProblemError(Exception):
    """A fault in one key, before the file's name is put in front of it."""


def device_names() -> list[str]:
    return sorted(
        each.name.removesuffix(".toml") for each in _FOLDER.iterdir() if each.name.endswith(".toml")
    )


def load_device(name_or_path: str | Path) -> Device:
    """A built-in device, or the one that a TOML file describes."""
    name = str(name_or_path)
    if name.lower() in device_names():
        return _parse(_builtin_text(name.lower()), name)
    if Path(name).suffix.lower() != ".toml" and not Path(name).is_file():
        known = ", ".join(device_names())
        hint = did_you_mean(name, device_names())
        raise PasslensError(f"the device {name!r} is neither a .toml file nor one of {known}{hint}")
    return _parse(read_text(name), name)


def _builtin_text(name: str) -> str:
    return decode_text((_FOLDER / f"{name}.toml").read_bytes(), name)


def _parse(text: str, source: str) -> Device:
    try:
        table = _in_lower_case(tomllib.loads(text), source)
        if not table:
            raise _KeyProblemError("the file is empty")
        if (version := table.pop("format", FORMAT)) != FORMAT:
            raise _KeyProblemError(
                f"format is {version!r}, but this version of passlens reads the number {FORMAT}"
            )
        device: Device = _build(Device, {"name": Path(source).stem, **_on_base(table)}, "")
    except (ValueError, RecursionError) as error:  # also a number too long, or brackets too deep
        raise PasslensError(f"{source} is not valid TOML: {error}") from error
    except _KeyProblemError as error:
        raise PasslensError(f"{source}: {error}") from error
    return device


def _in_lower_case(table: dict[str, Any], source: str) -> dict[str, Any]:
    return {
        key: in_lower_case(value, source) if isinstance(value, dict) else value
        for key, value in in_lower_case(table, source).items()
    }


def _on_base(table: dict[str, Any]) -> dict[str, Any]:
    """Fills in what a file leaves out from the built-in device that it names as its `base`."""
    if "base" not in table:
        return table
    name = table.pop("base")
    if str(name).lower() not in device_names():
        raise _KeyProblemError(f"base must be one of {', '.join(device_names())}, not {name!r}")
    base = tomllib.loads(_builtin_text(name.lower()))
    for own in ("format", "name", "description", "calibrated_kernels", "accuracy"):
        base.pop(own, None)
    for key, value in table.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        base[key] = {**base[key], **value} if both_tables else value
    return base


def _build(cls: Any, table: Mapping[str, Any], prefix: str) -> Any:
    known = {each.name: each for each in fields(cls)}
    for key in table:
        if key not in known:
            hint = did_you_mean(key, known) or f"; the keys here are {', '.join(known)}"
            raise _KeyProblemError(f"{prefix}{key} is not a known key{hint}")
    for key, each in known.items():
        if key not in table and each.default is MISSING:
            raise _KeyProblemError(f"{prefix}{key} is missing")
    return cls(**{key: _value(known[key], value, prefix + key) for key, value in table.items()})


def _value(field: Field[Any], value: Any, key: str) -> Any:
    if is_dataclass(field.type):
        _require(isinstance(value, dict), key, f"a table, written [{key}]", value)
        return _build(field.type, value, f"{key}.")
    if field.type in (int, float):
        return _number(field, value, key)
    if field.type in (bool, str):
        _require(type(value) is field.type, key, "true or false" if field.type is bool else "a string", value)
        return value
    is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
    _require(is_names, key, "a list of strings", value)
    if field.type == frozenset[str]:
        return frozenset(each.lower() for each in value)
    return frozenset(_dtype(each, key) for each in value)


def _number(field: Field[Any], value: Any, key: str) -> float:
    is_number = type(value) is int or (type(value) is float and math.isfinite(value))
    _require(is_number, key, "a number", value)
    may_be_zero = field.metadata.get("may_be_zero", False)
    most = field.metadata.get("most", MOST_CORES if field.name in ("cores", "streams") else LARGEST)
    _require(
        value >= (0 if may_be_zero else SMALLEST), key, "at least 0" if may_be_zero else "above 0", value
    )
    least = field.metadata.get("least", 0)
    _require(value >= least, key, f"at least {least}", value)
    _require(value <= most, key, f"at most {most:g}", value)
    _require(field.type is float or value == int(value), key, "a whole number", value)
    return int(value) if field.type is int else float(value)


def _dtype(name: str, key: str) -> DType:
    if name.lower() not in _DTYPES:
        hint = did_you_mean(name, _DTYPES) or "; dtypes are written as float16, bfloat16 or int8"
        raise _KeyProblemError(f"{key} holds {name!r}, which is not a dtype{hint}")
    return _DTYPES[name.lower()]


def _require(holds: bool, key: str, expected: str, value: Any) -> None:
    if not holds:
        raise _KeyProblemError(f"{key} must be {expected}, not {value!r}")
