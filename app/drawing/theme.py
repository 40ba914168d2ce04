"""Every colour, named once. Styles and the canvas read them as CSS variables, figures from `colours`."""

from typing import Any

FONT = 'Inter, system-ui, -apple-system, "Segoe UI", Roboto, sans-serif'
MONOSPACE = 'ui-monospace, "SF Mono", "Cascadia Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace'

# Light, then dark.
_INTERFACE = {
    "canvas": ("#f7f8fa", "#12151b"),
    "surface": ("#ffffff", "#1a1e26"),
    "raised": ("#f0f2f5", "#252a35"),
    "border": ("#e1e4ea", "#2e3441"),
    "text": ("#1b2130", "#e4e7ee"),
    "muted": ("#5f6a7d", "#9ba5b7"),
    "faint": ("#98a1b2", "#687285"),
    "edge": ("#98a1b2", "#606b7e"),
    "accent": ("#3358d4", "#86a3ff"),
    "added": ("#007f80", "#4be0c0"),
    "changed": ("#a16a00", "#f0b44c"),
    "removed": ("#9a1750", "#e56aa5"),
    "error": ("#d42a20", "#ff7168"),
    "warning": ("#a16a00", "#f0b44c"),
    "alarm": ("#d42a20", "#c9302a"),  # the fill of an invalid node
}

# Fills that carry white text, in either theme. They differ in lightness as well as in hue, so readers who
# lack one kind of cone can tell any two apart (tests/app/drawing/test_colours.py).
_HUES = {
    "blue": "#3470d0",
    "violet": "#4c40c7",
    "purple": "#703c9c",
    "rose": "#790f71",
    "magenta": "#ba3ba9",
    "rust": "#a63803",
    "ochre": "#9c6c00",
    "olive": "#076803",
    "green": "#15523f",
    "teal": "#0d6d8e",
    "slate": "#505868",
    "brown": "#7c634b",
    "ink": "#353c51",
    "grey": "#70767f",
}

HEAT = ("heat0", "heat1", "heat2", "heat3", "heat4")  # a scale from the least to the most
_HUES |= dict(zip(HEAT, ("#2f3a4c", "#1f43a8", "#9a4cb4", "#a81c44", "#c85200"), strict=True))

# The families of ops, and the units of a device.
_MEANINGS = {
    "convolution": "blue",
    "matrix": "violet",
    "attention": "purple",
    "indexing": "rose",
    "activation": "rust",
    "conversion": "ochre",
    "reduction": "olive",
    "normalization": "green",
    "pooling": "teal",
    "arithmetic": "slate",
    "shape": "brown",
    "control": "ink",
    "communication": "magenta",
    "link": "magenta",
    "other": "grey",
    "boundary": "grey",
    "cube": "blue",
    "vector": "green",
    "scalar": "purple",
    "device": "slate",  # where a dump names no unit
    "host": "rust",
    "view": "brown",
    "copy": "ochre",
    "aipp": "teal",
    "call": "ink",
    "memory": "olive",
    "cache": "olive",
}


def colours(theme: str) -> dict[str, str]:
    """By name, for "light" or "dark"."""
    interface = {name: pair[theme == "dark"] for name, pair in _INTERFACE.items()}
    return interface | _HUES | {meaning: _HUES[hue] for meaning, hue in _MEANINGS.items()}


def css_variables() -> str:
    def block(selector: str, values: dict[str, str]) -> str:
        return selector + " {" + "".join(f"--{name}: {value};" for name, value in values.items()) + "}"

    fonts = {"font": FONT, "monospace": MONOSPACE}
    return block(":root", colours("light") | fonts) + block(':root[data-theme="dark"]', colours("dark"))


def figure_layout(theme: str) -> dict[str, Any]:
    """The start of a Plotly layout that matches the page."""
    named = colours(theme)
    axis = {"gridcolor": named["raised"], "linecolor": named["border"], "zeroline": False, "automargin": True}
    return {
        "paper_bgcolor": named["surface"],
        "plot_bgcolor": named["surface"],
        "font": {"family": FONT, "size": 11, "color": named["muted"]},
        "margin": {"l": 8, "r": 8, "t": 8, "b": 8},
        "hoverlabel": {
            "bgcolor": named["surface"],
            "bordercolor": named["border"],
            "font": {"family": FONT, "size": 12, "color": named["text"]},
        },
        "xaxis": dict(axis),
        "yaxis": dict(axis),
    }
