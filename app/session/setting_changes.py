"""The settings that a browser may change. None of them can name a file on the server."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import device_sim
from compiler_core.options import KeepDtype
from compiler_core.support.errors import PasslensError

from ..loading.atc import from_atc
from ..loading.atc_words import FILES, pasted_options
from ..loading.input_shapes import OpenShape, parse_input_shape
from ..loading.settings import VALUES, Settings

_PLAIN: dict[str, tuple[type, ...]] = {
    "precision": (str,),
    "placement": (str,),
    "layout": (str,),
    "memory_reuse": (bool,),
    "aipp": (bool,),
    "streams": (int, type(None)),
    "dim": (str, type(None)),
    "prefill": (int, type(None)),
    "decode": (int, type(None)),
    "overlap": (bool,),
    "scheduler": (str,),
    "ranges": (str,),
    "score_weights": (str, type(None)),
    "error_budget": (int, float, type(None)),
    "with_": (str, type(None)),
    "provider": (str, type(None)),
    "graph": (str, type(None)),
}


# Those that can be uploaded as one file. `VALUES` can be too, as any number.
OPTION_FILES = ("device", "fusion_switch_file", "keep_dtype", "modify_mixlist")


def devices(current: Settings, started_with: Settings) -> dict[str, Any]:
    """The built-in devices, the file that the server was started with and an uploaded one, by their names."""
    own = {Path(each.device).name: each.device for each in (started_with, current)}
    return {name: name for name in device_sim.device_names()} | own


def checked_changes(
    requested: Mapping[str, Any], current: Settings, started_with: Settings
) -> dict[str, Any]:
    """Settings, whose values a compilation checks.

    "switch" flips a pass or rule, "sizes" is their form, and "atc" is a command line.
    """
    if isinstance(requested.get("atc"), str):
        return _from_command_line(requested["atc"], current)
    if isinstance(requested.get("sizes"), dict):
        requested = _from_form({name: str(text).strip() for name, text in requested["sizes"].items()})
    if "switch" in requested:
        return {"disable": sorted(current.disabled ^ {str(requested["switch"])})}
    return {name: _checked(name, value, devices(current, started_with)) for name, value in requested.items()}


def _from_command_line(text: str, current: Settings) -> dict[str, Any]:
    if not (options := pasted_options(text)):
        raise PasslensError("the command line has no options, such as --soc_version=Ascend310P3")
    files = [f"--{name}={options.pop(name)}" for name in FILES if name in options]
    changes = from_atc({"atc": options, "inputs": current.inputs})
    del changes["inputs"]  # they only settle which gear is meant
    unread = [(f"{each} was not read", "Open that file from the Options menu.") for each in files]
    return changes | {"unhonoured": (*unread, *changes.get("unhonoured", ()))}


def _from_form(fields: Mapping[str, str]) -> dict[str, Any]:
    def under(prefix: str) -> dict[str, str]:
        return {x.removeprefix(prefix): text for x, text in fields.items() if x.startswith(prefix) and text}

    def count(name: str) -> int | None:
        if not re.fullmatch("[0-9]{0,18}", text := fields.get(name, "")):
            raise PasslensError(f"{name} takes a whole number, not {text!r}")
        return int(text) if text else None

    dims = ",".join(f"{name}={size}" for name, size in under("dim:").items())
    lengths = {name: count(name) for name in ("prefill", "decode")}
    return {"input_shape": under("shape:"), "dim": dims or None, **lengths}


def _checked(name: str, value: Any, known_devices: Mapping[str, Any]) -> Any:
    if type(value) in _PLAIN.get(name, ()):
        return value
    if name == "device" and isinstance(value, str) and value in known_devices:
        return known_devices[value]
    if name in (*OPTION_FILES, *VALUES) and name != "device" and value is None:
        return None
    if name in ("disable", "outputs") and isinstance(value, list):
        return [str(each) for each in value]
    if (
        name == "keep_dtype"
        and isinstance(value, dict)
        and all(isinstance(each, list) for each in value.values())
    ):
        return KeepDtype(*(tuple(map(str, value.get(kind, ()))) for kind in ("nodes", "ops")))
    if name == "unhonoured" and isinstance(value, list) and all(map(_is_warning, value)):
        return tuple(map(tuple, value))
    if name == "input_shape" and isinstance(value, dict):
        return {input: _sizes(input, str(text)) for input, text in value.items() if str(text).strip()}
    raise PasslensError(f"the page cannot set {name} to {value!r}")


def _is_warning(value: Any) -> bool:
    return isinstance(value, list) and list(map(type, value)) == [str, str]


def _sizes(input: str, text: str) -> OpenShape:
    try:
        sizes = parse_input_shape(f"input:{text.replace(';', '?').replace(':', '?')}")["input"]
    except PasslensError:
        raise PasslensError(
            f"the shape of {input} must be sizes such as 1, 3, 224, 224, not {text!r}"
        ) from None
    if sizes[:1] == (0,):  # a later size may well be 0, as that of an empty cache is
        raise PasslensError(
            f"the first size of {input} is 0, which leaves nothing to compute; give 1 or more"
        )
    return sizes
