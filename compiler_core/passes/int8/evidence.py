"""What `quantize` leaves in its step's details, for the page and for triage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from compiler_core.ir import Array, Ref
from compiler_core.trace import Step

from .ranges import CalibrationHistogram
from .scheme import Scheme
from .search import FallbackOutcome

KEY = "int8"


@dataclass(frozen=True)
class Evidence:
    scheme: Scheme  # with every layer that could be int8
    histograms: Mapping[Ref, CalibrationHistogram]
    means: Mapping[int, Array]  # of each layer's input channels
    outcome: FallbackOutcome
    method: str
    sets: int  # how many sets of inputs gave the ranges
    is_generated: bool

    @property
    def returned(self) -> list[int]:
        """The layers that stay in float16, as they are too harmful or no faster."""
        return self.outcome.in_fp16(self.outcome.cut)


def evidence_in(steps: Sequence[Step]) -> Evidence | None:
    return next((step.details[KEY] for step in steps if KEY in step.details), None)
