"""The small parts that panels are made of."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from dash import html

from compiler_core.ir import Node
from compiler_core.ir.diff import Diff

from ...drawing.labels import shorten
from ...session.state import Page
from ..base import Children, goes_to

MARKS = {"added": "+", "removed": "−", "changed": "~"}


def icon(name: str) -> html.Span:
    """One of those in assets/css/icons.css."""
    return html.Span(className=f"icon icon-{name}")


def icon_button(name: str, title: str, action: Mapping[str, Any], **more: Any) -> html.Button:
    label: dict[str, Any] = {"aria-label": title}
    return html.Button(className=f"icon-button icon-{name}", title=title, **label, **action, **more)


def button(text: Children, action: Mapping[str, Any], title: str | None = None) -> html.Button:
    return html.Button(text, className="button", title=title, **action)


def primary(text: Children, action: Mapping[str, Any], title: str | None = None) -> html.Button:
    return html.Button(text, className="button primary", title=title, **action)


def submit(text: str, is_primary: bool = True) -> html.Button:
    return html.Button(text, type="submit", className="button primary" if is_primary else "button")


def link(text: Children, title: str | None = None, **view: Any) -> html.Button:
    return html.Button(text, className="link", title=title, **goes_to(**view))


def node_link(node: Node, **view: Any) -> html.Button:
    return link(shorten(node.name, 36, keep_end=True), f"{node.op} {node.name}", node=node.name, **view)


def empty(text: Children) -> html.Div:
    """Says why a panel has nothing to show."""
    return html.Div(text, className="empty")


def invitation(text: str, *actions: Children, stopped: str = "") -> html.Div:
    """What a tab shows until its work is asked for. If the last try has `stopped`, it says why instead."""
    words = html.P(sentence(stopped), className="warning") if stopped else html.P(text)
    return empty(html.Div([words, html.Div(actions, className="button-row")], className="invitation"))


def section(title: Children, *children: Children) -> html.Section:
    """A titled part of the inspector."""
    name: dict[str, Any] = {"data-section": title[0] if isinstance(title, list) else title}
    return html.Section([html.H3(title), *children], className="section", **name)


def breakable(name: str) -> list[Children]:
    """A long path or shape, which wraps between its parts."""
    pieces = re.split(r"(?<=[/×])", name) if len(name) > 20 else [name]
    return [part for piece in pieces for part in (html.Wbr(), piece)][1:]


def with_flags(text: str) -> list[Children]:
    """Sets the command line's flags as code, which does not wrap at their hyphens."""
    pieces = re.split(r"(?<!\S)(--[a-z][a-z0-9_-]*)", text)
    return [html.Code(each, className="flag") if index % 2 else each for index, each in enumerate(pieces)]


def and_more(total: int, shown: int) -> Children:
    """The end of a list that has been cut short, or None."""
    return html.Small(f"and {total - shown:,} more", className="muted") if total > shown else None


def facts(rows: Mapping[str, Children]) -> html.Dl:
    """Names and their values, without those that are empty."""
    shown = {name: value for name, value in rows.items() if value is not None and value != ""}
    return html.Dl(
        [part for name, value in shown.items() for part in (html.Dt(name), html.Dd(value))], className="facts"
    )


def diff_counts(diff: Diff) -> list[html.Span]:
    numbers = {"added": len(diff.added), "removed": len(diff.removed), "changed": len(diff.changed)}
    return [
        html.Span(
            [f"{MARKS[kind]}{number:,}", html.Span(f" {kind}", className="word")],
            className=f"tag {kind}",
            title=kind,
        )
        for kind, number in numbers.items()
        if number
    ]


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + ("" if text.endswith((".", "?", "!")) else ".")


def swatch(colour: str) -> html.Span:
    """A small square of one of the theme's colours."""
    return html.Span(className="swatch", style={"background": f"var(--{colour})"})


def chosen(page: Page, choice: str, names: Sequence[str]) -> str:
    """The first is the default."""
    name = page.view.choices.get(choice, "")
    return name if name in names else names[0]


def switcher(page: Page, choice: str, names: Sequence[str]) -> html.Div:
    current = chosen(page, choice, names)
    return segments({name: goes_to(choices={choice: name}) for name in names}, [current])


def segments(actions: Mapping[str, Mapping[str, Any]], current: Sequence[str]) -> html.Div:
    buttons = [
        html.Button(text, className="chosen" if text in current else "", **action)
        for text, action in actions.items()
    ]
    return html.Div(buttons, className="segments")


def stat(value: str, label: str, title: str | None = None) -> html.Span:
    return html.Span([html.Strong(value), f" {label}"], className="stat", title=title)


def frame(name: str, bar: Sequence[Children], main: Children, side: Children) -> html.Div:
    """A line of figures and controls, over a figure or a table with its details beside it."""
    parts = [
        html.Div(list(bar), className="frame-bar"),
        html.Div(main, id=f"{name}-main", className="frame-main"),
        html.Div(side, id=f"{name}-side", className="frame-side"),
    ]
    return html.Div(parts, id=name, className="frame")


def relative_change(this: float, other: float) -> Children:
    """Less is better in every row, and the sign says so as well as the colour."""
    if not this or abs(other / this - 1) < 0.0005:
        return html.Span("same" if this == other else "", className="muted")
    ratio = other / this
    text = f"×{ratio:,.1f}" if ratio >= 2 else f"{ratio - 1:+.1%}".replace("-", "−")
    return html.Span(text, className="removed" if other > this else "added")
