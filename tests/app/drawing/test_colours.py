"""The palette under each kind of colour blindness, and the colourings."""

import pytest

from passlens.drawing import colourings, theme
from passlens.drawing.theme import HEAT, colours
from passlens.panels.canvas.colouring import colouring_of, legend_of
from passlens.panels.shell.colour_menu import HINTS
from tests.helpers.colour_vision import VISIONS, closest, contrast, seen
from tests.helpers.page import page_of

APART = 5  # in Oklab; more than twice what can just be noticed
HUES = [name for name in theme._HUES if name not in HEAT]


def swatches(compilation, **view):
    page = page_of(compilation, **view)
    colouring = colouring_of(page)
    return {node.name: colouring(node, compilation.registry) for node in page.position.after.graph.operators}


def test_the_simulation_confuses_red_and_green():
    pair = {"red": "#b8326b", "green": "#0b8265"}
    assert closest(pair, "deutan")[0] < 2 < 20 < closest(pair, "normal")[0]


@pytest.mark.parametrize("vision", VISIONS)
@pytest.mark.parametrize("mode", ["light", "dark"])
@pytest.mark.parametrize("names", [HUES, [*HEAT, "grey"], ["added", "changed", "removed"]])
def test_colours_that_stand_together_can_be_told_apart(names, mode, vision):
    distance, *pair = closest({name: colours(mode)[name] for name in names}, vision)
    assert distance >= APART, pair


def test_text_can_be_read_on_every_fill_and_surface():
    assert all(contrast(colours("light")[name], "#ffffff") >= 4.5 for name in (*HUES, *HEAT))
    for named in map(colours, ("light", "dark")):
        for name in ("text", "muted", "accent", "added", "changed", "removed", "error"):
            assert contrast(named[name], named["surface"]) >= 4.5, name


def test_heat_grows_lighter():
    lightness = [seen(colours("light")[name], "normal")[0] for name in HEAT]
    assert lightness[0] == min(lightness) and lightness[-1] == max(lightness)


@pytest.mark.parametrize("table", [colourings._DTYPES, colourings._FORMATS])
def test_no_two_dtypes_or_formats_share_a_colour(table):
    assert len(set(table.values())) == len(table)


@pytest.mark.parametrize("colour", HINTS)
@pytest.mark.parametrize("step", ["import", "plan_memory"])
def test_each_colouring_gives_each_meaning_a_colour_of_its_own(tour, colour, step):
    used = set(swatches(tour, colour=colour, step=step).values())
    assert (
        len({colours("dark")[name] for _, name in used}) == len({meaning for meaning, _ in used}) == len(used)
    )


def test_the_slowest_kernel_is_hottest_and_so_are_the_nodes_that_it_is_made_of(tour):
    slowest = max(tour.simulate().kernels, key=lambda run: run.duration_us)
    found = swatches(tour, colour="time", step="import")
    words, colour = found[slowest.origins[0]]
    assert colour == HEAT[-1] and float(words.split()[1]) <= slowest.duration_us
    legend = legend_of(page_of(tour), dict(found.values()))
    starts = [float(words.split()[1]) for words, _ in legend if words.startswith("≥")]
    assert legend[0] == (words, colour) and starts == sorted(starts, reverse=True)


def test_memory_bands_hold_their_nodes(tour):
    graph = tour.steps[-1].graph
    for name, (words, _) in swatches(tour, colour="memory", step="plan_memory").items():
        sign, number, unit = words.split()
        bound = float(number) * {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}[unit]
        assert (sum(desc.nbytes for desc in graph.find(name).outputs) >= bound) == (sign == "≥")
