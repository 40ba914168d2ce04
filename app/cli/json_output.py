"""With `--json`, standard output holds one object and nothing else, whatever a plug-in prints."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any, TextIO

_reserved: list[TextIO] = []


@contextmanager
def reserved_for_json(is_asked: bool) -> Iterator[None]:
    """Meanwhile, what is printed goes to standard error."""
    _reserved.append(sys.stdout)
    try:
        with redirect_stdout(sys.stderr if is_asked else sys.stdout):
            yield
    finally:
        _reserved.pop()


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(result, indent=2), file=_reserved[-1] if _reserved else sys.stdout)
