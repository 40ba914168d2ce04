"""How long work says how far it has got."""

from collections.abc import Callable

Progress = Callable[[float, str], None]  # the share that is done, from 0 to 1, and what is being done


def no_progress(share: float, what: str) -> None:
    """The `Progress` of a caller who does not look."""
