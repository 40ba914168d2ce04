"""Where a node runs, as the device passes decide it."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Placement:
    # "cube", "vector", "scalar" or "host". Others need no kernel: "view", for a node that only renames its
    # input's bytes; "aipp", for what the image preprocessor does on the way in; "cache", for a cache's ends.
    unit: str
    kernel: str = ""
    reason: str = ""  # why here, and not elsewhere
    time_us: float = 0.0  # by the cost model, with the device to itself
    workspace_bytes: int = 0
    subgraph: int | None = None  # which of the graph's delegated subgraphs it belongs to
    device: int = 0
    stream: int | None = None
    prefetched: int | None = None  # the input whose weight is loaded into L2 ahead of time
    overwrites: int | None = None  # the input whose buffer the result takes over
    # For a view that is a Concat, Split or Slice: the byte at which each part starts in the whole, and into
    # how many equal runs the whole and each part fall. The offsets are those within one run.
    offsets: tuple[int, ...] = ()
    runs: int = 1
    pinned: bool = False  # it runs on this unit although another would be faster
