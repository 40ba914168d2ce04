"""Places boxes and routes the lines between them, with Graphviz's `dot`.

`dot` is given numbers only. So no name from a model can reach it, and the layers of a transformer, which
differ in nothing but names, share one cached layout.
"""

import json
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import pygraphviz

Point = tuple[float, float]
Size = tuple[int, int]

POINTS_PER_INCH = 72
LINE_HEIGHT = 12
WOBBLE = 8  # a vertical line that strays less than this is straightened
TALL = 60  # by this much more than its neighbour
HUB = 4  # ranks that read one box
SPINE_WEIGHT = 40  # keeps the longest path straight, so that shortcuts bend around it

_graphviz = threading.Lock()  # it keeps global state


class Link(NamedTuple):
    source: int
    target: int
    label_width: int = 0
    label_lines: int = 1


@dataclass(frozen=True)
class Route:
    points: tuple[Point, ...]  # the start, the control points of a quadratic B-spline, and the end
    label: Point | None


@dataclass(frozen=True)
class Layout:
    """The origin is at the top left."""

    width: float
    height: float
    centres: tuple[Point, ...]
    routes: tuple[Route, ...]


@lru_cache(maxsize=256)
def lay_out(sizes: tuple[Size, ...], links: tuple[Link, ...]) -> Layout:
    """The links that leave a box do so from left to right in the order given, unless it is a hub."""
    with _graphviz:
        graph = pygraphviz.AGraph(string=_dot_source(sizes, links))
        try:
            drawn = json.loads(graph.draw(format="json0", prog="dot", args="-q"))
        finally:
            graph.close()
    width, height = map(float, drawn["bb"].split(",")[2:])
    boxes = sorted(drawn.get("objects", ()), key=lambda box: int(box["name"]))
    centres = tuple(_point(box["pos"], height) for box in boxes)
    edges = {int(edge["id"]): edge for edge in drawn.get("edges", ())}
    routes = (
        _route(edges[index], height, _straight(link, centres, sizes), link.label_width)
        for index, link in enumerate(links)
    )
    return _with_loose_ends_pulled_in(Layout(width, height, centres, tuple(routes)), sizes, links)


def depths(count: int, links: tuple[Link, ...]) -> list[int]:
    """The longest path to each box. Boxes come in the order of flow, and links against it are ignored."""
    depth = [0] * count
    for link in sorted(links):
        if link.source < link.target:
            depth[link.target] = max(depth[link.target], depth[link.source] + 1)
    return depth


def _with_loose_ends_pulled_in(layout: Layout, sizes: tuple[Size, ...], links: tuple[Link, ...]) -> Layout:
    """`dot` centres boxes on their rank. Beside a tall one, a box with one line slides along that line."""
    tallest: dict[float, int] = defaultdict(int)
    for (_, y), (_, height) in zip(layout.centres, sizes, strict=True):
        tallest[y] = max(tallest[y], height)
    lines = Counter(box for link in links for box in link[:2])
    centres, routes = list(layout.centres), list(layout.routes)
    for index, link in enumerate(links):
        for box, sign in ((link.source, 1), (link.target, -1)):
            (x, y), height = centres[box], sizes[box][1]
            if lines[box] == 1 and tallest[y] - height > TALL:
                end = y + sign * tallest[y] / 2
                centres[box] = x, end - sign * height / 2
                points = routes[index].points[::sign]
                kept = [point for point in points[1:-1] if sign * (point[1] - end) > 0]
                routes[index] = Route(((x, end), *kept, points[-1])[::sign], routes[index].label)
    return Layout(layout.width, layout.height, tuple(centres), tuple(routes))


def _dot_source(sizes: tuple[Size, ...], links: tuple[Link, ...]) -> str:
    spine = _spine(len(sizes), links)
    # Labels take a rank of their own, which halves `ranksep`. The limits bound the time on dense graphs.
    ranksep = 0.26 if any(link.label_width for link in links) else 0.42
    lines = [
        f"graph [nodesep=0.3, ranksep={ranksep}, nslimit=8, mclimit=0.5]",
        'node [shape=box, fixedsize=true, label=""]',
        "edge [dir=none]",
    ]
    hubs = _hubs(len(sizes), links)
    for index, (width, height) in enumerate(sizes):
        size = f"width={width / POINTS_PER_INCH:.4f}, height={height / POINTS_PER_INCH:.4f}"
        lines.append(f"{index} [{size}{'' if index in hubs else ', ordering=out'}]")
    for index, link in enumerate(links):
        weight = SPINE_WEIGHT if link[:2] in spine else 1
        lines.append(f"{link.source} -> {link.target} [id={index}, weight={weight}{_blank_label(link)}]")
    return "digraph {\n" + "\n".join(lines) + "\n}"


def _hubs(count: int, links: tuple[Link, ...]) -> set[int]:
    """Boxes that are read all along the flow. Their lines are no branches, and tangle if kept in order."""
    depth = depths(count, links)
    ranks = Counter(source for source, _ in {(link.source, depth[link.target]) for link in links})
    return {box for box, number in ranks.items() if number >= HUB}


def _blank_label(link: Link) -> str:
    if not link.label_width:
        return ""
    size = f'WIDTH="{link.label_width}" HEIGHT="{2 + LINE_HEIGHT * link.label_lines}"'
    return f', label=<<TABLE BORDER="0" FIXEDSIZE="TRUE" {size}><TR><TD></TD></TR></TABLE>>'


def _spine(count: int, links: tuple[Link, ...]) -> set[tuple[int, int]]:
    depth = depths(count, links)
    tight = [link for link in links if depth[link.target] == depth[link.source] + 1]
    above = {link.target: link.source for link in reversed(tight)}  # of equally long branches, the first
    box = max(range(count), key=depth.__getitem__, default=0)
    spine = set()
    while box in above:
        spine.add((above[box], box))
        box = above[box]
    return spine


def _point(text: str, height: float) -> Point:
    x, y = text.split(",")
    return float(x), height - float(y)


def _route(edge: dict[str, Any], height: float, straight: tuple[Point, Point], label_width: int) -> Route:
    """`dot` gives cubic curves. Two quadratic ones, which the canvas can draw, come close to each."""
    label = _point(edge["lp"], height) if "lp" in edge else None
    cubic = [_point(text, height) for text in edge.get("pos", "").split()]  # it fails to route a rare edge
    (x0, y0), (x1, y1) = straight
    if not cubic or (abs(x0 - x1) < 1 and y0 < y1 and all(abs(x - x0) < WOBBLE for x, _ in cubic)):
        return Route(straight, label and (x0 + label_width / 2, label[1]))
    controls = []
    for start in range(0, len(cubic) - 1, 3):
        first, second, third, last = cubic[start : start + 4]
        controls += [_towards(first, second), _towards(last, third)]
    return Route((cubic[0], *controls, cubic[-1]), label)


def _towards(end: Point, control: Point) -> Point:
    return end[0] + 0.75 * (control[0] - end[0]), end[1] + 0.75 * (control[1] - end[1])


def _straight(link: Link, centres: tuple[Point, ...], sizes: tuple[Size, ...]) -> tuple[Point, Point]:
    (x0, y0), (x1, y1) = centres[link.source], centres[link.target]
    return (x0, y0 + sizes[link.source][1] / 2), (x1, y1 - sizes[link.target][1] / 2)
