"""The colouring that a page asks for, and its legend. Those here need more than a node to choose a colour."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping

from compiler_core.ir import Node
from compiler_core.metadef import Registry
from compiler_core.passes.graph.specialize import Specialize
from compiler_core.support.errors import PasslensError
from device_sim.profiles.measured_kernels import LINK

from ...drawing.colourings import COLOURINGS, Colouring, Swatch, by_family
from ...drawing.theme import HEAT
from ...session.state import NotReadyError, Page
from ..lowered_program import LoweredProgram
from ..measurements import matched_profile_of, measurements_of


def colouring_of(page: Page) -> Colouring:
    name = page.view.colour
    return _OF_A_PAGE[name](page) if name in _OF_A_PAGE else COLOURINGS.get(name, by_family)


def legend_of(page: Page, used: Mapping[str, str]) -> list[tuple[str, str]]:
    """A scale runs from the most to the least. What has no value comes last."""
    ranks = {"alarm": -1} | {colour: rank for rank, colour in enumerate(reversed(HEAT))} | {"grey": 99}
    return sorted(used.items(), key=lambda entry: (ranks.get(entry[1], len(HEAT)), entry[0]))


def by_change(page: Page) -> Colouring:
    diff = page.position.diff

    def colouring(node: Node, registry: Registry) -> Swatch:
        if node.id in diff.added:
            return "added", "teal"
        return ("changed", "ochre") if node.id in diff.changed else ("unchanged", "grey")

    return colouring


def by_time(page: Page) -> Colouring:
    """The simulated time of the kernel that a node ends in, so an early step shows where time will go."""
    try:
        lowered = LoweredProgram.of(page)
    except (NotReadyError, PasslensError):
        if measurements_of(page).profile:
            return by_measured_time(page)
        words = "still compiling" if page.session.is_compiling else "not simulated"
        return lambda node, registry: (words, "grey")
    times: dict[int, float] = defaultdict(float)
    for run in lowered.profile.kernels:
        times[run.node] += run.duration_us * run.repeats
    band, last = scale(max(times.values(), default=0), _round_time, _time), page.positions.steps[-1]

    def colouring(node: Node, registry: Registry) -> Swatch:
        final = last.counterpart(node, page.position)
        time = times.get(lowered.as_scheduled(final).id) if final else None
        return band(time) if time else ("no kernel", "grey")

    return colouring


def by_measured_time(page: Page) -> Colouring:
    try:
        matched = matched_profile_of(page)
    except NotReadyError:
        return lambda node, registry: ("still compiling", "grey")
    if matched is None:
        return lambda node, registry: ("no profile is open", "grey")
    # A collective's time is mostly waiting, and one such would leave a single colour for all the rest.
    own = [each.kernel.name for each in matched.slowest if each.kernel.unit != LINK] or matched.times
    band, time_of = scale(max(map(matched.times.__getitem__, own)), _round_time, _time), matched.time_of
    return lambda node, registry: band(time) if (time := time_of(node)) else ("no measured kernel", "grey")


def by_memory(page: Page) -> Colouring:
    """The bytes of a node's results. Before sizes are bound, those that `specialize` will give them."""
    bound = page.positions.at(Specialize.name)

    def measure(node: Node) -> int | None:
        size = _result_bytes(node)
        if size is None and bound and node.id in bound.after.index.by_id:
            return _result_bytes(bound.after.index.by_id[node.id])
        return size

    sizes = {id: measure(node) for id, node in page.position.after.index.by_id.items() if node.is_operator}
    band = scale(max(filter(None, sizes.values()), default=0), _round_bytes, _bytes)

    def colouring(node: Node, registry: Registry) -> Swatch:
        size = sizes.get(node.id)
        return ("size not known", "grey") if size is None else band(size)

    return colouring


def by_error(page: Page) -> Colouring:
    from ..precision import colours  # it brings the triage engine, which the first graph does not wait for

    return colours.by_error(page)


def scale(
    most: float, round_down: Callable[[float], float], write: Callable[[float], str]
) -> Callable[[float], Swatch]:
    """Bands of heat below the largest value. Each starts at a round number."""
    starts = [round_down(most or 1)]
    while len(starts) < len(HEAT) - 1:
        starts.append(round_down(starts[-1] * 0.49))
    words = [f"≥ {write(start)}" for start in starts] + [f"< {write(starts[-1])}"]
    bands = list(zip([*starts, -math.inf], zip(words, reversed(HEAT), strict=True), strict=True))
    return lambda value: next(swatch for start, swatch in bands if value >= start)


def _result_bytes(node: Node) -> int | None:
    with contextlib.suppress(PasslensError):
        descs = [desc for desc in node.outputs or () if desc]
        if descs and all(desc.is_static for desc in descs):
            return sum(desc.nbytes for desc in descs)
    return None


def _round_time(time_us: float) -> float:
    decade = 10.0 ** math.floor(math.log10(time_us))
    return decade * (3 if time_us >= 3 * decade else 1)


def _round_bytes(nbytes: float) -> float:
    return 2.0 ** math.floor(math.log2(nbytes))


def _time(time_us: float) -> str:
    return f"{time_us / 1000:,g} ms" if time_us >= 1000 else f"{time_us:g} µs"


def _bytes(nbytes: float) -> str:
    power = min(3, max(0, int(math.log2(nbytes)) // 10))
    return f"{nbytes / 1024**power:,g} {('B', 'KiB', 'MiB', 'GiB')[power]}"


_OF_A_PAGE = {
    "change": by_change,
    "time": by_time,
    "measured": by_measured_time,
    "memory": by_memory,
    "error": by_error,
}
