"""Every panel, tab and section of the inspector, in the order in which they stand on the page."""

from ..page.state import Page
from . import (
    advisor,
    caption,
    changes,
    colour_menu,
    compare,
    dialogs,
    header,
    inspector,
    int8,
    kernel_details,
    layout,
    memory,
    node_history,
    node_tensors,
    precision,
    precision_score,
    problems,
    rule,
    schedule,
    search,
    since,
    source,
    steps,
    tab_bar,
    timeline,
    triage,
)
from .base import MOMENT, Panel, Section, Tab

TABS: tuple[Tab, ...] = (
    changes.TAB,
    rule.TAB,
    problems.TAB,
    timeline.TAB,
    memory.TAB,
    schedule.TAB,
    triage.TAB,
    precision.TAB,
    int8.TAB,
    compare.TAB,
    advisor.TAB,
    layout.TAB,
    source.TAB,
)

SECTIONS: tuple[Section, ...] = (
    inspector.problems,
    node_tensors.outputs,
    node_tensors.inputs,
    node_tensors.attributes,
    precision_score.node_table,
    int8.in_inspector,
    node_history.why_not,
    inspector.placement,
    kernel_details.ends_as,
    node_history.history,
    inspector.nesting,
    precision.run_alone,
    inspector.cutting,
)


def active_tab(page: Page) -> Tab:
    return next((tab for tab in TABS if tab.name == page.view.tab), TABS[0])


TAB_BODY = Panel("tab-body", lambda page: active_tab(page).draw(page), ("tab",))

PANELS: tuple[Panel, ...] = (
    header.PANEL,
    search.PANEL,
    steps.PANEL,
    caption.AWAITED,
    caption.NOTICES,
    colour_menu.PANEL,
    since.PANEL,
    Panel("inspector", lambda page: inspector.draw(page, SECTIONS), (*MOMENT, "node", "opened", "done")),
    Panel("tabs", lambda page: tab_bar.draw(page, TABS, active_tab(page)), ("tab", "progress")),
    TAB_BODY,
    dialogs.SHAPES,
)
