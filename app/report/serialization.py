"""Turns the page's panels into plain data, which report_panels.js shows without Dash or a server."""

import json
from collections.abc import Callable
from typing import Any

from dash import dcc
from dash_ag_grid import AgGrid
from plotly.utils import PlotlyJSONEncoder

from ..panels.base import Children

OFFLINE = {"step", "node", "tab"}  # the fields of the view that a report has
KEPT = ("className", "title", "style", "data-name", "aria-current", "open")

Json = Any
Goal = Callable[[dict[str, Any]], dict[str, Any] | None]  # from a change of the view to the report's own


class Pool:
    """Keeps each distinct value once, as most are the same from step to step."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def add(self, value: Json) -> int:
        return self._numbers.setdefault(to_json(value), len(self._numbers))

    @property
    def texts(self) -> list[str]:
        return list(self._numbers)


def to_json(value: Json) -> str:
    return json.dumps(value, separators=(",", ":"), default=PlotlyJSONEncoder().default)


def offline(changes: dict[str, Any]) -> dict[str, Any] | None:
    return changes if changes.keys() <= OFFLINE else None


def serialize(part: Children, goal: Goal = offline) -> Json:
    """Text, a list, {figure}, {rows, columns} or {tag, attributes, children}. Menus and commands drop out."""
    if isinstance(part, list | tuple):
        return [serialize(each, goal) for each in part if each is not None]
    if not hasattr(part, "to_plotly_json"):
        return "" if part is None else str(part)
    props = part.to_plotly_json()["props"]
    if isinstance(part, AgGrid):
        return {"rows": props["rowData"], "columns": props["columnDefs"]}
    attributes = {name: props[name] for name in KEPT if props.get(name) not in (None, False)}
    if isinstance(part, dcc.Graph):
        return {"figure": props["figure"], "config": props.get("config"), "attributes": attributes}
    if not type(part).__module__.startswith("dash.html") or "data-command" in props:
        return ""
    tag = type(part).__name__.lower()
    if "data-view" in props:
        changes = goal(json.loads(props["data-view"]))
        attributes |= {"data-view": json.dumps(changes)} if changes else {"data-inert": "", "title": ""}
        tag = tag if changes else "span"
    return {"tag": tag, "attributes": attributes, "children": serialize(props.get("children"), goal)}


def first_table(panel: Json) -> Json | None:
    if isinstance(panel, dict):
        return panel if "rows" in panel else first_table(panel.get("children"))
    return next(filter(None, map(first_table, panel)), None) if isinstance(panel, list) else None
