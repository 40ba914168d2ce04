"""Serves the page with waitress."""

from __future__ import annotations

import contextlib
import logging
import signal
import socket
import sys
import threading
import webbrowser

from waitress import create_server

from ..driver.compilation import Compilation
from ..session.request_priority import expect_page_load
from ..session.sessions import Sessions
from ..session.uploaded_values import read_expected
from .application import create_app
from .guard import is_loopback
from .listener import Listener
from .options import ServerOptions

THREADS = 8
CLOSING_SECONDS = 2  # how long closing waits for requests that are being answered
LARGEST_UPLOAD = 16 << 30  # a model with its external weights


class Server:
    """A page that is being served in the background."""

    def __init__(
        self, compilation: Compilation, host: str, port: int, options: ServerOptions | None = None
    ) -> None:
        if compilation.settings.expected is not None:  # a mistake shows now, and not at the first triage
            read_expected(compilation, compilation.settings.expected)
        self._listener = Listener(host, port)
        address, port = self._listener.getsockname()[:2]
        shown = "127.0.0.1" if address in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
        name = socket.gethostname() if address in ("0.0.0.0", "::") else ""
        self.url_for_others = "" if is_loopback(address) else f"http://{name}:{port}/" if name else self.url
        expect_page_load()
        self._sessions = Sessions(compilation)
        app = create_app(self._sessions, is_loopback(address), options)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is no news
        self._server = create_server(
            app.server,
            sockets=[self._listener],
            threads=THREADS,
            connection_limit=800,  # a browser keeps up to six open
            asyncore_use_poll=True,
            max_request_body_size=LARGEST_UPLOAD,
            recv_bytes=1 << 20,
        )
        self._thread = threading.Thread(target=self._run, name="passlens-server", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)  # in short waits, so that Ctrl+C gets through everywhere

    def close(self) -> None:
        self._sessions.close()
        self._listener.stop()
        self._thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        with contextlib.closing(self._server):
            self._server.run()


def start(
    compilation: Compilation, host: str = "127.0.0.1", port: int = 0, options: ServerOptions | None = None
) -> Server:
    """Serves in the background, until `close`. The compilation is advanced if it has not been."""
    return Server(compilation, host, port, options)


def serve(
    compilation: Compilation, host: str, port: int, open_browser: bool, options: ServerOptions | None = None
) -> None:
    """Serves until Ctrl+C."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted then too
    sys.setswitchinterval(0.001)  # or each request would wait again and again for the compiler's thread
    with (
        contextlib.closing(start(compilation, host, port, options)) as server,
        contextlib.suppress(KeyboardInterrupt),
    ):
        print(f"{compilation.name} is open at {server.url} (Ctrl+C stops it)", flush=True)
        if server.url_for_others:
            print(f"Anyone who can reach {server.url_for_others} can use it: there is no login.", flush=True)
        if open_browser:
            threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True).start()
        server.wait()
