"""The Layout tab: where a tensor's elements lie in each format. assets/features/layout_explorer draws it."""

from dash import html

from ..base import Tab

TAB = Tab("layout", "Layout", lambda page: html.Div(id="explorer-slot"))
