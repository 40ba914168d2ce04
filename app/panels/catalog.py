"""Every panel, tab and section of the inspector, in the order in which they stand on the page."""

from ..session.state import Page
from .base import POSITION, Children, Panel, Section, Tab
from .inspector import node_tensors
from .inspector import sections as inspector
from .memory import tab as memory
from .passes import baseline_menu, changes, layout, node_history, problems, rule, source, why_not
from .precision import int8
from .precision import score as precision_score
from .precision import tab as precision
from .shell import caption, colour_menu, dialogs, header, search, steps, tab_bar
from .timeline import kernel_details, measured, schedule
from .timeline import tab as timeline
from .triage import tab as triage
from .triage import verdict
from .tuning import advisor, compare

# Each group is one tab, which is named after the first of its views.
TAB_GROUPS: tuple[tuple[Tab, ...], ...] = (
    (changes.TAB,),
    (rule.TAB,),
    (problems.TAB,),
    (timeline.TAB, schedule.TAB, compare.TAB, advisor.TAB),
    (memory.TAB, layout.TAB),
    (triage.TAB, precision.TAB, int8.TAB),
    (source.TAB,),
)
TABS = tuple(tab for group in TAB_GROUPS for tab in group)

SECTIONS: tuple[Section, ...] = (
    inspector.problems,
    inspector.generated_code,
    node_tensors.outputs,
    node_tensors.inputs,
    node_tensors.attributes,
    precision_score.node_table,
    int8.in_inspector,
    why_not.why_not,
    inspector.placement,
    measured.in_inspector,
    kernel_details.lowered_to,
    node_history.history,
    inspector.nesting,
    precision.run_alone,
    inspector.cut_here,
)


def _draw_tab(page: Page) -> Children:
    """With no tab, the drawer is closed."""
    tab = next((tab for tab in TABS if tab.name == page.view.tab), TABS[0])
    return tab.draw(page) if page.view.tab else None


TAB_BODY = Panel("tab-body", _draw_tab, ("tab",))

PANELS: tuple[Panel, ...] = (
    header.PANEL,
    header.SHARE,
    verdict.PANEL,
    search.PANEL,
    steps.PANEL,
    caption.AWAITED,
    caption.NOTICES,
    colour_menu.PANEL,
    baseline_menu.PANEL,
    Panel(
        "inspector",
        lambda page: inspector.draw(page, SECTIONS),
        (*POSITION, "node", "opened", "done", "choices.measured"),
    ),
    Panel("tabs", lambda page: tab_bar.draw(page, TAB_GROUPS), ("tab", "progress"), is_urgent=True),
    TAB_BODY,
    dialogs.SHAPES,
)
