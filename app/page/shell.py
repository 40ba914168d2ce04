"""The parts of the page that never change. Panels fill the empty elements that bear their names."""

from typing import Any

import dash_cytoscape
import dash_mantine_components as dmc
from dash import dcc, html

from ..drawing.colourings import COLOURINGS
from ..panels.base import VIEW, does, goes_to
from ..panels.catalog import PANELS
from ..panels.dialogs import help_sheet
from ..panels.header import item, menu
from ..panels.widgets import icon, icon_button
from .theme import FONT, MONOSPACE

MANTINE_THEME: Any = {
    "fontFamily": FONT,
    "fontFamilyMonospace": MONOSPACE,
    "fontSizes": {"sm": "13px", "md": "13px"},
    "primaryColor": "indigo",
    "defaultRadius": "md",
}


def store_of(panel_name: str) -> str:
    """Each panel has its own copy of the view, which is refreshed only when what it follows has changed."""
    return f"{panel_name}-view"


def shell() -> dmc.MantineProvider:
    page = [
        _header(),
        html.Nav([html.H3("Steps"), html.Div(id="steps"), html.Div(id="notices")], className="sidebar"),
        html.Main([_toolbar(), _stage()]),
        html.Aside(id="inspector"),
        _drawer(),
    ]
    return dmc.MantineProvider(
        [
            html.Div(page, className="page"),
            dmc.Modal(html.Div(id="shapes"), id="shapes-dialog", title="Input shapes", keepMounted=True),
            dmc.Modal(help_sheet(), id="help-dialog", title="Help", size=760),
            dcc.Store(id=VIEW),
            *(dcc.Store(id=store_of(panel.name)) for panel in PANELS),
        ],
        theme=MANTINE_THEME,
        defaultColorScheme="auto",
    )


def _header() -> html.Header:
    field = dmc.TextInput(
        id="search",
        placeholder="Search nodes",
        size="xs",
        leftSection=icon("search"),
        rightSection=html.Kbd("/"),
        inputProps={"autoComplete": "off", "spellCheck": False},
    )
    share = [
        item("Copy link", does("copyLink"), "To this step and node"),
        item("Export as ONNX", does("save", "onnx"), "This step, if it is not lowered yet"),
        item("Save as text", does("save", "text"), "This step, one line a node"),
    ]
    parts = [
        html.H1([html.Span(className="logo"), "passlens"]),
        html.Div(id="menus"),
        html.Div([field, html.Div(id="results")], className="search"),
        html.Button(
            "Triage",
            id="triage-button",
            className="button",
            title="Find the rewrite that broke the numbers",
            **goes_to(tab="triage"),
            **does("triage", "start"),
        ),
        menu("share-menu", "Share", "Share", share),
        icon_button("theme", "Light or dark", does("toggleTheme")),
        icon_button("help", "Help (?)", does("showDialog", "help-dialog")),
    ]
    return html.Header(parts, className="top")


def _toolbar() -> html.Div:
    controls = [
        icon_button("previous-step", "Previous step (←)", does("moveStep", -1)),
        icon_button("previous", "Previous rewrite (,)", does("moveRewrite", -1)),
        icon_button("play", "Play or pause (P)", does("togglePlay"), id="play"),
        icon_button("next", "Next rewrite (.)", does("moveRewrite", 1)),
        icon_button("next-step", "Next step (→)", does("moveStep", 1)),
    ]
    return html.Div([html.Div(controls, className="controls"), html.Div(id="caption")], className="toolbar")


def _stage() -> html.Div:
    """The scripts fill the canvas themselves, as they must move each node from where it was."""
    canvas = dash_cytoscape.Cytoscape(
        id="canvas",
        elements=[],
        layout={"name": "preset", "fit": False},
        autoRefreshLayout=False,
        autoungrabify=True,
        autounselectify=True,
        boxSelectionEnabled=False,
        minZoom=0.03,
        maxZoom=3,
        style={"position": "absolute", "inset": 0},
    )
    colourings = [item(name, goes_to(colour=name)) for name in COLOURINGS]
    colourings.append(item("error", goes_to(colour="error", tab="precision")))
    tools = [
        icon_button("minus", "Zoom out (−)", does("zoom", 0.8)),
        icon_button("plus", "Zoom in (+)", does("zoom", 1.25)),
        icon_button("fit", "Fit the graph (F)", does("fit")),
        menu("colour-menu", "Colour", "What the colours mean", [dmc.MenuLabel("Colour by"), *colourings]),
    ]
    return html.Div(
        [
            canvas,
            html.Div(id="ghosts"),
            html.Div(id="legend"),
            html.Div(tools, className="canvas-tools"),
            html.Canvas(id="minimap"),
        ],
        id="stage",
    )


def _drawer() -> html.Div:
    enlarge = icon_button("enlarge", "Enlarge or shrink", does("toggleDrawer"))
    bar = html.Div([html.Div(id="tabs", role="tablist"), enlarge], className="tab-bar")
    return html.Div([html.Div(id="drawer-handle"), bar, html.Div(id="tab-body")], className="drawer")
