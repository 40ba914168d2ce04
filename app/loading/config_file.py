"""The configuration file that `tune` writes and `--config` reads: options, as one JSON object.

    {"format": 1, "precision": "int8", "aipp": true, "disable": ["mul_add"]}

It holds values only. No key takes a path or a plug-in, so a file from anyone is safe to open.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import device_sim
from compiler_core.options import KeepDtype, Options
from compiler_core.strategies.precision_score.weights import ScoreWeights, read_score_weights
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean, in_lower_case, read_json

FORMAT = 1


def _is_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _is_shapes(value: object) -> bool:
    return isinstance(value, dict) and all(
        isinstance(sizes, list) and all(type(size) is int for size in sizes) for sizes in value.values()
    )


def _is_keep_dtype(value: object) -> bool:
    return isinstance(value, dict) and all(
        kind.lower() in ("nodes", "ops") and _is_names(names) for kind, names in value.items()
    )


Kind = tuple[str, Callable[[object], bool]]  # what a value must be, in words and as a test
_TEXT: Kind = "text in quotes", lambda value: isinstance(value, str)
_FLAG: Kind = "true or false", lambda value: isinstance(value, bool)
_WHOLE: Kind = "a whole number", lambda value: type(value) is int
_NUMBER: Kind = "a number", lambda value: type(value) in (int, float)
_NAMES: Kind = 'a list of names, as in ["fuse_ops"]', _is_names

# Those that are keywords of `compile` and fields of `Options` alike.
PLAIN: dict[str, Kind] = {
    **dict.fromkeys(("precision", "ranges", "placement", "layout", "scheduler"), _TEXT),
    **dict.fromkeys(("aipp", "memory_reuse", "overlap"), _FLAG),
    **dict.fromkeys(("streams", "seed"), _WHOLE),
    **dict.fromkeys(("error_budget", "search_seconds"), _NUMBER),
}
KEYS: dict[str, Kind] = {
    "device": _TEXT,
    **PLAIN,
    "score_weights": _TEXT,
    "disable": _NAMES,
    "outputs": _NAMES,
    "input_shape": ('sizes by name, as in {"x": [1, 3, 224, 224]}', _is_shapes),
    "keep_dtype": ('lists of names, as in {"nodes": ["conv1"], "ops": ["Softmax"]}', _is_keep_dtype),
}
NEED_A_PATH = ("plugin", "inputs", "calibration", "weights", "fusion_switch_file", "modify_mixlist")


def read_config(path: str | os.PathLike[str], has_sizes: bool = False) -> dict[str, Any]:
    """Keywords of `compile`. Sizes that are given beside the file replace its shapes."""
    from .settings import Settings  # which imports this module

    path = Path(path)
    document = read_json(path)
    if isinstance(document, dict):
        document = in_lower_case(document, str(path))
    try:
        keywords = _keywords(document)
        Options(**{name: value for name, value in keywords.items() if name in PLAIN})
        weights = read_score_weights(keywords.get("score_weights"))
    except PasslensError as error:
        raise PasslensError(f"{path}: {error}") from None
    # What only spells a default out becomes that default, so that the settings compare equal.
    usual = [name for name, value in document.items() if value in (None, [], {})]
    usual += ["score_weights"] if "score_weights" in document and weights == ScoreWeights() else []
    keywords |= {name: getattr(Settings(), name) for name in usual}
    return {name: value for name, value in keywords.items() if not (has_sizes and name == "input_shape")}


def _keywords(document: object) -> dict[str, Any]:
    if not isinstance(document, dict) or type(document.get("format")) is not int:
        raise PasslensError(f'a configuration is a JSON object with "format": {FORMAT}, as `tune -o` writes')
    if document["format"] != FORMAT:
        raise PasslensError(f"it has format {document['format']}, and this passlens reads format {FORMAT}")
    given = {name: value for name, value in document.items() if name != "format"}
    for name, value in given.items():
        _check(name, value)
    if given.get("keep_dtype") is not None:
        kept = in_lower_case(given["keep_dtype"], "keep_dtype")
        given["keep_dtype"] = KeepDtype(**{kind: tuple(names) for kind, names in kept.items()})
    return {name: value for name, value in given.items() if value is not None}


def _check(name: str, value: object) -> None:
    if name in NEED_A_PATH:
        raise PasslensError(f"a configuration cannot name a file; give {flag_of(name)} beside it")
    if name == "python":
        raise PasslensError("a configuration cannot name a program to run; give --python beside it")
    if name not in KEYS:
        hint = did_you_mean(name, KEYS) or f"; the keys are {', '.join(KEYS)}"
        raise PasslensError(f"there is no key {name!r}{hint}")
    expected, fits = KEYS[name]
    if value is not None and not fits(value):
        raise PasslensError(f"{name} must be {expected}, not {json.dumps(value)[:60]}")
    if name == "device" and value is not None and not is_built_in(value):
        known = ", ".join(device_sim.device_names())
        raise PasslensError(f"device must be one of {known}, not {value!r}; give a device file with --device")


def config_text(config: Mapping[str, Any]) -> str:
    """One key a line."""
    lines = [f"  {json.dumps(name)}: {json.dumps(value)}" for name, value in config.items()]
    return "{\n" + ",\n".join(lines) + "\n}\n"


def is_built_in(device: object) -> bool:
    return str(device).lower() in device_sim.device_names()


def flag_of(name: str) -> str:
    return f"--{name.rstrip('_').replace('_', '-')}"
