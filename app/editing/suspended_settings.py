"""Carries a compilation's settings over to an edited model.

An edit may pass through a text that the inputs do not fit, as when an input is being renamed. Such settings
are suspended, and each later edit tries them again.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..loading.model_source import Source
from ..session.permalinks import MODEL_SETTINGS
from .drafts import as_opened, draft_of, edited
from .per_source import PerSource

_suspended: PerSource[dict[str, Any]] = PerSource()


def suspended_settings(compilation: Compilation) -> dict[str, Any]:
    """The settings that do not fit the edited model, with their values."""
    suspended = _suspended.find(compilation.source) or {}
    return {name: value for name, value in suspended.items() if getattr(compilation.settings, name) is None}


def forget_suspended(compilation: Compilation, names: Iterable[str]) -> None:
    """The user has set or removed these, so no later edit may bring the old ones back."""
    for name in names:
        (_suspended.find(compilation.source) or {}).pop(name, None)


def compile_edited(old: Compilation, source: Source) -> tuple[Compilation, str]:
    """Also gives a note, if this edit suspends a setting."""
    settings = replace(old.settings, **suspended_settings(old))
    try:
        return Compilation(source, settings), ""
    except PasslensError as error:
        note = f"Options that do not fit the model are suspended: {error}"
    if source is as_opened(source):  # other tabs share that one, so what is suspended needs a copy
        source = edited(source, draft_of(source, old.registry).text, old.registry)
    waiting = {name: value for name in MODEL_SETTINGS if (value := getattr(settings, name)) is not None}
    none: dict[str, Any] = dict.fromkeys(waiting)
    compilation, suspended = Compilation(source, replace(settings, **none)), {}
    for name, value in waiting.items():
        is_orphan = name in ("expected", "tensors") and "inputs" in suspended
        if fitting := None if is_orphan else _with(compilation, name, value):
            compilation = fitting
        else:
            suspended[name] = value
    _suspended.get(source, lambda: suspended)
    return compilation, "" if suspended.keys() == suspended_settings(old).keys() else note


def _with(compilation: Compilation, name: str, value: Any) -> Compilation | None:
    try:
        return Compilation(compilation.source, replace(compilation.settings, **{name: value}))
    except PasslensError:
        return None
