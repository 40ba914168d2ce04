"""`--no-overlap`: a collective has its devices to itself.

device 0   A1  A2            B1  B2              A1  A2  B1  B2
link               R1  R2              against       R1  R2
"""

from collections import defaultdict
from collections.abc import Sequence

from compiler_core.ir.devices import devices_of
from compiler_core.program import TaskKind

from .jobs import Job


def hold_all_cores(jobs: Sequence[Job]) -> None:
    """So that whatever chooses the order knows that no kernel runs beside a collective."""
    pools: dict[int, dict[str, float]] = defaultdict(dict)
    for job in jobs:
        if job.kind is TaskKind.KERNEL:
            pools[job.device] |= dict.fromkeys(job.shares, 1.0)
    for job in jobs:
        if job.kind is TaskKind.LINK:
            for device in devices_of(job.node):
                job.shares = {**job.shares, **pools[device]}


def add_barriers(jobs: Sequence[Job]) -> None:
    """In this order, a collective waits for its devices' earlier kernels, and their later ones for it.

    A branch, a loop or a call counts as a collective if it holds one, and else as a kernel.
    """
    barrier: dict[int, Job] = {}  # each device's last collective
    since: dict[int, dict[int, Job]] = defaultdict(dict)  # its last kernel after that, on each stream
    for job in jobs:
        if job.kind not in (TaskKind.KERNEL, TaskKind.LINK) and not job.usage:
            continue
        devices = sorted(job.usage.devices) if job.usage else devices_of(job.node)
        earlier = [barrier[device] for device in devices if device in barrier]
        if job.kind is TaskKind.LINK or (job.usage and job.usage.communicates):
            earlier += [kernel for device in devices for kernel in since.pop(device, {}).values()]
            barrier |= dict.fromkeys(devices, job)
        else:
            for device in devices:
                since[device][job.stream] = job
        job.needs = list(dict.fromkeys([*job.needs, *earlier]))
