"""Every panel, tab and section of the inspector, in the order in which they stand on the page."""

from ..session.state import Page
from .base import POSITION, Panel, Section, Tab
from .inspector import node_tensors
from .inspector import sections as inspector
from .memory import tab as memory
from .passes import baseline_menu, changes, layout, node_history, problems, rule, source
from .precision import int8
from .precision import score as precision_score
from .precision import tab as precision
from .shell import caption, colour_menu, dialogs, header, search, steps, tab_bar
from .timeline import kernel_details, schedule
from .timeline import tab as timeline
from .triage import tab as triage
from .tuning import advisor, compare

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
    inspector.generated_code,
    node_tensors.outputs,
    node_tensors.inputs,
    node_tensors.attributes,
    precision_score.node_table,
    int8.in_inspector,
    node_history.why_not,
    inspector.placement,
    kernel_details.lowered_to,
    node_history.history,
    inspector.nesting,
    precision.run_alone,
    inspector.cut_here,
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
    baseline_menu.PANEL,
    Panel("inspector", lambda page: inspector.draw(page, SECTIONS), (*POSITION, "node", "opened", "done")),
    Panel("tabs", lambda page: tab_bar.draw(page, TABS, active_tab(page)), ("tab", "progress")),
    TAB_BODY,
    dialogs.SHAPES,
)
