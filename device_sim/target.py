"""A device that can also run a whole program."""

from __future__ import annotations

from typing import TYPE_CHECKING

from compiler_core.program import Program
from compiler_core.support.errors import CancelToken
from compiler_core.support.garbage_collection import collecting_rarely

from .cost_model import CostModel

if TYPE_CHECKING:
    from .profiles.profile import Profile


class DeviceTarget(CostModel):
    def latency_us(self, program: Program) -> float:
        return simulate(program, self).latency_us


@collecting_rarely()
def simulate(program: Program, target: CostModel, cancel: CancelToken | None = None) -> Profile:
    """Runs a program on the target's device. The same program always gives the same profile."""
    from .engine.events import Engine  # SimPy is loaded only for those who simulate

    return Engine(target, cancel or CancelToken()).run(program)
