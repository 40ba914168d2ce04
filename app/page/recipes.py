"""How to make a compilation again from its address, once the server has forgotten it or been restarted.

A recipe is the model's name and the options that the page has changed. An upload has none.
"""

import json
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from compiler_core.errors import PasslensError
from compiler_core.options import KeepDtype

from ..compilation import Compilation
from ..settings import Settings
from ..sources import load_sample
from .choices import checked_changes
from .sessions import Session, Sessions

_OF_THE_MODEL = ("input_shape", "inputs", "outputs", "keep_dtype", "calibration", "weights")


def for_another_model(settings: Settings) -> Settings:
    """The device and options carry over; what was said of the old model does not."""
    settings = replace(settings, with_=None, disable=None) if settings.with_ else settings
    dropped: dict[str, Any] = dict.fromkeys(_OF_THE_MODEL)
    return replace(settings, **dropped)


def recipe_of(session: Session, first: Compilation) -> dict[str, str]:
    """The fields `source` and `options` of the address, or empty ones if they could not tell it all."""
    compilation, nothing = session.compilation, {"source": "", "options": ""}
    if not session.key or not (session.is_sample or compilation.source is first.source):
        return nothing
    base = for_another_model(first.settings) if session.is_sample else first.settings
    changes = _differences(compilation.settings, base)
    try:
        options = json.dumps(changes, separators=(",", ":")) if changes else ""
        checked_changes(json.loads(options or "{}"), base, base)
    except (PasslensError, TypeError):  # an uploaded file is among them
        return nothing
    return {"source": compilation.name, "options": options}


def follow_recipe(sessions: Sessions, source: str, options: str) -> Session:
    first = sessions.first.compilation
    try:
        asked = json.loads(options or "{}")
    except (ValueError, RecursionError):
        asked = None
    if not isinstance(asked, dict):
        raise PasslensError("the options in this address are damaged")
    changes = checked_changes(asked, first.settings, first.settings)
    if source in ("", first.name):
        return sessions.add(first.recompiled(**changes))
    settings = replace(for_another_model(first.settings), **changes)
    return sessions.add(Compilation(load_sample(source), settings), is_sample=True)


def _differences(settings: Settings, base: Settings) -> dict[str, Any]:
    """As the page would ask for them."""
    found = {}
    for name in (each.name for each in fields(Settings)):
        value, before = getattr(settings, name), getattr(base, name)
        is_plain = isinstance(value, str | int | float)
        if value is not before and not (is_plain and value == before):
            found[name] = _asked(settings, name, value)
    if "input_shape" in found and settings.inputs is None:
        found.pop("inputs", None)  # a new shape drops them
    return found


def _asked(settings: Settings, name: str, value: Any) -> Any:
    if name == "input_shape":
        return {input: ",".join(map(str, sizes)) for input, sizes in settings.shapes.items()}
    if name in ("disable", "outputs"):
        return sorted(settings.disabled) if name == "disable" else settings.output_names
    if isinstance(value, KeepDtype):
        return {"nodes": list(value.nodes), "ops": list(value.ops)}
    return Path(value).name if name == "device" and isinstance(value, str | Path) else value
