"""`compilation.show()`: the page, from Python."""

import sys
import threading
import webbrowser
from contextlib import suppress

from .compilation import Compilation
from .page.server import start


def show(compilation: Compilation, host: str, port: int, browser: bool) -> str:
    server = start(compilation, host, port)
    print(f"passlens is at {server.url}", flush=True)
    if browser:
        webbrowser.open(server.url)
    if not _is_interactive():  # a script that ended here would take the server with it
        with suppress(KeyboardInterrupt):
            threading.Event().wait()
        server.close()
    return str(server.url)


def _is_interactive() -> bool:
    return hasattr(sys, "ps1") or bool(sys.flags.interactive) or "ipykernel" in sys.modules
