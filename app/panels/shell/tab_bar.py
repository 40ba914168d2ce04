"""The names of the tabs, and the views of the one that is open."""

from collections.abc import Sequence
from typing import Any

from dash import html

from ...session.state import Page
from ..base import Children, Tab, does, goes_to


def draw(page: Page, groups: Sequence[Sequence[Tab]]) -> Children:
    """The Tab key stops only at the current one. The arrows reach the others (assets/shell/drawer.js)."""
    current = next((group for group in groups if any(tab.name == page.view.tab for tab in group)), ())
    shown = [group for group in groups if group is current or group[0].can_fill(page.compilation)]
    buttons = [_button(page, group, group is current, group is (current or shown[0])) for group in shown]
    return [*buttons, _views(page, current)]


def _button(page: Page, group: Sequence[Tab], is_current: bool, takes_focus: bool) -> html.Button:
    tab = group[0]
    number = tab.count(page) if tab.count else 0
    state: dict[str, Any] = {"aria-selected": str(is_current).lower(), "aria-controls": "tab-body"}
    state["data-tabs"] = " ".join(each.name for each in group)
    return html.Button(
        [tab.title, html.Span(f"{number:,}", className="count") if number else None],
        className="tab-name current" if is_current else "tab-name",
        role="tab",
        tabIndex=0 if takes_focus else -1,
        **state,
        **does("showTab", tab.name),
    )


def _views(page: Page, group: Sequence[Tab]) -> Children:
    views = [tab for tab in group if tab.name == page.view.tab or tab.can_fill(page.compilation)]
    buttons = [
        html.Button(
            tab.view_title or tab.title,
            className="chosen" if tab.name == page.view.tab else "",
            **goes_to(tab=tab.name),
        )
        for tab in views
    ]
    return html.Div(buttons, className="segments tab-views") if len(views) > 1 else None
