"""A lesson's text with its figures filled in: as HTML for the page, or as Markdown for a terminal."""

from __future__ import annotations

import re
from dataclasses import dataclass
from html import escape

from markdown_it import MarkdownIt

from . import graph_functions, layout_functions, number_functions, run_functions, table_functions  # noqa: F401  (they register functions)
from .amounts import Amount, as_number, shown
from .calls import FunctionCall, Text
from .figures import CodeBlock, FigureContext, Table, evaluate
from .images import render_image
from .lesson import LessonView, Paragraph

LINK = "link"
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")  # a lesson's own HTML is shown as text
_MARKDOWN.add_render_rule("image", render_image)
_SLOT = re.compile("<p>\ue000(\\d+)\ue001</p>|\ue000(\\d+)\ue001")


@dataclass(frozen=True)
class ViewLink:
    text: str
    number: int  # among those of its paragraph


def links_of(paragraph: Paragraph) -> list[LessonView]:
    return [
        paragraph.place.moved(part)
        for part in paragraph.text
        if _is_link(part) and isinstance(part, FunctionCall)
    ]


def _is_link(part: str | FunctionCall) -> bool:
    return isinstance(part, FunctionCall) and part.name == LINK


def _values(text: Text, at: FigureContext) -> list[object]:
    values: list[object] = []
    for part in text:
        if isinstance(part, str):
            continue
        if not _is_link(part):
            values.append(evaluate(part, at))
        elif len(part.arguments) != 1 or at.attempted:
            raise part.line.error('a link stands in a paragraph, as {{ link "its text" node=conv }}')
        else:
            at.compilations.view_of(at.place.moved(part))
            number = sum(isinstance(each, ViewLink) for each in values)
            values.append(ViewLink(shown(evaluate(part.arguments[0], at)), number))
    return values


def as_html(text: Text, at: FigureContext) -> str:
    """Figures go in after the Markdown has been read, so that a `*` or `_` in a name stays what it is."""
    values = _values(text, at)
    numbers = iter(range(len(values)))
    marked = "".join(
        part.replace("\ue000", "") if isinstance(part, str) else f"\ue000{next(numbers)}\ue001"
        for part in text
    )

    def filled(slot: re.Match[str]) -> str:
        value = values[int(slot[1] or slot[2])]
        return (
            f"<p>{_html(value)}</p>" if slot[1] and not isinstance(value, Table | CodeBlock) else _html(value)
        )

    html = _with_nodes_marked(_MARKDOWN.render(marked, {"folder": at.compilations.lesson.path.parent}), at)
    return _SLOT.sub(filled, html.replace('<a href="http', '<a target="_blank" rel="noreferrer" href="http'))


def _with_nodes_marked(html: str, at: FigureContext) -> str:
    """The picture shows ops and not names, so a name in backticks selects its node when it is clicked."""
    steps = at.compilation.steps
    names = {escape(node.name) for node in steps[0].graph.walk() if node.is_operator}
    names -= {step.name for step in steps}
    return re.sub(
        "<code>([^<]*)</code>",
        lambda code: f'<code data-node="{code[1]}">{code[1]}</code>' if code[1] in names else code[0],
        html,
    )


def _html(value: object) -> str:
    if value == "":
        return ""
    if isinstance(value, ViewLink):
        return f'<a href="#" data-link="{value.number}">{escape(value.text)}</a>'
    if isinstance(value, CodeBlock):
        return f"<pre><code>{escape(value.text.rstrip())}</code></pre>"
    if not isinstance(value, Table):
        text = shown(value).replace(" ", "\xa0") if isinstance(value, Amount) else shown(value)
        return f"<data>{escape(text)}</data>"
    numeric = [
        all(as_number(cell) is not None for cell in column) for column in zip(*value.rows, strict=True)
    ]
    styles = [' class="number"' if each else "" for each in numeric or [False] * len(value.head)]
    rows = [
        "".join(
            f"<{tag}{style}>{escape(shown(cell))}</{tag}>" for cell, style in zip(row, styles, strict=True)
        )
        for tag, row in [("th", value.head), *(("td", row) for row in value.rows)]
    ]
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in rows)}</table>"


def as_markdown(text: Text, at: FigureContext) -> str:
    values = iter(_values(text, at))
    return "".join(part if isinstance(part, str) else _markdown(next(values)) for part in text).strip()


def _markdown(value: object) -> str:
    if isinstance(value, Table):
        rows = [value.head, ["---"] * len(value.head), *value.rows]
        return "\n".join(f"| {' | '.join(map(shown, row))} |" for row in rows)
    if isinstance(value, CodeBlock):
        return f"```\n{value.text.rstrip()}\n```"
    return f"[{value.text}]" if isinstance(value, ViewLink) else shown(value)
