"""Permalinks, from which a compilation is made again once the server has evicted it or been restarted.

A permalink holds the model's name and the options that the page has changed. An upload has none.
Tabs with the same permalink share one compilation.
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
from .uploaded_values import changed

MODEL_SETTINGS = (
    "outputs",
    "inputs",
    "expected",
    "tensors",
    "input_shape",
    "keep_dtype",
    "calibration",
    "weights",
)

sample = cache(load_sample)


def for_another_model(settings: Settings) -> Settings:
    """The device and options carry over; the settings that describe the old model do not."""
    settings = replace(settings, with_=None, disable=None, backward=False) if settings.with_ else settings
    dropped: dict[str, Any] = dict.fromkeys(MODEL_SETTINGS)
    return replace(settings, **dropped)


def session_for(
    sessions: Sessions, compilation: Compilation, file_bytes: int = 0, is_sample: bool = False
) -> Session:
    """An existing session, if one has the same permalink."""
    options = _options(compilation, is_sample, sessions.first.compilation)
    if options is None:
        return sessions.add(compilation, file_bytes, is_sample)
    return sessions.share(compilation, (id(compilation.source), options), is_sample)


def permalink_of(session: Session, first: Compilation) -> dict[str, str]:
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


def open_permalink(sessions: Sessions, source: str, options: str) -> Session:
    first = sessions.first.compilation
    try:
        requested = json.loads(options or "{}")
    except (ValueError, RecursionError):
        requested = None
    if not isinstance(requested, dict):
        raise PasslensError("the options in this address are malformed")
    changes = checked_changes(requested, first.settings, first.settings)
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
            found[name] = _as_requested(settings, name, value)
    if found.get("disable") == sorted(base.disabled):  # it was switched off and on again
        del found["disable"]
    return found


def _as_requested(settings: Settings, name: str, value: Any) -> Any:
    if name == "input_shape":
        return {input: ",".join(map(str, sizes)) for input, sizes in settings.shapes.items()}
    if name in ("disable", "outputs"):
        return sorted(settings.disabled) if name == "disable" else settings.output_names
    if isinstance(value, KeepDtype):
        return {"nodes": list(value.nodes), "ops": list(value.ops)}
    return Path(value).name if name == "device" and isinstance(value, str | Path) else value
