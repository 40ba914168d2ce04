"""How to write a panel.

A panel is a pure function from a `Page` (session/state.py) to components. The page calls it again whenever
one of the view's fields that it `follows` changes (session/view.py), and a tab only while it is showing.

    def draw(page: Page) -> Children:
        if page.selected is None:
            return empty("Select a node.")
        return html.Button(page.selected.name, **goes_to(step="fuse_ops"))

    TAB = Tab("example", "Example", draw, follows=(*POSITION, "node"))

Placing     Put the module in the folder of its subject (see __init__.py), and list it in catalog.py: a `Tab`
            in TAB_GROUPS, a `Section` of the inspector in SECTIONS, or a `Panel` in PANELS. A `Panel`
            needs an element of its name in server/index.html. widgets/elements.py has `empty` and more.
Reading     `page.compilation`, `page.view`, `page.position` (the step or rewrite in view, with its graphs and
            their diff), `page.selected` and `page.selected_at(position)`. `LoweredProgram.of(page)`
            (lowered_program.py) has the simulated program. `page.colours` and `graph` (widgets/plotting.py)
            give a figure its colours; follow "theme" if you use them.
Acting      Most panels need no callback. `goes_to(...)` makes any element change the view, and
            `recompiles(...)` makes it change the settings. `goes_to(choices={"name": "value"})` keeps a
            panel's own state, which comes back in `page.view.choices`; follow "choices.name".
Selecting   There is one selection, `view.node`. In `grid` (widgets/tables.py), a row with a "node" selects it
            and shows when it is selected. `select_on_click` does the same for the points of a figure.
Callbacks   A tab's `register(app, page_of)` is called once. `State(VIEW, "data")` gives the view to a
            callback, and `page_of` turns it into a `Page`. In a script, `passlens.update({...})` changes it.
Long work   runs as a `BackgroundJob`, which a `JobStore` keeps for each browser tab (session/job_store.py).
            widgets/job_controls.py has its progress bar and its routes; triage/jobs.py is an example.
Failing     A `PasslensError` is shown in the panel's place, as is a step that is still being compiled.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dash import ClientsideFunction, Dash, Input

from compiler_core.ir import Node

from ..driver.compilation import Compilation
from ..session.state import Page

VIEW = "view"  # the id of the store that mirrors the view
POSITION = ("step", "rewrite")

Children = Any  # a component, a string, a list of them, or None
PageOf = Callable[[object], Page]
Section = Callable[[Page, Node], Children]  # a part of the inspector, for the selected node; None for nothing


@dataclass(frozen=True)
class Panel:
    """Fills the element of its name. Every panel follows the model."""

    name: str
    draw: Callable[[Page], Children]
    follows: tuple[str, ...] = ()
    is_urgent: bool = False  # it is drawn at once, and not when the graph has stopped moving


@dataclass(frozen=True)
class Tab:
    """A panel at the bottom. Follow "progress" to be drawn as each step finishes, or "done" for the last."""

    name: str
    title: str
    draw: Callable[[Page], Children]
    follows: tuple[str, ...] = ()
    count: Callable[[Page], int] | None = None  # shown beside the title
    register: Callable[[Dash, PageOf], None] | None = None
    can_fill: Callable[[Compilation], bool] = lambda compilation: True  # or else it is not offered
    view_title: str = ""  # among the views of its group, if it is the first of them


def goes_to(**changes: Any) -> dict[str, Any]:
    """The attribute with which a click on an element changes these fields of the view."""
    return {"data-view": json.dumps(changes)}


def recompiles(**changes: Any) -> dict[str, Any]:
    """The attribute with which a click compiles again with these settings (session/setting_changes.py)."""
    return does("recompile", changes)


def does(command: str, argument: Any = None) -> dict[str, Any]:
    """The attributes with which a click runs a script's command (assets/state/hooks.js)."""
    return {"data-command": command, "data-argument": json.dumps(argument)}


def select_on_click(app: Dash, graph_id: str) -> None:
    """A click on a point goes to its `customdata`, or that list's first: a node's name, or view fields."""
    call_script(app, "followPoint", Input(graph_id, "clickData"), prevent_initial_call=True)


def call_script(app: Dash, function: str, trigger: Input, **options: Any) -> None:
    """Calls one of the functions that assets/main.js offers, whenever the trigger changes."""
    script = ClientsideFunction("passlens", function)
    app.clientside_callback(script, trigger, **options)  # type: ignore[no-untyped-call]
