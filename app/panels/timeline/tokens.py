"""The Timeline's Tokens view: a decoder's time to the first token, and its speed as the cache grows."""

import threading

from dash import html
from flask import Blueprint

from ...analysis.generation import Generation, PhaseSpeed, generation, own_speed
from ...loading.input_shapes import read_dims
from ...session.job_store import BackgroundJob, JobCache, JobStore
from ...session.requests import Json, requested_view
from ...session.state import Page
from ..base import Children, PageOf, does, recompiles
from ..widgets.elements import button, empty, sentence, stat
from ..widgets.formatting import microseconds, size
from ..widgets.job_controls import follow, working
from ..widgets.plotting import graph, key_entry, line, tooltip

TOKENS = "Tokens"
JOBS = JobStore(lambda page: JobCache[BackgroundJob[Generation]](1))
_starting = threading.Lock()


def job_of(page: Page, again: bool = False) -> BackgroundJob[Generation]:
    """Looking at the view starts the work."""
    jobs, compilation = JOBS.of(page), page.compilation
    with _starting:
        if TOKENS not in jobs or (again and not jobs[TOKENS].is_running):
            jobs[TOKENS] = BackgroundJob(lambda cancel, progress: generation(compilation, cancel, progress))
        return jobs[TOKENS]


def headline(page: Page) -> list[Children]:
    speed = own_speed(page.compilation)
    if speed is None:
        return []
    about = sentence(f"{speed.phase}: {speed.why}")
    if speed.phase.cached:
        return [stat(f"{speed.tokens_per_s:,.0f}", f"tokens/s after {speed.phase.cached:,}", about)]
    return [html.Span(f"First token from {speed.phase.tokens:,}:", title=about, className="muted")]


def draw(page: Page) -> tuple[Children, Children]:
    """The main part and the side."""
    job = job_of(page)
    if job.is_running:
        return empty(working(job, "tokens", "timeline")), None
    if (found := job.result) is None:
        why = html.P(sentence(f"The other lengths were not simulated: {job.stopped}"))
        return empty(html.Div([why, button("Try again", does("timeline", "again"))])), None
    side = [part for each in (found.prefill, *found.decode) if each for part in _described(page, each)]
    return _curve(page, found), side


def _curve(page: Page, found: Generation) -> Children:
    if not found.decode:
        return empty("This model fixes its lengths, so it has only one speed.")
    lengths, colours = [each.phase.cached for each in found.decode], page.colours
    simulated = {
        "mode": "lines+markers",
        "x": lengths,
        "y": [each.tokens_per_s for each in found.decode],
        "line": {"color": colours["accent"]},
        "hoverinfo": "text",
        "hovertext": [tooltip(f"{x.tokens_per_s:,.0f} tokens/s", str(x.phase), x.why) for x in found.decode],
    }
    limit = line(colours["faint"], lengths, [each.most_tokens_per_s for each in found.decode], dash="dot")
    layout = {
        "xaxis": {"type": "log", "tickvals": lengths, "ticktext": [f"{each:,} cached" for each in lengths]},
        "yaxis": {"rangemode": "tozero", "tickformat": ",d", "ticksuffix": " tokens/s"},
    }
    rate = page.compilation.target.device.memory.dram_gb_per_s
    key = [
        key_entry("simulated", "circle", "accent"),
        key_entry(f"what the weights' and the cache's bytes allow, at {rate:,.0f} GB/s", "dot", "faint"),
    ]
    return graph(page, "tokens-figure", [limit, simulated], layout, key)


def _described(page: Page, speed: PhaseSpeed) -> list[Children]:
    tokens, cached = speed.phase
    title = f"After {cached:,} tokens" if cached else f"First token, from {tokens:,}"
    figure = f"{speed.tokens_per_s:,.0f} tokens/s" if cached else microseconds(speed.latency_us)
    is_shown = speed.phase == page.compilation.inputs.sizes.phase
    lengths = {"decode": cached, "prefill": None} if cached else {"prefill": tokens, "decode": None}
    opens = recompiles(**lengths, dim=_other_dims(page), input_shape={}, inputs=None)
    name = (
        html.Strong(title)
        if is_shown
        else html.Button(title, className="link", title="Compile for this", **opens)
    )
    needs = (
        f"{size(speed.weight_bytes)} of weights and {size(speed.cache_bytes)} of cache "
        f"take DRAM {microseconds(speed.least_us)}."
    )
    return [
        html.Div([name, html.Span(figure, className="figure")], className="row"),
        html.Small(f"{sentence(speed.why)} {needs}", className="muted"),
    ]


def _other_dims(page: Page) -> str | None:
    """The sizes that the user has named and that no phase sets, such as the batch's."""
    decoder = page.compilation.inputs.sizes.decoder
    lengths = set(map(repr, (*decoder.tokens, *decoder.cached, *decoder.total))) if decoder else set()
    dims = read_dims(page.compilation.settings.dim)
    return ",".join(f"{name}={size}" for name, size in dims.items() if name not in lengths) or None


def add_routes(api: Blueprint, page_of: PageOf) -> None:
    @api.post("/<action>")
    def act(action: str) -> Json:
        page = page_of(requested_view())
        job = job_of(page, again=action == "again") if page.compilation.done else None
        return follow(action, {"tokens": job})
