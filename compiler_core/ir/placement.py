"""Where a node runs, as the device passes decide it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Placement:
    unit: str  # "cube", "vector", "scalar", "host", or "view" for a node that costs nothing
    kernel: str = ""
    reason: str = ""  # why here, and not elsewhere
    device: int = 0
    stream: int | None = None
