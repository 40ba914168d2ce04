"""The parts that the views of the Precision tab, and the Advisor, share."""

from collections.abc import Mapping
from typing import Any

from dash import dcc, html

from compiler_core.errors import PasslensError
from compiler_core.ir import Node

from ..page.jobs import Job
from ..page.state import Page
from .base import does


def selected_node(page: Page) -> Node | None:
    """Unlike `page.selected`, a node inside a closed kernel stands for itself, as it has a row of its own."""
    return page.moments.find(page.view.node, page.moment)


def inputs_of(page: Page) -> str:
    return "generated inputs" if page.compilation.settings.inputs is None else "your inputs"


def primary(text: str, action: Mapping[str, Any], title: str | None = None) -> html.Button:
    return html.Button(text, className="button primary", title=title, **action)


def number_field(form: str, name: str, value: float) -> dcc.Input:
    """Persistence keeps what is being typed when work that ends redraws the tab."""
    kept: dict[str, Any] = {"persistence": True, "persistence_type": "memory"}
    return dcc.Input(
        id=f"{form}-{name}", name=name, value=f"{value:g}", type="text", autoComplete="off", **kept
    )


def typed_number(page: Page, name: str, default: float, title: str) -> float:
    """What a `number_field` held when its form was sent."""
    text = page.view.choices.get(name, "").strip()
    try:
        return float(text) if text else default
    except ValueError:
        raise PasslensError(f"The {title} must be a number such as {default:g}, not {text!r}.") from None


def working(job: Job[Any], name: str, command: str = "precision") -> html.Span:
    """assets/jobs.js moves the bar, and changes the words beside it."""
    marks: list[dict[str, Any]] = [{"data-job": name}, {"data-doing": job.doing}]
    cancel = html.Button("Cancel", type="button", className="button", **does(command, f"cancel-{name}"))
    bar = html.Progress(value=f"{job.share:.3f}", max="1", **marks[0])
    return html.Span([cancel, bar, html.Span(**marks[1])], className="precision-working")
