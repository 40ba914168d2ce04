"""The inspector: the selected node, section by section, or else the step as a whole."""

from collections import Counter
from collections.abc import Sequence

from dash import html

from compiler_core.ir import Node
from compiler_core.ir.diff import Diff, is_inserted
from compiler_core.metadef import Tier
from compiler_core.trace import GENERATED_CODE

from ...drawing.colourings import by_family
from ...drawing.groups import Item
from ...drawing.labels import count, fused_ops, is_kernel, shorten, title_of
from ...drawing.outline import key_of
from ...session.positions import TracePosition
from ...session.state import Page
from ..base import Children, Section, does, goes_to, recompiles
from ..passes.node_history import history
from ..passes.problems import problem_card
from ..passes.rule import reads_rule
from ..widgets.elements import (
    MARKS,
    and_more,
    breakable,
    button,
    empty,
    facts,
    icon_button,
    link,
    section,
    swatch,
)

MOST_LISTED = 12
JUMPS = ("Inputs", "Attributes", "Why not?", "Lowered to", "History")


def draw(page: Page, sections: Sequence[Section]) -> Children:
    if page.selected:
        drawn = [each(page, page.selected) for each in sections]
        return [_head(page, page.selected, page.position), _jumps(drawn), *drawn]
    if seen := page.positions.last_seen(page.view.node, page.position) if page.view.node else None:
        known, position = seen
        why = page.positions.why_absent(known, position, page.position)
        return [_head(page, known, position), empty(why), history(page, known, position)]
    return _overview(page)


def _jumps(sections: list[Children]) -> Children:
    """The inspector is several screens long, so a bar that stays in view leads to its main parts."""
    titles = [getattr(each, "data-section", None) for each in sections]
    buttons = [html.Button(title, **does("showSection", title)) for title in titles if title in JUMPS]
    return html.Nav(buttons, className="jumps") if len(buttons) > 2 else None


def _head(page: Page, node: Node, seen_at: TracePosition) -> html.Header:
    diff = page.position.diff if seen_at is page.position else Diff()
    kind = "added" if node.id in diff.added else "changed" if node.id in diff.changed else ""
    family, colour = by_family(node, page.compilation.registry)
    title = [
        swatch(colour),
        html.H2(node.op, className="clipped", title=node.op),
        html.Span(f"{MARKS[kind]} {kind}", className=f"tag {kind}") if kind else None,
        icon_button("close", "Deselect (Esc)", does("deselect")),
    ]
    metadef = page.compilation.registry.find(node.op, node.opset)
    if metadef is None:
        about = "unknown op"
    elif metadef.tier is Tier.EXTERNAL:
        about = f"{family} · {metadef.tier}"
    else:
        about = f"{family} · {metadef.tier} · version {metadef.schema.version}"
    return html.Header(
        [
            html.Div(title, className="inspector-title"),
            html.Div(breakable(node.name), className="node-name"),
            html.Div(about, className="muted") if node.is_operator else None,
            _made_from(page, node, seen_at),
            _made_by(page, node, seen_at),
            _written_at(node),
        ],
        className="inspector-head",
    )


def _written_at(node: Node) -> Children:
    scope = "/".join(node.scope)
    rows = {
        "scope": scope if scope not in node.name else "",
        "line": html.Code(node.line, title="The Python that built it") if node.line else None,
    }
    return facts(rows) if any(each not in (None, "") for each in rows.values()) else None


def _made_from(page: Page, node: Node, seen_at: TracePosition) -> Children:
    """The source's nodes and, in a kernel, the conversions among them."""
    first = page.positions.steps[0]
    is_fused = is_kernel(node, page.compilation.registry) and not is_inserted(node)
    parts: dict[str, Children] = {}
    for member in (fused_ops(node) if is_fused else None) or [node]:
        if is_fused and is_inserted(member):
            parts[member.name] = link(title_of(member), member.name, node=member.name, open=key_of(node))
            continue
        for source in filter(None, map(first.after.index.by_name.get, member.origins)):
            if seen_at.counterpart(source, first):  # another compiler's rewrite may have only dropped it
                there = {"step": first.step.name, "node": source.name}
                parts[source.name] = link(title_of(source), source.name, **there)
    is_itself = list(parts) == [node.name] and first.after.index.by_name[node.name].op == node.op
    if not node.is_operator or not parts or is_itself:
        return None
    shown = list(parts.values())[: MOST_LISTED if len(parts) > MOST_LISTED + 2 else None]
    more = f" and {len(parts) - len(shown)} more" if len(shown) < len(parts) else ""
    joined = [part for each in shown for part in (" + ", each)][1:]
    return html.Div(
        ["inserted next to " if is_inserted(node) else "from ", *joined, more], className="made-from"
    )


def _made_by(page: Page, node: Node, seen_at: TracePosition) -> Children:
    making = seen_at.provenance.arrivals(node.id, 0, seen_at.end)
    if not making:
        return None
    there = page.positions.view_at(making[0].time)
    rule = link(making[0].rule, "Show the rewrite that made it", node=node.name, **there)
    return html.Div(["made by ", rule, f" in {there['step']}"], className="made-by")


def problems(page: Page, node: Node) -> Children:
    found = [each for each in page.positions.problems(page.position) if each.node == node.name]
    cards: list[Children] = [problem_card(each) for each in found]
    if node.outputs is None and not any(each.is_error for each in found):
        cards.append(
            html.P("Not inferred, because a node before it, or in it, is invalid.", className="muted")
        )
    return html.Section(cards, className="section") if cards else None


def placement(page: Page, node: Node) -> Children:
    place = node.placement
    device = place.device if place else node.device
    has_several = device or any(each.device for each in page.position.after.graph)
    rows: dict[str, Children] = {
        "inserted": node.note,
        "device": str(device) if has_several else "",
        "side stream": f"{node.side_stream}, as its builder asked" if node.side_stream else "",
    }
    if place:
        rows |= {"unit": place.unit, "kernel": place.kernel, "stream": place.stream, "why": place.reason}
    return section("Where it runs", facts(rows)) if place or any(rows.values()) else None


def nesting(page: Page, node: Node) -> Children:
    key = key_of(node)
    rows: dict[str, Children] = {}
    outline = page.position.after.outline
    if around := [_around(outline.items[each]) for each in outline.around(key)]:
        rows["inside"] = html.Div(around, className="chain")
    for name, body in node.bodies.items():
        if is_kernel(node, page.compilation.registry):
            links = [link(each.op, each.name, node=each.name, open=key) for each in body.operators]
            rows[name] = html.Div(links, className="chain")
        else:
            rows[name] = link(count(len(body.operators), "op"), "Open it on the canvas", open=key)
    enter = button("Enter", goes_to(inside=key, node="", focus=0), "Draw only its body (E)")
    return section("Nesting", facts(rows), enter if node.bodies else None) if rows else None


def generated_code(page: Page, node: Node) -> Children:
    """The inspector is too narrow for the code itself."""
    step = page.position.step
    if not (text := step.details.get(GENERATED_CODE, {}).get(node.name)):
        return None
    there = reads_rule(step.name, node.name)
    lines = link(count(len(text.splitlines()), "line"), "Read them in the Rule tab", rewrite=0, **there)
    return section("Generated code", lines)


def _around(item: Item) -> html.Button:
    if isinstance(item, Node):
        return link(title_of(item), item.name, node=item.name)
    return link(shorten(item.title), "Close this group", close=key_of(item), node="")


def cut_here(page: Page, node: Node) -> Children:
    """A cut names a tensor of the source, so that is where the node's result must come from."""
    source = page.compilation.source.graph
    if not node.is_operator or node.id not in source.nodes or page.compilation.source.is_opaque:
        return None
    tensors = [name for name in source[node.id].tensor_names if name]
    hint = f"Compile only what {', '.join(tensors)} needs"
    return html.Section(button("Cut the graph here", recompiles(outputs=tensors), hint), className="section")


def _overview(page: Page) -> Children:
    graph, position = page.position.after.graph, page.position
    found = page.positions.problems(position)
    errors = [problem_card(each, with_node=True) for each in found if each.is_error][:MOST_LISTED]
    head = [
        html.Div(html.H2(page.compilation.name, className="clipped"), className="inspector-title"),
        html.Div("Click a node to see its tensors, and what each step did to it.", className="muted"),
    ]
    return [
        html.Header(head, className="inspector-head"),
        section("Errors", *errors) if errors else None,
        section("Inputs", *_boundary(page, graph.input_nodes)) if graph.inputs else None,
        section("Outputs", *_boundary(page, graph.output_nodes)),
        section("Operators", *_op_counts(page)) if graph.operators else None,
    ]


def _boundary(page: Page, nodes: list[Node]) -> list[Children]:
    rows: list[Children] = []
    for node in nodes[:MOST_LISTED]:
        desc = next(iter(node.outputs or page.position.after.graph.input_descs(node)), None)
        name = link(shorten(node.attrs["name"], 22, keep_end=True), node.attrs["name"], node=node.name)
        rows.append(
            html.Div(
                [name, html.Span(str(desc or "not inferred"), className="figure")], className="row boundary"
            )
        )
    return [*rows, and_more(len(nodes), len(rows))]


def _op_counts(page: Page) -> list[Children]:
    """How many there are of each op, and how the step changed that."""
    operators = page.position.after.graph.operators
    now = Counter(node.op for node in operators)
    before = Counter(node.op for node in page.position.before.graph.operators)
    examples = {node.op: node for node in reversed([*operators, *page.position.before.graph.operators])}
    ops = sorted(examples, key=lambda op: (now[op] == before[op], -now[op], -before[op], op))
    rows: list[Children] = []
    for op in ops[: 2 * MOST_LISTED]:
        grown = now[op] - before[op]
        cells = [
            swatch(by_family(examples[op], page.compilation.registry)[1]),
            link(shorten(op), "Go to the first", node=examples[op].name) if now[op] else html.S(shorten(op)),
            html.Span(f"{grown:+,}".replace("-", "−"), className="added" if grown > 0 else "removed")
            if grown
            else None,
            html.Span(f"{now[op]:,}", className="figure"),
        ]
        rows.append(html.Div(cells, className="row census"))
    return [*rows, and_more(len(ops), len(rows))]
