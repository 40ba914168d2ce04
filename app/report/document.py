"""Packs a report's contents, styles and scripts into one HTML file."""

import gzip
import posixpath
import re
from base64 import b64encode
from html import escape
from pathlib import Path, PurePosixPath
from string import Template

from plotly.offline import get_plotlyjs

from ..drawing.styles import ASSETS, stylesheet
from .serialization import Json, to_json

HERE = Path(__file__).parent
IMPORT = re.compile(r'(?<=from )"(\.[\w./]+)"')


def document(title: str, contents: Json) -> str:
    styles = stylesheet() + _read(HERE / "report.css")
    has_figures = any('"figure":' in text for text in contents["pool"])
    return Template(_read(HERE / "report.html")).substitute(
        title=escape(title),
        styles=styles.replace("../logo.svg", _address("image/svg+xml", _read(ASSETS / "logo.svg"))),
        modules=to_json({"imports": _modules("app/report/report.js")}),
        contents=_packed(to_json(contents)),
        plotly=_packed(get_plotlyjs() if has_figures else ""),
    )


def _modules(first: str) -> dict[str, str]:
    """The script and all that it imports, for an import map. Each is named by its path in the repository.

    A module in a data: URL cannot resolve a relative import, so its imports are rewritten to those names.
    """
    modules, waiting = {}, [first]
    while waiting:
        if (name := waiting.pop()) not in modules:
            text, imported = _with_absolute_imports(name)
            modules[name] = _address("text/javascript", text)
            waiting += imported
    return modules


def _with_absolute_imports(name: str) -> tuple[str, list[str]]:
    path = PurePosixPath(name)
    text = _read(ASSETS / path.relative_to("assets") if path.is_relative_to("assets") else HERE / path.name)
    names = {each: posixpath.normpath(path.parent / each) for each in IMPORT.findall(text)}
    return IMPORT.sub(lambda found: f'"{names[found[1]]}"', text), list(names.values())


def _address(kind: str, text: str) -> str:
    return f"data:{kind};base64,{b64encode(text.encode()).decode()}"


def _packed(text: str) -> str:
    """In Base64 no name from a model can end the element that holds it."""
    return b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")
