"""The listening socket, through which the server is also stopped.

Waitress has no public call that stops it from another thread, and its `close` leaves open connections and
worker threads behind. But its `run` ends, with the workers, on a `SystemExit`, so this socket raises one.
"""

import contextlib
import errno
import os
import socket
from typing import Any
from weakref import WeakSet

from compiler_core.support.errors import PasslensError

LOOPBACK = {"0.0.0.0": "127.0.0.1", "::": "::1"}  # for the addresses that stand for every interface


class Listener(socket.socket):
    def __init__(self, host: str, port: int) -> None:
        super().__init__(fileno=_bound(host, port).detach())
        self._connections: WeakSet[socket.socket] = WeakSet()
        self._is_stopping = False

    def accept(self) -> tuple[socket.socket, Any]:
        if self._is_stopping:
            raise SystemExit
        connection, address = super().accept()
        self._connections.add(connection)
        return connection, address

    def stop(self) -> None:
        """Connects to itself, so that the server's thread calls `accept`."""
        self._is_stopping = True
        with contextlib.suppress(OSError):  # it is closed already
            host, port = self.getsockname()[:2]
            socket.create_connection((LOOPBACK.get(host, host), port), timeout=1).close()

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
        super().close()


def _bound(host: str, port: int) -> socket.socket:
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
