"""Serves the page with waitress."""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import signal
import socket
import sys
import threading
import webbrowser
from typing import Any

from waitress import create_server, wasyncore

from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..session.request_priority import expect_a_page
from ..session.sessions import Sessions
from ..session.values import read_expected
from .application import create_app
from .guard import is_loopback
from .options import ServerOptions

THREADS = 8
LARGEST_UPLOAD = 16 << 30  # a model with its external weights


class Server:
    """A page that is being served in the background."""

    def __init__(
        self, compilation: Compilation, host: str, port: int, options: ServerOptions | None = None
    ) -> None:
        if compilation.settings.expected is not None:  # a mistake shows now, and not at the first triage
            read_expected(compilation, compilation.settings.expected)
        listener = _listen(host, port)
        address, port = listener.getsockname()[:2]
        shown = "127.0.0.1" if address in ("0.0.0.0", "::") else host
        self.url = f"http://{f'[{shown}]' if ':' in shown else shown}:{port}/"
        name = socket.gethostname() if address in ("0.0.0.0", "::") else ""
        self.url_for_others = "" if is_loopback(address) else f"http://{name}:{port}/" if name else self.url
        expect_a_page()
        self._sessions = Sessions(compilation)
        app = create_app(self._sessions, is_loopback(address), options)
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # a short queue is no news
        self._channels: dict[int, Any] = {}
        self._server = create_server(
            app.server,
            self._channels,
            sockets=[listener],
            threads=THREADS,
            connection_limit=800,  # a browser keeps up to six open
            asyncore_use_poll=True,
            max_request_body_size=LARGEST_UPLOAD,
            recv_bytes=1 << 20,
        )
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run, name="passlens-server", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        while self._thread.is_alive():
            self._thread.join(0.5)  # in short turns, so that Ctrl+C gets through everywhere

    def close(self) -> None:
        self._sessions.close()
        self._closing.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closing.is_set():
            wasyncore.loop(timeout=0.2, use_poll=True, map=self._channels, count=1)
        self._server.task_dispatcher.shutdown(timeout=2)
        wasyncore.close_all(self._channels, ignore_all=True)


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


def _listen(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise PasslensError(f"a port is a number from 0 to 65535, not {port}")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, TypeError) as error:
        code = getattr(error, "errno", None)
        if code == errno.EADDRINUSE:
            raise PasslensError(f"port {port} is in use; choose another with --port") from None
        reason = os.strerror(code) if code and code > 0 else "there is no such host"
        raise PasslensError(f"cannot listen on {host}:{port}: {reason}") from None
