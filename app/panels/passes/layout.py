"""The Layout tab: where each element of a tensor lies in each format. assets/explorer.js draws it."""

from dash import html

from ..base import Tab

TAB = Tab("layout", "Layout", lambda page: html.Div(id="explorer-slot"))
