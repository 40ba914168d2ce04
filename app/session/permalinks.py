"""How to make a compilation again from its address, once the server has forgotten it or been restarted.

A recipe is the model's name and the options that the page has changed. An upload has none.
Tabs that come to the same recipe share one compilation.
"""

import json
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from compiler_core.options import KeepDtype
from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..loading.settings import Settings
from ..loading.sources import load_sample
from .sessions import Session, Sessions
from .setting_changes import checked_changes
from .values import changed

OF_THE_MODEL = ("outputs", "inputs", "expected", "input_shape", "keep_dtype", "calibration", "weights")

sample = cache(load_sample)


def for_another_model(settings: Settings) -> Settings:
    """The device and options carry over; what was said of the old model does not."""
    settings = replace(settings, with_=None, disable=None) if settings.with_ else settings
    dropped: dict[str, Any] = dict.fromkeys(OF_THE_MODEL)
    return replace(settings, **dropped)


def session_for(
    sessions: Sessions, compilation: Compilation, file_bytes: int = 0, is_sample: bool = False
) -> Session:
    """One that is there already, if it has the same recipe."""
    options = _options(compilation, is_sample, sessions.first.compilation)
    if options is None:
        return sessions.add(compilation, file_bytes, is_sample)
    return sessions.share(compilation, (id(compilation.source), options), is_sample)


def recipe_of(session: Session, first: Compilation) -> dict[str, str]:
    """The fields `source` and `options` of the address, or empty ones if they could not tell it all."""
    options = _options(session.compilation, session.is_sample, first) if session.key else None
    return {"source": "" if options is None else session.compilation.name, "options": options or ""}


def _options(compilation: Compilation, is_sample: bool, first: Compilation) -> str | None:
    if not is_sample and compilation.source is not first.source:
        return None
    base = for_another_model(first.settings) if is_sample else first.settings
    changes = _differences(compilation.settings, base)
    try:
        options = json.dumps(changes, separators=(",", ":")) if changes else ""
        checked_changes(json.loads(options or "{}"), base, base)
    except (PasslensError, TypeError):  # an uploaded file is among them
        return None
    return options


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
        return session_for(sessions, changed(first, changes))
    settings = replace(for_another_model(first.settings), **changes)
    return session_for(sessions, Compilation(sample(source), settings), is_sample=True)


def _differences(settings: Settings, base: Settings) -> dict[str, Any]:
    """As the page would ask for them."""
    found = {}
    for name in (each.name for each in fields(Settings)):
        value, before = getattr(settings, name), getattr(base, name)
        is_plain = isinstance(value, str | int | float)
        if value is not before and not (is_plain and value == before):
            found[name] = _asked(settings, name, value)
    if found.get("disable") == sorted(base.disabled):  # it was switched off and on again
        del found["disable"]
    return found


def _asked(settings: Settings, name: str, value: Any) -> Any:
    if name == "input_shape":
        return {input: ",".join(map(str, sizes)) for input, sizes in settings.shapes.items()}
    if name in ("disable", "outputs"):
        return sorted(settings.disabled) if name == "disable" else settings.output_names
    if isinstance(value, KeepDtype):
        return {"nodes": list(value.nodes), "ops": list(value.ops)}
    return Path(value).name if name == "device" and isinstance(value, str | Path) else value
