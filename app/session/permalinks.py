"""Permalinks, from which a compilation is made again once the server has evicted it or been restarted.

A permalink holds the model's name and the options that the page has changed. An upload has none. For the
model that the server was started with it also holds a fingerprint, as another may have the same name.
Tabs with the same permalink share one compilation.
"""

import hashlib
import json
from contextlib import suppress
from dataclasses import fields, replace
from functools import cache
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from compiler_core.options import KeepDtype
from compiler_core.support.errors import PasslensError

from ..drawing.labels import shorten
from ..driver.compilation import Compilation
from ..loading.input_shapes import read_dims, read_shapes
from ..loading.settings import SIZES, Settings
from ..loading.sources import list_samples, load_sample
from .sessions import Session, Sessions
from .setting_changes import checked_changes
from .uploaded_values import changed

MODEL_SETTINGS = (
    "graph",
    "outputs",
    "inputs",
    "expected",
    "tensors",
    *SIZES,
    "keep_dtype",
    "calibration",
    "weights",
    "error_budget",
)
PERMALINK = ("source", "options", "version")
SAMPLED_BYTES = 1 << 16  # from the middle of each file, where weights lie; hashing all would take seconds

sample = cache(load_sample)
_fingerprints: WeakKeyDictionary[Compilation, str] = WeakKeyDictionary()


def for_another_model(settings: Settings) -> Settings:
    """The device and options carry over; the settings that describe the old model do not."""
    settings = replace(settings, with_=None, disable=None, backward=False) if settings.with_ else settings
    dropped: dict[str, Any] = dict.fromkeys(MODEL_SETTINGS)
    return replace(settings, **dropped, unhonoured=())


def session_for(
    sessions: Sessions, compilation: Compilation, file_bytes: int = 0, is_sample: bool = False
) -> Session:
    """An existing session, if one has the same permalink."""
    options = _options(compilation, is_sample, sessions.first.compilation)
    if options is None:
        return sessions.add(compilation, file_bytes, is_sample)
    if not options and not is_sample and not sessions.first.stopped:
        return sessions.first
    return sessions.share(compilation, (id(compilation.source), options), is_sample)


def permalink_of(session: Session, first: Compilation) -> dict[str, str]:
    """Its fields in the address, which are empty if they could not tell it all."""
    options = _options(session.compilation, session.is_sample, first)
    if options is None:
        return dict.fromkeys(PERMALINK, "")
    version = "" if session.is_sample else _fingerprint(first)
    return dict(zip(PERMALINK, (session.compilation.name, options, version), strict=True))


def _fingerprint(compilation: Compilation) -> str:
    """Of its graphs, a part of its files, and those of its settings that are numbers or words."""
    if compilation not in _fingerprints:
        source, settings = compilation.source, vars(compilation.settings)
        graphs = [source.graph, *(stage.graph for stage in source.stages if stage.graph)]
        plain = {name: each for name, each in settings.items() if isinstance(each, str | int | float)}
        plain = {name: each for name, each in plain.items() if each != getattr(Settings, name, None)}
        nodes = [(node.name, node.op) for graph in graphs for node in graph]
        digest = hashlib.sha256(json.dumps([nodes, plain, sorted(compilation.settings.disabled)]).encode())
        for path in filter(Path.is_file, (*source.paths, *dict.fromkeys(source.parts))):
            with suppress(OSError), path.open("rb") as file:
                file.seek(max(0, path.stat().st_size - SAMPLED_BYTES) // 2)
                digest.update(file.read(SAMPLED_BYTES))
        _fingerprints[compilation] = digest.hexdigest()[:8]
    return _fingerprints[compilation]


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


def open_permalink(sessions: Sessions, source: str, options: str, version: str = "") -> Session:
    first = sessions.first.compilation
    try:
        requested = json.loads(options or "{}")
    except (ValueError, RecursionError):
        requested = None
    if not isinstance(requested, dict):
        raise PasslensError("the options in this address are malformed")
    changes = checked_changes(requested, first.settings, first.settings)
    if source in ("", first.name) and version in ("", _fingerprint(first)):
        return session_for(sessions, changed(first, changes))
    if source == first.name:
        raise PasslensError(f"This link was made for another version of {source}, or with other options")
    if source not in (each.name for each in list_samples()):
        raise PasslensError(f"This link was made for {shorten(source, 80)}, which this server does not have")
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
        return {
            input: ",".join(map(str, sizes)) for input, sizes in read_shapes(settings.input_shape).items()
        }
    if name == "dim":
        return ",".join(f"{symbol}={size}" for symbol, size in read_dims(value).items()) or None
    if name in ("disable", "outputs"):
        return sorted(settings.disabled) if name == "disable" else settings.output_names
    if isinstance(value, KeepDtype):
        return {"nodes": list(value.nodes), "ops": list(value.ops)}
    return Path(value).name if name == "device" and isinstance(value, str | Path) else value
