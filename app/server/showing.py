"""`compilation.show()`: the page, from a script, a prompt or a notebook."""

import sys
import threading
import webbrowser
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..driver.compilation import Compilation
from ..loading.scripts import stop_if_script
from .serving import start

NOTEBOOK_HEIGHT = 760  # pixels


def show(compilation: Compilation, host: str, port: int, browser: bool) -> str:
    stop_if_script(replace(compilation.source, settings=compilation.settings))
    server = start(compilation, host, port)
    print(f"passlens is at {server.url}", flush=True)
    if browser and _is_notebook():
        display = sys.modules["IPython.display"]
        display.display(display.IFrame(server.url, "100%", NOTEBOOK_HEIGHT, ['allow="clipboard-write"']))
    elif browser:
        webbrowser.open(server.url)
    if not _is_interactive():  # a script that ended here would take the server with it
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
        server.close()
    return str(server.url)


def _shell() -> Any:
    """IPython's, if we run in one. Having IPython imported is no sign of that: Dash imports it."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def _is_notebook() -> bool:
    return hasattr(_shell(), "kernel")


def _is_interactive() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.interactive) or _shell() is not None
