"""Which call of a subgraph is running. Its prefix picks the weights and buffers of the shared body."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_prefix: ContextVar[str | None] = ContextVar("prefix", default=None)


def current_prefix() -> str | None:
    """Those of all the calls that are under way, outermost first, joined. None outside any call."""
    return _prefix.get()


@contextmanager
def under_prefix(prefix: str | None) -> Iterator[None]:
    token = _prefix.set(prefix)
    try:
        yield
    finally:
        _prefix.reset(token)
