"""The menu under the canvas that chooses what the colours mean."""

import dash_mantine_components as dmc

from ...session.state import Page
from ..base import Children, Panel, goes_to
from ..measurements import measurements_of
from ..widgets.menus import item, menu

HINTS = {
    "family": "The kind of op",
    "change": "What this step added or changed",
    "dtype": "Of its first result",
    "format": "Of its first result",
    "unit": "The part of the chip that runs it",
    "device": "Which of several devices it is on",
    "time": "Of the kernel that it is lowered to; simulated",
    "measured": "The time of its kernel in a real profile",
    "memory": "The bytes of its results",
    "error": "Its distance from the source model; runs the model",
}


def draw(page: Page) -> Children:
    current = page.view.colour if page.view.colour in HINTS else "family"
    items = [
        item(
            name,
            goes_to(colour=name, **({"tab": "precision"} if name == "error" else {})),
            hint,
            name == current,
        )
        for name, hint in HINTS.items()
        if name != "measured" or name == current or measurements_of(page).profile
    ]
    label = {"time": "simulated time", "measured": "measured time"}.get(current, current)
    return menu(
        "colour-menu", f"Colour: {label}", "What the colours mean (V)", [dmc.MenuLabel("Colour by"), *items]
    )


PANEL = Panel("colours", draw, ("colour", "choices.measured"))
