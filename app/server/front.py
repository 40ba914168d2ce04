"""Serves the page's own files. It imports no compiler, so the browser can load them while the model is read.

the browser     index.html, styles, scripts  │  first scene  │  Dash and the panels
the server      imports, reads the model     │  lays it out  │  imports Dash and the panels
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from html import escape
from importlib import resources
from importlib.util import find_spec
from pathlib import Path
from string import Template
from typing import Any

from flask import Flask, Response

from compiler_core.support.errors import PasslensError

from ..drawing.styles import ASSETS, stylesheet

# The canvas needs these before Dash has started. Dash then uses this React too: under its default one,
# Mantine leaves the page blank. tests/browser/test_library_internals.py fails when a file moves.
CANVAS_LIBRARIES = (
    ("dash", "deps/react@19.*.min.js"),
    ("dash", "deps/react-dom@19.*.min.js"),
    ("dash", "dash-renderer/build/react-shim.min.js"),
    ("dash", "deps/prop-types@*.min.js"),
    ("dash_cytoscape", "dash_cytoscape.min.js"),
)


def front(page_start: Callable[[], dict[str, Any]]) -> Flask:
    """`page_start` waits for the model, and gives what the scripts need of it at once."""
    app = Flask("passlens", static_folder=ASSETS, static_url_path="/assets")

    @app.get("/")
    def index() -> Response:
        return Response(_index(page_start), mimetype="text/html", headers={"Cache-Control": "no-store"})

    @app.get("/assets/css/all.css")
    def styles() -> Response:
        return Response(stylesheet(), mimetype="text/css")

    @app.get("/canvas-libraries.js")
    def canvas_libraries() -> Response:
        scripts = (_library(*each).read_bytes() for each in CANVAS_LIBRARIES)
        return Response(b"\n;".join(scripts), mimetype="text/javascript")

    return app


def _index(page_start: Callable[[], dict[str, Any]]) -> Iterator[str]:
    """All but its end is sent at once. The steps' names come with it, so that keys work from the start."""
    page = resources.files(__package__).joinpath("index.html").read_text(encoding="utf-8")
    yield Template(page).substitute(modules=_preloads())
    try:
        start = json.dumps(page_start()).replace("<", "\\u003c")
    except PasslensError as error:
        yield f'<div id="failure" role="alert">{escape(str(error))}</div></body></html>'
        return
    yield f'<script id="start" type="application/json">{start}</script>'
    yield '<script type="module" src="/assets/main.js"></script></body></html>'


def _preloads() -> str:
    """Without these, the browser learns of each script only from the one that imports it."""
    scripts = sorted(path.relative_to(ASSETS).as_posix() for path in ASSETS.rglob("*.js"))
    return "".join(f'<link rel="modulepreload" href="/assets/{script}">' for script in scripts)


def _library(package: str, pattern: str) -> Path:
    """It is found without importing the package."""
    spec = find_spec(package)
    assert spec and spec.origin, f"{package} is not installed"
    return max(Path(spec.origin).parent.glob(pattern))
