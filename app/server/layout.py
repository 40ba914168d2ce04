"""Dash's part of the page: a portal into each of index.html's panels, and the dialogs."""

from typing import Any

import dash_mantine_components as dmc
from dash import dcc, html
from dash.development.base_component import Component

from ..drawing.theme import FONT, MONOSPACE
from ..panels.base import VIEW
from ..panels.catalog import PANELS
from ..panels.shell.dialogs import SHAPES, atc_form, help_sheet

MANTINE_THEME: Any = {
    "fontFamily": FONT,
    "fontFamilyMonospace": MONOSPACE,
    "fontSizes": {"sm": "13px", "md": "13px"},
    "primaryColor": "indigo",
    "defaultRadius": "md",
}


class Portal(Component):
    """Draws its children into the element of its id (assets/lib/dash.js)."""

    _namespace, _type = "passlensComponents", "Portal"

    def __init__(self, id: str) -> None:
        self._prop_names = self.available_properties = ["children", "id"]
        self._valid_wildcard_attributes = self.available_wildcard_properties = []
        super().__init__(id=id)  # type: ignore[no-untyped-call]


def store_of(panel_name: str) -> str:
    """Each panel has its own copy of the view, which is refreshed only when what it follows has changed."""
    return f"{panel_name}-view"


def shell() -> dmc.MantineProvider:
    return dmc.MantineProvider(
        [
            *(Portal(panel.name) for panel in PANELS if panel is not SHAPES),
            Portal("caption"),
            dmc.Modal(html.Div(id=SHAPES.name), id="shapes-dialog", title="Input shapes", keepMounted=True),
            dmc.Modal(atc_form(), id="atc-dialog", title="Options of atc", size=680),
            dmc.Modal(help_sheet(), id="help-dialog", title="Help", size=1040),
            dcc.Store(id=VIEW),
            *(dcc.Store(id=store_of(panel.name)) for panel in PANELS),
        ],
        theme=MANTINE_THEME,
        defaultColorScheme="auto",
    )
