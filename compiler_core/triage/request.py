"""What a triage is asked, and what the compiler can do to help."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

from ..adapters.protocols import Capture, Executor, WholeProgram
from ..adapters.recorded_kernels import DeviceRecords
from ..metadef import Registry, Value
from ..trace import Step

Inputs = Mapping[str, Value]  # by the names of the source

# Runs a step's program in its planned memory, and raises `ArenaError`. The device provides it.
Arena = Callable[[Step, Sequence[Value]], list[Value]]


@dataclass(frozen=True)
class TriageRequest:
    inputs: Callable[[], Inputs]  # asked for only if the source is valid
    expected: Mapping[str, Value] = field(default_factory=dict)  # outputs from elsewhere; some, all or none
    recorded: Mapping[str, Value] = field(default_factory=dict)  # inner tensors of the last step, likewise
    device: DeviceRecords | None = None  # or those of the source, as each kernel of a device has dumped them
    is_strict: bool = False  # the user chose the tolerance, so not even the source's rounding excuses a miss
    are_random: bool = False  # nobody chose the inputs, so others may be tried too
    resized: Callable[[], Sequence[Inputs]] = tuple  # inputs of other sizes, if the source takes any
    bound: Collection[str] = ()  # the inputs whose sizes the user has fixed
    is_trial: bool = False  # one of many, of an optimiser within a search
    wants_equal_integers: bool = True  # a mode that lowers without checking may flip a near tie

    @property
    def is_recorded(self) -> bool:
        """Whether the run to be checked has been made elsewhere, for one set of inputs."""
        return bool(self.recorded or self.device)


@dataclass(frozen=True)
class Abilities:
    switchable: Collection[str] | None = None  # our passes and rules that the user could switch off
    builtin: Registry | None = None  # the ops as they were before plug-ins replaced some
    arena: Arena | None = None
    executor: Executor | None = None
    capture: Capture | None = None
    program: WholeProgram | None = None  # in the place of those two, if only its framework can run the ops
