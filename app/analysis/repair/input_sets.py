"""Which inputs a repair is chosen on, and which it is reported on."""

from __future__ import annotations

from dataclasses import dataclass

from compiler_core.execute.distances import output_distance
from compiler_core.triage.request import Inputs

from ...driver.compilation import Compilation

MOST_CHOSEN_ON, MOST_HELD_OUT = 6, 3
HELD_OUT = 3  # one in so many calibration sets, unless there are other inputs to report on


@dataclass(frozen=True)
class InputSets:
    seen: list[Inputs]  # all that may take part in any choice, as in that of int8's ranges
    held_out: list[Inputs]
    are_given: bool = True  # and not random

    @staticmethod
    def of(compilation: Compilation, probed: Inputs | None) -> InputSets:
        """`probed` are the inputs that triage has made up, if only they show the fault."""
        calibration, given = list[Inputs](compilation.inputs.calibration), compilation.inputs.given
        if given is not None:
            held_out: list[Inputs] = [given]
        else:
            held_out = calibration[::-1][: min(max(len(calibration) // HELD_OUT, 1), MOST_HELD_OUT)]
        seen = [each for each in calibration if all(output_distance(each, x) for x in held_out)]
        if not seen:
            seen = held_out or [compilation.input_values()]
            return InputSets([*filter(None, [probed]), *seen], [], are_given=bool(held_out))
        return InputSets([*filter(None, [probed]), *seen], held_out)

    @property
    def chosen_on(self) -> list[Inputs]:
        return self.seen[:MOST_CHOSEN_ON]

    @property
    def reported_on(self) -> list[Inputs]:
        return self.held_out or self.chosen_on
