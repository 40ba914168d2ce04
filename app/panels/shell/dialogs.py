"""The form for input shapes, and the help sheet."""

from typing import Any

import dash_mantine_components as dmc
from dash import html

from compiler_core.ir.dims import format_shape

from ...session.state import Page
from ...session.uploaded_values import label
from ..base import Children, Panel, recompiles
from ..widgets.elements import button, empty, submit

MARKS = {
    "added": "Added by this step",
    "changed": "Its descriptors, attributes or placement changed",
    "removed": "Removed: from this group, or by the step beside",
    "invalid": "Invalid",
    "warning": "Has a warning",
    "uninferred": "Not inferred, as a node before it is invalid",
    "host": "Runs on the host",
}


def draw_shapes(page: Page) -> Children:
    open_sizes = page.compilation.open_sizes
    if not open_sizes:
        return empty("This model fixes the sizes of all its inputs.")
    if (inputs := page.compilation.settings.inputs) is not None:
        bound = "; ".join(f"{name} is {format_shape(shape)}" for name, (_, shape) in open_sizes.items())
        why = f"The sizes are those of your inputs ({label(inputs)}): {bound}."
        return html.Div([html.P(why), button("Do without these inputs", recompiles(inputs=None))])
    given = page.compilation.context.options.input_shape
    focused: Any = {"data-autofocus": True}  # the dialog gives the focus to the first that has this
    fields = [
        dmc.TextInput(
            name=name,
            label=name,
            description=f"{format_shape(declared)} in the model",
            value=", ".join(map(str, given.get(name, ()))),
            inputProps=focused,
            placeholder=", ".join(map(str, bound or ())),
        )
        for name, (declared, bound) in open_sizes.items()
    ]
    about = "The device passes need numbers. An input left blank follows the others, or takes a default."
    return html.Form([html.P(about, className="muted"), *fields, submit("Compile")], id="shapes-form")


def help_sheet() -> Children:
    marks = [
        part
        for mark, meaning in MARKS.items()
        for part in (html.Dt(html.Span(className=f"badge badge-{mark}")), html.Dd(meaning))
    ]
    mouse = (
        "Drag or scroll to move, and pinch or Ctrl+scroll to zoom. "
        "A click opens a group, and one on its title closes it."
    )
    focus = "Tab moves between the parts. In a menu, the tabs or a table, the arrows move and Enter chooses."
    return html.Div(
        [
            html.Div(id="help-keys"),  # assets/shell/keys.js lists them
            html.Div(
                [
                    html.H3("Marks"),
                    html.Dl(marks, className="facts"),
                    html.H3("Mouse"),
                    html.P(mouse),
                    html.H3("Focus"),
                    html.P(focus),
                ]
            ),
        ],
        className="help",
    )


SHAPES = Panel("shapes", draw_shapes)
