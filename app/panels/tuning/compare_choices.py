"""The other configuration: the settings in which it differs from this one, and the form that picks them."""

import json
from collections.abc import Mapping
from typing import Any

from dash import html

from compiler_core.options import LAYOUTS, PLACEMENTS, PRECISIONS

from ...session.requests import Json
from ...session.setting_changes import checked_changes, devices
from ...session.state import Page
from ..base import Children, goes_to
from ..widgets.elements import segments

TITLES = {
    "device": "Device",
    "precision": "Precision",
    "placement": "Delegate",
    "layout": "Layout",
    "memory_reuse": "Reuse",
    "disable": "Switch off",
}
FUSION = ("fuse_ops", "fuse_kernels")


def current_settings(page: Page) -> Json:
    settings = page.compilation.settings
    return {name: getattr(settings, name) for name in TITLES} | {
        "device": next(name for name, device in _devices(page).items() if device == settings.device),
        "precision": page.compilation.context.options.precision,
        "disable": sorted(settings.disabled),
    }


def changes(page: Page) -> Json:
    """Without what this configuration has come to share since it was picked."""
    try:
        requested = json.loads(page.view.choices.get("against", ""))
    except ValueError:
        return {}
    now = current_settings(page)
    return {
        name: requested[name]
        for name in now
        if isinstance(requested, dict) and requested.get(name, now[name]) != now[name]
    }


def keywords(page: Page) -> Json:
    """For `Compilation.recompiled`."""
    return checked_changes(changes(page), page.compilation.settings, page.sessions.first.compilation.settings)


def describe(page: Page) -> tuple[str, str]:
    """This configuration and the other, by what tells them apart."""
    now, other = current_settings(page), changes(page)
    return (
        ", ".join(_describe_setting(name, now[name], other[name]) for name in other),
        ", ".join(_describe_setting(name, other[name], now[name]) for name in other),
    )


def _describe_setting(name: str, value: Any, instead_of: Any) -> str:
    if name == "disable":
        off, on = _passes(set(value) - set(instead_of)), _passes(set(instead_of) - set(value))
        return f"no {off}" if off else on
    if name == "memory_reuse":
        return "reuse" if value else "no reuse"
    return f"{TITLES[name].lower()} {value}" if name in ("placement", "layout") else str(value)


def _passes(names: set[str]) -> str:
    return " or ".join(sorted(names - set(FUSION) | {"fusion"} if names >= set(FUSION) else names))


def form(page: Page) -> Children:
    now, picked = current_settings(page), changes(page)
    other = now | picked

    def picks(name: str, value: Any) -> Mapping[str, Any]:
        return goes_to(choices={"against": json.dumps(picked | {name: value})})

    def field(name: str, control: Children) -> html.Div:
        kind = "field differs" if name in picked else "field"
        return html.Div([html.Span(TITLES[name]), control], className=kind)

    values: dict[str, Mapping[str, Any]] = {
        "device": {name: name for name in _devices(page)},
        "memory_reuse": {"on": True, "off": False},
        "precision": {name: name for name in PRECISIONS},
        "placement": {name: name for name in PLACEMENTS},
        "layout": {name: name for name in LAYOUTS},
    }
    fields = []
    for name, options in values.items():
        actions = {text: picks(name, value) for text, value in options.items()}
        fields.append(
            field(name, segments(actions, [text for text in options if options[text] == other[name]]))
        )
    off = set(other["disable"])
    groups = {"all fusion": set(FUSION)} | {
        each.name: {each.name} for each in page.compilation.passes if not each.required
    }
    flips = {
        text: picks("disable", sorted(off - names if names <= off else off | names))
        for text, names in groups.items()
    }
    fields.append(field("disable", segments(flips, [text for text, names in groups.items() if names <= off])))
    return html.Div(fields, className="compare-form")


def _devices(page: Page) -> Json:
    return devices(page.compilation.settings, page.sessions.first.compilation.settings)
