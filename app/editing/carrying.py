"""Carries a compilation's settings over to an edited model.

An edit may pass through a text that the inputs do not fit, as when an input is being renamed. Such settings
are set aside, and each later edit tries them again.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..loading.sources import Source
from ..session.permalinks import OF_THE_MODEL
from .drafts import as_opened, draft_of, edited
from .per_source import PerSource

_aside: PerSource[dict[str, Any]] = PerSource()


def unfit_settings(compilation: Compilation) -> dict[str, Any]:
    """Those that were set aside."""
    aside = _aside.find(compilation.source) or {}
    return {name: value for name, value in aside.items() if getattr(compilation.settings, name) is None}


def forget_unfit(compilation: Compilation, names: Iterable[str]) -> None:
    """The user has set or removed these, so no later edit may bring the old ones back."""
    for name in names:
        (_aside.find(compilation.source) or {}).pop(name, None)


def carried_over(old: Compilation, source: Source) -> tuple[Compilation, str]:
    """Also gives a note, if this edit sets something aside."""
    settings = replace(old.settings, **unfit_settings(old))
    try:
        return Compilation(source, settings), ""
    except PasslensError as error:
        note = f"Options that do not fit the model are set aside: {error}"
    if source is as_opened(source):  # other tabs share that one, so what is set aside needs a copy
        source = edited(source, draft_of(source, old.registry).text, old.registry)
    waiting = {name: value for name in OF_THE_MODEL if (value := getattr(settings, name)) is not None}
    none: dict[str, Any] = dict.fromkeys(waiting)
    compilation, aside = Compilation(source, replace(settings, **none)), {}
    for name, value in waiting.items():
        is_orphan = name == "expected" and "inputs" in aside
        if fitting := None if is_orphan else _with(compilation, name, value):
            compilation = fitting
        else:
            aside[name] = value
    _aside.get(source, lambda: aside)
    return compilation, "" if aside.keys() == unfit_settings(old).keys() else note


def _with(compilation: Compilation, name: str, value: Any) -> Compilation | None:
    try:
        return Compilation(compilation.source, replace(compilation.settings, **{name: value}))
    except PasslensError:
        return None
