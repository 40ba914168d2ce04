"""Serves the page with waitress."""

from __future__ import annotations

import contextlib
import logging
import signal
import socket
import sys
import threading
import webbrowser
from collections.abc import Callable
from typing import TYPE_CHECKING

from waitress import create_server

from compiler_core.support.errors import PasslensError

from .guard import is_loopback
from .listener import Listener
from .options import Browser, ServerOptions
from .site import Site

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

THREADS = 8
CLOSING_SECONDS = 2  # how long closing waits for requests that are being answered
LARGEST_UPLOAD = 16 << 30  # a model with its external weights


class Server:
    """A page that is being served in the background. It waits for its model until `open`."""

    def __init__(self, host: str, port: int, options: ServerOptions | None = None) -> None:
        self._listener = Listener(host, port)
        address, port = self._listener.getsockname()[:2]
        shown = "127.0.0.1" if address in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
        name = socket.gethostname() if address in ("0.0.0.0", "::") else ""
        self.url_for_others = "" if is_loopback(address) else f"http://{name}:{port}/" if name else self.url
        self.site = Site(is_loopback(address), options or ServerOptions())
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is no news
        self._server = create_server(
            self.site,
            sockets=[self._listener],
            threads=THREADS,
            connection_limit=800,  # a browser keeps up to six open
            asyncore_use_poll=True,
            max_request_body_size=LARGEST_UPLOAD,
            recv_bytes=1 << 20,
        )
        self._thread = threading.Thread(target=self._run, name="passlens-server", daemon=True)
        self._thread.start()

    def open(self, load: Callable[[], Compilation]) -> Compilation:
        """If the model cannot be opened, the page says why too."""
        try:
            compilation = load()
            self.site.open(compilation)
        except BaseException as error:
            message = str(error) if isinstance(error, PasslensError) else "passlens has stopped."
            self.site.sessions.set_exception(PasslensError(message))
            raise
        return compilation

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)  # in short waits, so that Ctrl+C gets through everywhere

    def close(self) -> None:
        self.site.close()
        self._listener.stop()
        self._thread.join(CLOSING_SECONDS)

    def _run(self) -> None:
        with contextlib.closing(self._server):
            self._server.run()


def start(
    compilation: Compilation, host: str = "127.0.0.1", port: int = 0, options: ServerOptions | None = None
) -> Server:
    """Serves in the background, until `close`. The compilation is advanced if it has not been."""
    server = Server(host, port, options)
    try:
        server.open(lambda: compilation)
    except BaseException:
        server.close()
        raise
    return server


def serve(
    load: Callable[[], Compilation], host: str, port: int, browser: Browser, options: ServerOptions
) -> None:
    """Serves until Ctrl+C."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that uploads are deleted then too
    sys.setswitchinterval(0.001)  # or each request would wait again and again for the compiler's thread
    with contextlib.closing(Server(host, port, options)) as server:
        launch = threading.Thread(target=webbrowser.open, args=(server.url,), daemon=True)
        if browser is Browser.AT_ONCE:
            launch.start()
        try:
            compilation = server.open(load)
        except PasslensError:
            server.site.has_shown_page.wait(CLOSING_SECONDS if browser is Browser.AT_ONCE else 0)
            raise
        with contextlib.suppress(KeyboardInterrupt):
            print(f"{compilation.name} is open at {server.url} (Ctrl+C stops it)", flush=True)
            if others := server.url_for_others:
                print(f"Anyone who can reach {others} can use it: there is no login.", flush=True)
            if browser is Browser.WHEN_OPEN:
                launch.start()
            server.wait()
