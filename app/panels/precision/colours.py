"""Colouring the graph by each node's error."""

import math

from compiler_core.execute.metrics import DISTANCE_BELOW
from compiler_core.ir import Node
from compiler_core.metadef import Registry

from ...drawing.colourings import Colouring, Swatch
from ...session.state import Page
from .jobs import measurements_of

# The legend sorts by these words.
BANDS = (
    (1e-5, "< 0.001%", "slate"),
    (1e-3, "< 0.1%", "teal"),
    (1e-2, "< 1%", "olive"),
    (DISTANCE_BELOW, "< 5%", "ochre"),
    (math.inf, "> 5%", "rust"),
)


def swatch_of(distance: float) -> Swatch:
    return next(
        ((words, colour) for below, words, colour in BANDS if distance < below), ("NaN or inf", "alarm")
    )


def by_error(page: Page) -> Colouring:
    measurement = measurements_of(page).measurement(page.view.step)
    errors = measurement.by_node if measurement else {}

    def colouring(node: Node, registry: Registry) -> Swatch:
        return swatch_of(errors[node.id].metrics.distance) if node.id in errors else ("not measured", "grey")

    return colouring
