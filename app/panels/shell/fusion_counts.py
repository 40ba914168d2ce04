"""Below the steps: how often each of ATC's own fusion passes matched, and how often it was applied."""

from dash import html

from compiler_core.adapters.ge.fusion_result import FusionCount, totals

from ...loading.switches import ATC_NAMES
from ...session.state import Page
from ..base import Children
from ..measurements import measurements_of

MOST_LISTED = 200


def draw(page: Page) -> Children:
    if (fusions := measurements_of(page).fusions) is None:
        return None
    stages = page.compilation.compiler.source.stages
    counts = totals(fusions, stages[-1].graph_name if stages else "")
    applied = sum(bool(each.applied) for each in counts)
    about = "From fusion_result.json: applied / matched. It leaves out the passes that are switched off."
    head = html.Summary(f"ATC’s fusions: {applied:,}/{len(counts):,}", title=about)
    rows = html.Div([_row(page, each) for each in counts[:MOST_LISTED]], className="rules")
    return html.Details([head, rows], id="fusion-counts", className="no-ops", open=True, key="fusion counts")


def _row(page: Page, count: FusionCount) -> html.Div:
    title = f"{count.name}, in {count.section}: applied to {count.applied:,} of {count.matched:,} matches."
    rules = ATC_NAMES.get(count.name, ())
    if ours := [x for step in page.compilation.steps for x in step.rule_counts if x.rule.name in rules]:
        applied, matched = sum(each.applied for each in ours), sum(each.matched for each in ours)
        title += f"\nOur {' and '.join(rules)}: {applied:,} of {matched:,}."
    cells = [
        html.Span(count.name, className="clipped" if count.applied else "clipped muted"),
        html.Span(f"{count.applied:,}/{count.matched:,}", className="figure"),
    ]
    return html.Div(html.Div(cells, className="rule-name", title=title), className="rule")
