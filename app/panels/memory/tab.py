"""The Memory tab: where each activation lies and for how long, and one buffer up close."""

from collections.abc import Sequence
from dataclasses import replace

from dash import Dash, html

from compiler_core.backend.views import is_view
from compiler_core.ir import CONSTANT, Node, Ref
from compiler_core.program import ArenaBuffer, MemoryPlan

from ...drawing.labels import count
from ...session.state import Page
from ..base import Children, PageOf, Tab, goes_to, select_on_click
from ..lowered_program import LoweredProgram, may_have_plan
from ..widgets.elements import and_more, chosen, empty, frame, link, segments, stat, switcher
from ..widgets.formatting import brief, size
from ..widgets.plotting import MOST_MARKS
from . import arena_run, figures, overlaps
from .usage import earlier_owners, end_of, live_at, live_bytes

VIEWS = ("Buffers", "Live bytes", arena_run.RUN)
MOST_LISTED = 12
HOW_TO_READ = "Buffers at one height use the same bytes in turn. Their colour tells what writes them."


def draw(page: Page) -> Children:
    lowered = LoweredProgram.planned(page)
    views = VIEWS[:2] if page.compilation.is_external else VIEWS  # another compiler's ops cannot be run
    if not lowered.memory.buffers:
        return empty(
            "There are no buffers to show: no kernel runs on the device, and nothing is copied to it."
        )
    if chosen(page, "memory", views) == arena_run.RUN:
        rest, main, side = arena_run.draw(lowered)
        return frame("memory", [switcher(page, "memory", views), *rest], main, side)
    outside = _outside(lowered.memory)
    devices, shown = lowered.memory.devices, _device_shown(lowered)
    lowered = replace(lowered, memory=lowered.memory.by_device[shown])
    live = live_bytes(lowered.memory, len(lowered.program.tasks))
    figure = figures.buffers if chosen(page, "memory", views) == "Buffers" else figures.curve
    stats = [*_headline(lowered.memory), *outside]
    stats += [overlaps.tag(page, lowered.memory)] if page.compilation.is_external else []
    if lowered.program.partial:
        reasons = "\n".join(lowered.program.partial[:MOST_LISTED])
        stats.append(html.Span("partial", className="tag warning", title=reasons))
    bar = [switcher(page, "memory", views), html.Div(stats, className="stats")]
    if devices:
        actions = {f"Device {each}": goes_to(choices={"arena": str(each)}, node="") for each in devices}
        bar.insert(1, segments(actions, [f"Device {shown}"]))
    return frame("memory", bar, figure(lowered, live), [*overlaps.listed(page), *_side(lowered, live)])


def _device_shown(lowered: LoweredProgram) -> int:
    """The one that was chosen, unless the selected node's buffers are all on others."""
    devices = [each.device for each in lowered.buffers] or list(lowered.memory.by_device)
    return int(chosen(lowered.page, "arena", list(map(str, devices))))


def _headline(memory: MemoryPlan) -> list[Children]:
    peak, bound, apart = memory.peak_bytes, memory.lower_bound_bytes, memory.no_reuse_bytes
    return [
        stat(size(peak), "planned peak", f"{peak:,} B of activations and workspaces."),
        stat(
            size(bound),
            "lower bound",
            f"{bound:,} B are live at once. The peak is {peak / bound:.3f} times that.",
        ),
        stat(size(apart), "without reuse", f"{apart:,} B. The peak is {peak / apart:.1%} of that."),
    ]


def _outside(memory: MemoryPlan) -> list[Children]:
    parts = {
        "weights": (memory.weight_bytes, "They are loaded once, and lie outside the arena."),
        "KV cache": (memory.cache_bytes, "It stays on the device, and each run appends to it in place."),
    }
    return [stat(size(count), name, f"{count:,} B. {why}") for name, (count, why) in parts.items() if count]


def _side(lowered: LoweredProgram, live: Sequence[int]) -> list[Children]:
    if lowered.buffers:
        return [part for each in lowered.buffers[:MOST_LISTED] for part in _details(lowered, each)]
    peak = live.index(max(live))
    task, buffers = lowered.program.tasks[peak], live_at(lowered.memory, peak)
    during = _node_link(task.name, lowered.index.by_id[task.node].name)
    total = len(lowered.memory.buffers)
    drawn = f"The {MOST_MARKS:,} largest of {total:,} buffers are drawn." if total > MOST_MARKS else ""
    return [
        html.P(_why_no_buffer(lowered)) if lowered.page.view.node else None,
        html.H3(f"▼ Live at the peak: {count(len(buffers), 'buffer')}"),
        *_listed([_buffer_row(lowered, each, each.size) for each in buffers[:MOST_LISTED]], len(buffers)),
        html.Small([f"During task {peak:,}, ", during], className="muted"),
        html.Small(f"{HOW_TO_READ} {drawn}", className="muted"),
    ]


def _why_no_buffer(lowered: LoweredProgram) -> list[Children]:
    node = lowered.selected
    if node is None:
        why = lowered.why_no_kernel()
    elif node.op == CONSTANT:
        why = "It is lowered to a weight, and weights live outside the arena."
    else:
        why = "Its result is never in the device's arena."
    return [html.Strong(brief(lowered.page.view.node)), html.Br(), why]


def _details(lowered: LoweredProgram, buffer: ArenaBuffer) -> list[Children]:
    head = [
        html.Strong(brief(buffer.name), className="clipped", title=buffer.name),
        html.Span(size(buffer.size), className="figure"),
    ]
    place = f"Offset {buffer.offset:,}, tasks {buffer.first:,} to {end_of(buffer) - 1:,}"
    tensors = [_tensor_row(lowered, buffer, ref) for ref in buffer.tensors[:MOST_LISTED]]
    earlier = earlier_owners(lowered.memory, buffer)
    owners = [_buffer_row(lowered, each, shared) for each, shared in earlier[:MOST_LISTED]]
    return [
        html.Div(head, className="row"),
        html.Small(place, className="muted"),
        *([html.H3("Tensors"), *_listed(tensors, len(buffer.tensors))] if tensors else []),
        html.H3("Had its bytes before"),
        *(
            _listed(owners, len(earlier))
            or [html.Small("Nothing: it is their first user.", className="muted")]
        ),
    ]


def _how_shared(lowered: LoweredProgram, node: Node) -> str:
    if is_view(node):
        return "view"
    if lowered.page.compilation.is_external:
        return "shared"
    return "part" if node.placement and node.placement.overwrites is None else "in place"


def _tensor_row(lowered: LoweredProgram, buffer: ArenaBuffer, ref: Ref) -> html.Div:
    node = lowered.index.by_id[ref.node]
    how = "" if ref == buffer.tensors[0] else _how_shared(lowered, node)
    name = [
        _node_link(node.tensor_names[ref.output], node.name),
        html.Span(how, className="tag") if how else None,
    ]
    return html.Div(
        [html.Div(name, className="row"), html.Small(str(node.desc(ref.output)), className="muted")]
    )


def _buffer_row(lowered: LoweredProgram, buffer: ArenaBuffer, nbytes: int) -> html.Div:
    name = _node_link(buffer.name, lowered.writer(buffer).name)
    return html.Div([name, html.Span(size(nbytes), className="figure")], className="row")


def _node_link(text: str, node: str) -> Children:
    return link(brief(text), text, node=node)


def _listed(rows: list[html.Div], total: int) -> list[Children]:
    return [*rows, and_more(total, len(rows))] if rows else []


def register(app: Dash, page_of: PageOf) -> None:
    select_on_click(app, figures.BUFFERS)
    select_on_click(app, figures.LIVE)
    app.server.register_blueprint(arena_run.routes(page_of))


CHOICES = tuple(f"choices.{name}" for name in ("memory", "arena", "assertions", "memoryStamp"))
TAB = Tab(
    "memory",
    "Memory",
    draw,
    ("done", "node", "theme", *CHOICES),
    register=register,
    can_fill=may_have_plan,
    view_title="Plan",
)
