"""The parts of the page that never change. Panels fill the empty elements that bear their names."""

from typing import Any

import dash_cytoscape
import dash_mantine_components as dmc
from dash import dcc, html

from ..drawing.theme import FONT, MONOSPACE
from ..panels.base import VIEW, does, goes_to
from ..panels.catalog import PANELS
from ..panels.shell.dialogs import help_sheet
from ..panels.widgets.elements import icon, icon_button
from ..panels.widgets.menus import item, menu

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
        html.Main([_toolbar(), html.Div([_beside(), _stage()], className="stages"), _colour_bar()]),
        html.Aside(id="inspector"),
        _drawer(),
    ]
    return dmc.MantineProvider(
        [
            html.Div(page, className="page"),
            dmc.Modal(html.Div(id="shapes"), id="shapes-dialog", title="Input shapes", keepMounted=True),
            dmc.Modal(help_sheet(), id="help-dialog", title="Help", size=1040),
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
        item("Copy link", does("copyLink"), "To this very view"),
        item("Save as SVG", does("savePicture", "svg"), "The graph as it is drawn"),
        item("Save as PNG", does("savePicture", "png"), "The graph as it is drawn"),
        item("Save a report", does("save", "report"), "Every step in one HTML file, without weights"),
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
        html.Button(
            "Learn",
            id="start-button",
            className="button",
            title="Lessons, bugs and samples (L)",
            **does("showStart"),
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
    layouts = [
        icon_button("split", "Two steps side by side (S)", does("toggleSplit"), id="split"),
        icon_button("wide", "Give the graph the whole window, or take it back (W)", does("toggleWide")),
    ]
    parts = [
        html.Div(controls, className="controls"),
        html.Div(id="awaited"),
        html.Div(id="caption"),
        html.Div(layouts, className="layouts"),
    ]
    return html.Div(parts, className="toolbar")


def _beside() -> html.Div:
    """assets/features/split_view.js makes the second canvas when it is first wanted."""
    close = icon_button("close", "Close (S)", does("toggleSplit"))
    bar = [html.Strong(id="beside-title", className="clipped"), html.Div(id="beside-choice"), close]
    return html.Div([html.Div(id="beside-canvas"), html.Div(bar, className="beside-bar")], id="beside")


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
    tools = [
        icon_button("previous-change", "Previous change (B)", does("selectChange", -1)),
        icon_button("next-change", "Next change (N)", does("selectChange", 1)),
        icon_button("minus", "Zoom out (−)", does("zoom", 0.8)),
        icon_button("plus", "Zoom in (+)", does("zoom", 1.25)),
        icon_button("fit", "Fit the graph (F)", does("fit")),
    ]
    return html.Div(
        [
            canvas,
            html.Div(id="ghosts"),
            html.Div(tools, className="canvas-tools"),
            html.Canvas(id="minimap"),
        ],
        id="stage",
    )


def _colour_bar() -> html.Div:
    """It stands under the canvas, where it covers no node."""
    return html.Div([html.Div(id="colours"), html.Div(id="legend")], className="colour-bar")


def _drawer() -> html.Div:
    enlarge = icon_button("enlarge", "Enlarge or shrink (M)", does("toggleDrawer"))
    bar = html.Div([html.Div(id="tabs", role="tablist"), enlarge], className="tab-bar")
    handle = html.Div(id="drawer-handle", role="separator", tabIndex=0, title="Drag, or press ↑ and ↓")
    return html.Div([handle, bar, html.Div(id="tab-body", role="tabpanel")], className="drawer")
