"""Which kernels differ between two compilations of one model.

Kernels are matched by the source nodes that they stand for. Those that share one form a group:

    Conv + BatchNorm + Relu  │  Conv, BatchNorm, Relu        one group: 1 kernel against 3
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from compiler_core.ir.diff import NodeIndex, is_inserted
from device_sim.profiles.profile import TaskRun

from ...drawing.labels import fused_ops, is_kernel
from ...driver.compilation import Compilation

NOTICEABLE = 0.01  # of a group's time


@dataclass(frozen=True)
class KernelNote:
    """All that a comparison keeps of a kernel, so that its compilation can be let go."""

    name: str
    label: str
    time_us: float
    origins: tuple[str, ...]
    is_conversion: bool  # it only borrows a neighbour's origins


@dataclass(frozen=True)
class Difference:
    node: str  # in the source if there is one, so that it can be selected on either side
    this: tuple[KernelNote, ...]
    other: tuple[KernelNote, ...]

    @property
    def change_us(self) -> float:
        return total_us(self.other) - total_us(self.this)

    @property
    def is_noticeable(self) -> bool:
        same = Counter(each.label for each in self.this) == Counter(each.label for each in self.other)
        return not same or abs(self.change_us) > NOTICEABLE * total_us(self.this)


def total_us(kernels: Sequence[KernelNote]) -> float:
    return sum(each.time_us for each in kernels)


def notes_of(compilation: Compilation) -> list[KernelNote]:
    index = NodeIndex(compilation.steps[-1].graph)

    def note(run: TaskRun) -> KernelNote:
        node = index.by_id[run.node]
        parts = fused_ops(node) if is_kernel(node, compilation.registry) else [node]
        own = [each for each in parts if not is_inserted(each)]
        origins = tuple(name for each in own or parts for name in each.origins)
        label = run.kernel or f"{run.op} on the host"
        return KernelNote(node.name, label, run.duration_us * run.repeats, origins, not own)

    return [note(run) for run in compilation.simulate().kernels]


def differences(this: Sequence[KernelNote], other: Sequence[KernelNote]) -> list[Difference]:
    """The groups whose kernels or times differ, the largest change first."""
    from networkx.utils import UnionFind  # slow to import, and the first graph need not wait for it

    joined = UnionFind()
    for kernel in (*this, *other):
        if not kernel.is_conversion:
            joined.union(*kernel.origins)
    groups: dict[str, tuple[list[KernelNote], list[KernelNote]]] = defaultdict(lambda: ([], []))
    for side, kernels in enumerate((this, other)):
        for kernel in kernels:
            groups[joined[_anchor(kernel)]][side].append(kernel)
    found = [
        Difference(
            _anchor(min(ours + theirs, key=lambda each: each.is_conversion)), tuple(ours), tuple(theirs)
        )
        for ours, theirs in groups.values()
    ]
    return sorted((each for each in found if each.is_noticeable), key=lambda each: -abs(each.change_us))


def _anchor(kernel: KernelNote) -> str:
    return kernel.origins[0] if kernel.origins else kernel.name
