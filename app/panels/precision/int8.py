"""The int8 tab: which layers harm the outputs most, and where each one's input is clipped."""

from dash import Dash, html

from compiler_core.ir import Node
from compiler_core.options import RANGES
from compiler_core.passes.int8.evidence import Evidence, evidence_in
from compiler_core.passes.int8.layers import Layer
from compiler_core.passes.int8.quantize import Quantize
from compiler_core.passes.int8.scheme import rounder_name
from compiler_core.passes.int8.search import Trial

from ...drawing.labels import count, shorten
from ...session.state import NotReadyError, Page
from ...session.uploaded_values import FORMATS, label
from ..base import Children, PageOf, Tab, does, goes_to, recompiles, select_on_click
from ..lowered_program import may_have_program
from ..widgets.elements import (
    button,
    chosen,
    empty,
    facts,
    frame,
    invitation,
    link,
    primary,
    section,
    segments,
    sentence,
    stat,
    swatch,
    switcher,
)
from ..widgets.formatting import brief
from ..widgets.job_controls import number_field
from . import int8_figures
from .int8_figures import METHOD_COLOURS, percent

RANKING, TABLE, SEARCH = VIEWS = ("Ranking", "Table", "Search")


def draw(page: Page) -> Children:
    evidence = evidence_in(page.compilation.steps)
    if evidence is None:
        return _nothing(page)
    selected = layer_of(page.selected_itself, evidence)
    shown = selected or evidence.scheme.layers[evidence.outcome.ranking[0]]
    view = chosen(page, "int8", VIEWS)
    if view == TABLE:
        left = int8_figures.table(page, evidence, selected)
    elif view == SEARCH:
        left = int8_figures.trials(page, evidence)
    else:
        left = int8_figures.ranking(page, evidence, shown)
    parts = [html.Div(left), html.Div(int8_figures.histogram(page, evidence, shown))]
    bar = [switcher(page, "int8", VIEWS), _headline(evidence), *_settings(page, evidence)]
    return frame("int8", bar, html.Div(parts, className="int8-figures"), _side(evidence, shown))


def layer_of(node: Node | None, evidence: Evidence) -> Layer | None:
    """The layer that a node of any step is, is part of, or quantises the input of."""
    if node is None:
        return None
    layers, graph = evidence.scheme.layers.values(), evidence.scheme.graph
    name = node.name.removesuffix("/fused")
    named = (x for x in layers if name in (x.node.name, rounder_name(graph[x.data.node])))
    related = (x for x in layers if node.is_operator and {*x.node.origins} & {*node.origins})
    return next(named, None) or next(related, None)


def _nothing(page: Page) -> Children:
    compilation = page.compilation
    if compilation.is_external:
        return empty("Another compiler's graphs are taken as they are, so nothing is quantised.")
    if compilation.context.options.precision != "int8":
        about = "int8 calibrates each layer's range, and keeps harmful and slower layers in float16."
        return invitation(about, primary("Compile in int8", recompiles(precision="int8")), _calibration(page))
    step = next((each for each in compilation.steps if each.name == Quantize.name), None)
    if step is None:
        raise NotReadyError
    if step.reason:
        return empty(sentence(f"{step.name} has no result: {step.reason}"))
    hints = [each.hint for each in step.diagnostics]
    return empty(
        hints[0] if hints else "No layer was left to calibrate. Those that came quantised keep their scales."
    )


def _headline(evidence: Evidence) -> html.Div:
    outcome = evidence.outcome
    total = len(outcome.ranking)
    trouble = "out of time" if outcome.timed_out else "" if outcome.is_met else "over budget"
    trial = outcome.trial
    parts = [
        stat(f"{total - outcome.returned} of {total}", "in int8"),
        stat(percent(max(trial.errors)), "error", _measured(trial)) if trial else stat("unknown", "error"),
        html.Span(trouble, className="stat fails") if trouble else None,
    ]
    return html.Div(parts, className="stats")


def _measured(trial: Trial) -> str:
    return (
        f"The error is the worst on {trial.inputs}. "
        f"With a margin for others it is {percent(trial.bound)}, which must be within the budget."
    )


def _settings(page: Page, evidence: Evidence) -> list[Children]:
    methods = segments({name: recompiles(ranges=name) for name in RANGES}, [evidence.method])
    field = number_field("int8-field", "budget", 100 * evidence.outcome.budget)
    about = "How far the outputs may move. Enter compiles again."
    budget = html.Form(
        html.Label(["Budget", field, "%"], title=about), id="int8-budget", className="number-form"
    )
    return [methods, budget, _calibration(page)]


def _calibration(page: Page) -> html.Button:
    current = page.compilation.settings.calibration
    if current is None:
        about = f"One or more sets of inputs: {FORMATS}"
        return button("Calibrate on…", does("chooseValues", "calibration"), about)
    name = shorten(label(current), 18)
    return button(f"Drop {name}", recompiles(calibration=None), "Stop calibrating on these inputs")


def _side(evidence: Evidence, layer: Layer) -> list[Children]:
    name, seen = layer.node.name, evidence.histograms[layer.data]
    rows = [html.Tr([html.Th(title) for title in ("", "Range", "Clips", "Error")])]
    for method in RANGES:
        grid = seen.grid(method)
        figures = (
            "{:.3g} … {:.3g}".format(*grid.ends),
            percent(seen.clipped(grid)),
            percent(seen.error(grid)),
        )
        cells = [html.Td([swatch(METHOD_COLOURS[method]), method]), *map(html.Td, figures)]
        rows.append(html.Tr(cells, className="chosen" if method == evidence.method else ""))
    title = html.Div([link(brief(name), name, node=name), _fate(evidence, layer)], className="row")
    sets = count(evidence.sets, "generated input" if evidence.is_generated else "input")
    source = html.Small(f"Calibrated on {sets}.", className="warning" if evidence.is_generated else "muted")
    checked = html.Small(_measured(trial), className="muted") if (trial := evidence.outcome.trial) else None
    return [title, html.Table(html.Tbody(rows)), facts(_harms(evidence, layer)), source, checked]


def _fate(evidence: Evidence, layer: Layer) -> html.Span:
    if why := evidence.outcome.slower.get(layer.node.id):
        return html.Span("faster in fp16", className="tag changed", title=sentence(why))
    is_back = layer.node.id in evidence.returned
    return html.Span("back in fp16" if is_back else "int8", className="tag changed" if is_back else "tag")


def _harms(evidence: Evidence, layer: Layer) -> dict[str, Children]:
    outcome, id = evidence.outcome, layer.node.id
    if id not in outcome.estimates:
        return {"Harm": "not estimated, as time ran out"}
    measured = f", {percent(outcome.alone[id])} measured" if id in outcome.alone else ""
    return {
        "Rank": f"{outcome.ranking.index(id) + 1} of {len(outcome.ranking)} in harm",
        "Own error": percent(outcome.estimates[id].own),
        "At outputs": f"{percent(outcome.estimates[id].harm)} estimated{measured}",
    }


def in_inspector(page: Page, node: Node) -> Children:
    evidence = evidence_in(page.compilation.steps)
    layer = layer_of(node, evidence) if evidence else None
    if evidence is None or layer is None:
        return None
    grid = evidence.scheme.grids[layer.data]
    rows: dict[str, Children] = {
        "Layer": None if layer.node.name == node.name else brief(layer.node.name),
        "Computes": _fate(evidence, layer),
        "Input range": "{:.4g} … {:.4g}".format(*grid.ends) + f", by {evidence.method}",
        "Scale, zero": f"{grid.scale:.4g}, {grid.zero}",
        "Weight scales": "{:.3g} … {:.3g}".format(*layer.weight.scales.range) if layer.weight else None,
    }
    return section(
        "int8", facts(rows | _harms(evidence, layer)), button("Show histogram", goes_to(tab="int8"))
    )


def register(app: Dash, page_of: PageOf) -> None:
    select_on_click(app, int8_figures.RANKING_FIGURE)


TAB = Tab(
    "int8",
    "int8",
    draw,
    ("progress", "node", "theme", "choices.int8"),
    register=register,
    can_fill=may_have_program,
)
