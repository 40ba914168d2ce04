"""The names of the tabs."""

from collections.abc import Sequence
from typing import Any

from dash import html

from ...session.state import Page
from ..base import Children, Tab, goes_to


def draw(page: Page, tabs: Sequence[Tab], active: Tab) -> Children:
    """The Tab key stops only at the current one. The arrows reach the others (assets/shell/drawer.js)."""
    buttons = []
    for tab in tabs:
        number = tab.count(page) if tab.count else 0
        state: dict[str, Any] = {"aria-selected": str(tab is active).lower(), "aria-controls": "tab-body"}
        buttons.append(
            html.Button(
                [tab.title, html.Span(f"{number:,}", className="count") if number else None],
                className="tab-name current" if tab is active else "tab-name",
                role="tab",
                tabIndex=0 if tab is active else -1,
                **state,
                **goes_to(tab=tab.name),
            )
        )
    return buttons
