"""A button that opens a list of choices."""

from collections.abc import Mapping
from typing import Any

import dash_mantine_components as dmc
from dash import html

from ..base import Children


def menu(id: str, label: Children, title: str, items: list[Any], **options: Any) -> dmc.Menu:
    target = html.Button(label, id=id, className="button menu-button", title=title)
    return dmc.Menu(
        [dmc.MenuTarget(target), dmc.MenuDropdown(items)],
        shadow="md",
        offset=4,
        middlewares={"flip": True, "shift": True, "size": {"padding": 8}},  # a long one scrolls in the window
        **{"position": "bottom-start", **options},
    )


def item(text: str, action: Mapping[str, Any], hint: str = "", chosen: bool = False) -> dmc.MenuItem:
    """The hint is drawn by the style sheet, which keeps long menus cheap."""
    return dmc.MenuItem(
        text, className="choice chosen" if chosen else "choice", **{"data-hint": hint}, **action
    )
