"""What one browser tab is looking at. It lives there (assets/view.js), and comes with each request."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from compiler_core.pipeline import IMPORT


@dataclass(frozen=True)
class View:
    model: str = ""  # the key of its compilation; empty for the one that the server was started with
    step: str = IMPORT
    rewrite: int = 0  # counted from 1; 0 for the whole step
    node: str = ""  # as it was selected; in another step, that node's counterpart is shown
    opened: tuple[str, ...] = ()  # groups, the latest first
    tab: str = "changes"
    colour: str = "family"
    theme: str = "light"
    query: str = ""  # what is being searched for
    choices: Mapping[str, str] = field(default_factory=dict)  # the panels' own, by a name of their choosing

    @staticmethod
    def of(data: object) -> View:
        """What the browser sent. Anything of the wrong type takes its default."""
        given: dict[str, Any] = dict(data) if isinstance(data, dict) else {}
        opened, choices = given.get("opened"), given.get("choices")
        given["opened"] = tuple(map(str, opened)) if isinstance(opened, list) else ()
        given["choices"] = {k: str(v) for k, v in choices.items()} if isinstance(choices, dict) else {}
        default = View()
        names = [each.name for each in fields(View)]
        return View(
            **{name: given[name] for name in names if type(given.get(name)) is type(getattr(default, name))}
        )
