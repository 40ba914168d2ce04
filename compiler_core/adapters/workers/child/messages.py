"""How a worker answers: by marked lines among whatever else it prints.

As both go through one pipe, a tool's log has always been read when the answer after it arrives.
"""

import json
import os
from functools import lru_cache

MARK = b"\x1epasslens "


@lru_cache
def channel() -> int:
    """A copy of standard output, which a tool may redirect or close."""
    return os.dup(1)


def send(**message: object) -> None:
    data = b"\n" + MARK + json.dumps(message).encode() + b"\n"
    while data:
        data = data[os.write(channel(), data) :]
