"""Packs a report's contents, styles and scripts into one HTML file."""

import gzip
import re
from base64 import b64encode
from html import escape
from importlib import resources
from pathlib import Path
from string import Template

from plotly.offline import get_plotlyjs

from ..drawing.theme import css_variables
from .freezing import Json, to_json

HERE = Path(__file__).parent
ASSETS = Path(str(resources.files("passlens.assets").joinpath("main.js"))).parent
IMPORT = re.compile(r'(?<=from )"\./([\w.]+)"')


def document(title: str, contents: Json) -> str:
    styles = "".join(_read(path) for path in (*sorted(ASSETS.glob("*.css")), HERE / "report.css"))
    has_figures = any('"figure":' in text for text in contents["pool"])
    return Template(_read(HERE / "report.html")).substitute(
        title=escape(title),
        styles=css_variables()
        + styles.replace("logo.svg", _address("image/svg+xml", _read(ASSETS / "logo.svg"))),
        modules=to_json({"imports": _modules("report.js")}),
        contents=_packed(to_json(contents)),
        plotly=_packed(get_plotlyjs() if has_figures else ""),
    )


def _modules(first: str) -> dict[str, str]:
    """The script and all that it imports, from here or else from the page's own, for an import map."""
    modules, waiting = {}, [first]
    while waiting:
        if (name := waiting.pop()) not in modules:
            text = _read(HERE / name if (HERE / name).exists() else ASSETS / name)
            modules[name] = _address("text/javascript", IMPORT.sub(r'"\1"', text))
            waiting += IMPORT.findall(text)
    return modules


def _address(kind: str, text: str) -> str:
    return f"data:{kind};base64,{b64encode(text.encode()).decode()}"


def _packed(text: str) -> str:
    """In Base64 no name from a model can end the element that holds it."""
    return b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
