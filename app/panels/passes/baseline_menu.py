"""The choice of the step that the one in view is compared with."""

import dash_mantine_components as dmc

from ...drawing.labels import shorten
from ...session.state import Page
from ..base import Children, Panel, goes_to
from ..widgets.menus import item, menu


def since_menu(page: Page, id: str, position: str) -> dmc.Menu:
    since, names = page.view.since, [step.name for step in page.compilation.steps]
    before = f"the {'rewrite' if page.view.rewrite else 'step'} before"
    items = [item(before, goes_to(since=""), "It moves along as you step", since not in names)]
    items += [item(name, goes_to(since=name), chosen=name == since) for name in names]
    label = shorten(since if since in names else before, 28)
    items.insert(0, dmc.MenuLabel("Compare with"))
    return menu(id, label, "Choose the step to compare with", items, position=position)


def _draw(page: Page) -> Children:
    return since_menu(page, "beside-menu", "bottom-start") if page.view.split else None


PANEL = Panel("beside-choice", _draw, ("since", "split", "rewrite", "progress"))
