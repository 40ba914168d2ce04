"""The forms for input shapes and for an atc command line, and the help sheet."""

from collections.abc import Mapping
from typing import Any

import dash_mantine_components as dmc
from dash import html

from compiler_core.ir.dims import format_shape
from compiler_core.passes.graph.specialize import given_sizes

from ...loading.input_shapes import read_dims, symbols_of
from ...session.state import Page
from ...session.uploaded_values import label
from ..base import Children, Panel, recompiles
from ..widgets.elements import button, empty, submit

Sizes = int | tuple[int, ...] | None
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
    settings, sizes = page.compilation.settings, page.compilation.inputs.sizes
    dims, known = read_dims(settings.dim), given_sizes(page.compilation.compiler.graph, _bound(open_sizes))
    symbols = symbols_of({name: declared for name, (declared, _) in open_sizes.items()})
    by_name = [_field(f"dim:{name}", name, dims.get(name), known.get(size)) for name, size in symbols.items()]
    by_input = [
        _field(
            f"shape:{name}", name, settings.shapes.get(name), bound, f"{format_shape(declared)} in the model"
        )
        for name, (declared, bound) in open_sizes.items()
    ]
    parts = {"By input": by_input, "By the name of a size": by_name}
    if sizes.decoder:
        prefill = _field("prefill", "Prefill", settings.prefill, None, "So many tokens, and an empty cache")
        decode = _field("decode", "Or decode", settings.decode, None, "One token, after so many cached")
        parts = {"": [prefill, decode], "By the name of a size": by_name, "By input": by_input}
    (_, first), *others = parts.items()
    folded = [html.Details([html.Summary(title), *fields]) for title, fields in others if fields]
    about = "The device passes need numbers. What is left blank follows the rest, or takes a default."
    about += f" Now it is compiled for {sizes.phase}." if sizes.decoder else ""
    return html.Form(
        [html.P(about, className="muted"), *first, *folded, submit("Compile")],
        id="shapes-form",
        className="dialog-form",
    )


def _bound(open_sizes: Mapping[str, tuple[object, tuple[int, ...] | None]]) -> dict[str, tuple[int, ...]]:
    return {name: bound for name, (_, bound) in open_sizes.items() if bound is not None}


def _field(name: str, title: str, value: Sizes, usual: Sizes, about: str = "") -> dmc.TextInput:
    def text(sizes: Sizes) -> str:
        return "" if sizes is None else str(sizes) if isinstance(sizes, int) else ", ".join(map(str, sizes))

    focused: Any = {"data-autofocus": True}  # the dialog gives the focus to the first that has this
    return dmc.TextInput(
        name=name,
        label=title,
        description=about,
        value=text(value),
        placeholder=text(usual),
        inputProps=focused,
    )


def atc_form() -> html.Form:
    about = "They apply to the open model, whatever --model names. Problems lists any that have no effect."
    example = (
        'atc --soc_version=Ascend910B3 --precision_mode=force_fp16 \\\n    --input_shape="x:1~64,3,224,224"'
    )
    extras: Any = {"data-autofocus": True, "aria-label": "Command line", "spellCheck": False}
    line = dmc.Textarea(
        name="atc", placeholder=example, autosize=True, minRows=5, maxRows=14, inputProps=extras
    )
    return html.Form(
        [html.P(about, className="muted"), line, submit("Compile")], id="atc-form", className="dialog-form"
    )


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
