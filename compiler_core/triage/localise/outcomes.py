"""What an alignment finds: the regions that agree, and the tensors that do not."""

from dataclasses import dataclass

from compiler_core.ir import Ref

from ..regions.comparator import Fault
from ..regions.terms import Check
from ..report import Kind

LOSSY = 1e-5  # a region that is further off has lost more than float32 does

Pair = tuple[Ref, Ref]  # a tensor of the later graph, and one of the earlier


@dataclass(eq=False)
class Suspect:
    pair: Pair
    at: int  # the node of the later graph where it showed
    error: float
    fault: Fault | None = None  # None if it only follows from another
    is_hidden: bool = False  # it differs only on probes
    is_excused: bool = False  # a tensor after it has agreed

    @property
    def is_out_of_range(self) -> bool:
        return self.fault is not None and self.fault.violation is not None


@dataclass(frozen=True, eq=False)
class Region:
    """One that agrees but for rounding, or is taken to."""

    check: Check
    pair: Pair
    error: float
    kind: Kind | None = None  # what is wrong with it
