"""Which of the timeline's lanes a task belongs in.

One device has a lane for each stream and unit. With several, each has one for each stream, in which colour
tells the units apart, and one for its link.
"""

from typing import NamedTuple

from compiler_core.ir.devices import MOST_DEVICES
from compiler_core.program import TaskKind
from device_sim.profiles.measured_kernels import MeasuredKernel
from device_sim.profiles.profile import Profile, TaskRun

UNITS = ("cube", "vector", "scalar", "host", "copy", "prefetch", "link", "other")


class Lane(NamedTuple):
    """In the order in which lanes stand."""

    is_measured: bool
    device: int  # the host's lanes come after those of every device
    is_auxiliary: bool  # the host, the copies and the link come after the kernels
    stream: int
    unit: int
    label: str


def lanes_of(run: TaskRun, profile: Profile) -> list[Lane]:
    """A collective is in the lane of each link that it holds."""
    if run.kind is TaskKind.LINK:
        return list(map(link_lane, run.devices))
    if not profile.has_several_devices:
        return [lane_of(run)]
    [device], unit = run.devices, UNITS.index(run.unit)
    if run.kind is TaskKind.HOST or run.is_transfer:
        return [Lane(False, MOST_DEVICES, True, 0, unit, "in and out" if run.is_transfer else "host")]
    if run.kind is TaskKind.KERNEL:
        return [Lane(False, device, False, run.stream, 0, f"device {device} · {run.stream_name}")]
    return [Lane(False, device, True, 0, unit, f"device {device} · {run.unit}")]


def link_lane(device: int) -> Lane:
    return Lane(False, device, True, 0, UNITS.index("link"), f"link {device}")


def lane_of(task: TaskRun | MeasuredKernel) -> Lane:
    unit = UNITS.index(task.unit)
    stream = task.stream_name if isinstance(task, TaskRun) else f"measured {task.stream}"
    is_measured, is_auxiliary = isinstance(task, MeasuredKernel), unit >= UNITS.index("host")
    return Lane(is_measured, 0, is_auxiliary, task.stream, unit, f"{stream} · {task.unit}")
