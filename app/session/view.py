"""What one browser tab is looking at. It lives there (assets/state/view.js), and comes with each request.

assets/types/view.d.ts declares the same fields for the scripts.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, TypeVar

from compiler_core.pipeline import IMPORT

T = TypeVar("T")


@dataclass(frozen=True)
class View:
    model: str = ""  # the key of its compilation; empty for the one that the server was started with
    step: str = IMPORT
    rewrite: int = 0  # counted from 1; 0 for the whole step
    node: str = ""  # as it was selected; in another step, that node's counterpart is shown
    opened: tuple[str, ...] = ()  # groups, the latest first
    closed: tuple[str, ...] = ()  # groups that are open at first, and that the user has closed
    inside: str = ""  # the group or body that was entered
    focus: int = 0  # how many hops around the selected node are drawn; 0 for the whole graph
    tab: str = "changes"
    colour: str = "family"
    theme: str = "light"
    query: str = ""  # what is being searched for
    choices: Mapping[str, str] = field(default_factory=dict)  # the panels' own, by a name of their choosing
    since: str = ""  # the step that this one is compared with; empty for the step or rewrite before
    split: bool = False  # that step is on a second canvas
    client: str = ""  # tells this browser tab from others
    server: str = ""  # tells the run of the server that sent the page from a later one
    # The fields that scripts add (assets/state/hooks.js).
    added: Mapping[str, Any] = field(default_factory=dict, compare=False)

    def get(self, name: str, default: T) -> T:
        """A field that a script has added. A list comes as a tuple of strings."""
        value: Any = self.added.get(name)
        value = tuple(map(str, value)) if isinstance(value, list) else value
        return value if type(value) is type(default) else default

    @staticmethod
    def of(data: object) -> View:
        """What the browser sent. Anything of the wrong type takes its default."""
        given: dict[str, Any] = dict(data) if isinstance(data, dict) else {}
        for name in ("opened", "closed"):
            given[name] = tuple(map(str, given[name])) if isinstance(given.get(name), list) else ()
        choices = given.get("choices")
        given["choices"] = {k: str(v) for k, v in choices.items()} if isinstance(choices, dict) else {}
        default = View()
        names = [each.name for each in fields(View)]
        given["added"] = {name: value for name, value in given.items() if name not in names}
        return View(
            **{name: given[name] for name in names if type(given.get(name)) is type(getattr(default, name))}
        )
