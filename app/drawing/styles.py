"""The page's style sheets as one, for the server and for a report."""

from importlib import resources
from pathlib import Path

from .theme import css_variables

ASSETS = Path(str(resources.files("passlens.assets").joinpath("main.js"))).parent


def stylesheet() -> str:
    """css/ comes before css/features/, which may override it."""
    paths = sorted(ASSETS.rglob("*.css"), key=lambda path: (path.parent, path.name))
    return css_variables() + "".join(path.read_text(encoding="utf-8") for path in paths)
