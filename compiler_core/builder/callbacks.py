"""Calls the functions that a user gives to stage a branch, a body or a subgraph."""

import inspect
from collections.abc import Sequence
from typing import Any

from .errors import BuildError


def called(function: object, arguments: Sequence[object], name: str) -> Any:
    """Python's own complaint about the number of arguments would point into the builder."""
    if not callable(function):
        raise BuildError(f"{name} must be a function, not {function!r}")
    try:
        inspect.signature(function).bind(*arguments)
    except TypeError:
        count = f"{len(arguments) or 'no'} argument{'s' * (len(arguments) != 1)}"
        raise BuildError(f"{name} is called with {count}, but takes {inspect.signature(function)}") from None
    except ValueError:  # some built-in functions have no signature
        pass
    return function(*arguments)
