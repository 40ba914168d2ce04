"""Every panel, tab and section of the inspector, in the order in which they stand on the page."""

from dash import html

from ..page.state import Page
from . import (
    caption,
    changes,
    compare,
    dialogs,
    header,
    inspector,
    kernel_details,
    memory,
    node_history,
    node_tensors,
    precision,
    problems,
    search,
    source,
    steps,
    timeline,
    triage,
)
from .base import MOMENT, Children, Panel, Section, Tab, goes_to

TABS: tuple[Tab, ...] = (
    changes.TAB,
    problems.TAB,
    timeline.TAB,
    memory.TAB,
    triage.TAB,
    precision.TAB,
    compare.TAB,
    source.TAB,
)

SECTIONS: tuple[Section, ...] = (
    inspector.problems,
    node_tensors.outputs,
    node_tensors.inputs,
    node_history.why_not,
    inspector.placement,
    kernel_details.ends_as,
    inspector.nesting,
    node_tensors.attributes,
    node_history.history,
    precision.run_alone,
    inspector.cutting,
)


def active_tab(page: Page) -> Tab:
    return next((tab for tab in TABS if tab.name == page.view.tab), TABS[0])


def _tab_bar(page: Page) -> Children:
    buttons = []
    for tab in TABS:
        number = tab.count(page) if tab.count else 0
        buttons.append(
            html.Button(
                [tab.title, html.Span(f"{number:,}", className="count") if number else None],
                className="tab-name current" if tab is active_tab(page) else "tab-name",
                role="tab",
                **goes_to(tab=tab.name),
            )
        )
    return buttons


TAB_BODY = Panel("tab-body", lambda page: active_tab(page).draw(page), ("tab",))

PANELS: tuple[Panel, ...] = (
    header.PANEL,
    search.PANEL,
    steps.PANEL,
    caption.PANEL,
    caption.NOTICES,
    Panel("inspector", lambda page: inspector.draw(page, SECTIONS), (*MOMENT, "node", "opened", "done")),
    Panel("tabs", _tab_bar, ("tab", "progress")),
    TAB_BODY,
    dialogs.SHAPES,
)
