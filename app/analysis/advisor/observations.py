"""Where a program loses time, by its profile and the refusals. These are costs, and promise no gain."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise
from typing import TYPE_CHECKING

from compiler_core.ir import Format, TensorDesc
from compiler_core.program import TaskKind
from compiler_core.rewrite import Reason
from compiler_core.target import CUBE
from device_sim.profiles.profile import TaskRun

from ...drawing.labels import count
from ...loading.switches import SECTIONS

if TYPE_CHECKING:
    from ...driver.compilation import Compilation

FUSING_STEPS = tuple(step for steps in SECTIONS.values() for step in steps)
MUCH_PADDING = 0.2  # of a tensor's bytes
NOT_BLOCKED = (Reason.NEAR_MISS, Reason.NO_GAIN)


class ObservationKind(StrEnum):
    FUSION = "blocked fusion"
    CONVERSION = "conversion"
    HOST = "host fallback"
    PADDING = "padding"


@dataclass(frozen=True)
class Observation:
    kind: ObservationKind
    text: str
    cost_us: float  # the simulated time of the tasks concerned
    nodes: tuple[str, ...]  # in the last step, the costliest first


def observe(compilation: Compilation) -> list[Observation]:
    """The costliest first."""
    runs = compilation.simulate().runs
    found = [*_fusions(compilation), *_conversions(runs), *_fallbacks(compilation), *_padding(runs)]
    return sorted((each for each in found if each.cost_us > 0), key=lambda each: -each.cost_us)


def time_of(*runs: TaskRun) -> float:
    return sum(run.duration_us * run.repeats for run in runs)


def runs_by_name(compilation: Compilation) -> dict[str, TaskRun]:
    """For each node, under the name that it had before kernels were fused, the kernel that computes it."""
    runs = {run.node: run for run in compilation.simulate().kernels}
    found: dict[str, TaskRun] = {}
    for node in compilation.steps[-1].graph.walk():
        if node.id in runs:
            members = node.attrs["body"].operators if node.op == "FusedKernel" else [node]
            found |= {each.name.removesuffix("/fused"): runs[node.id] for each in members}
    return found


def _observation(kind: ObservationKind, text: str, runs: Sequence[TaskRun]) -> Observation:
    names = dict.fromkeys(run.name for run in sorted(runs, key=time_of, reverse=True))
    return Observation(kind, text, time_of(*runs), tuple(names))


def _fusions(compilation: Compilation) -> Iterator[Observation]:
    """A fusion would have left the longest of its kernels, so the others are what it costs to stay apart."""
    by_name, counted = runs_by_name(compilation), set[int]()
    groups: dict[Hashable, list[tuple[TaskRun, str]]] = defaultdict(list)
    for before, step in pairwise(compilation.steps):
        if step.name not in FUSING_STEPS:
            continue
        names = {node.id: node.name for each in (step, before) for node in each.graph.walk()}
        for refusal in (each for each in step.refusals if each.reason not in NOT_BLOCKED):
            runs = {run.index: run for id in refusal.nodes if (run := by_name.get(names.get(id, "")))}
            for run in sorted(runs.values(), key=time_of)[:-1]:
                if run.index not in counted:
                    counted.add(run.index)
                    groups[refusal.rule, refusal.reason].append((run, f"{refusal.rule}: {refusal.message}"))
    for group in groups.values():
        _, why = max(group, key=lambda each: time_of(each[0]))
        text = f"{count(len(group), 'kernel')} left apart by {why}" + (", and the like" if group[1:] else "")
        yield _observation(ObservationKind.FUSION, text, [run for run, _ in group])


def _conversions(runs: Sequence[TaskRun]) -> Iterator[Observation]:
    groups: dict[str, list[TaskRun]] = defaultdict(list)
    for run in (each for each in runs if each.kind is TaskKind.KERNEL and each.op in ("TransData", "Cast")):
        have, want = run.inputs[0], run.outputs[0]
        if have and want:
            forms = (have.dtype, want.dtype) if run.op == "Cast" else (have.format, want.format)
            groups[f"{run.op} from {forms[0]} to {forms[1]}"].append(run)
    for what, group in groups.items():
        yield _observation(
            ObservationKind.CONVERSION, f"{what}, in {count(len(group), 'kernel')} of its own", group
        )


def _fallbacks(compilation: Compilation) -> Iterator[Observation]:
    runs = compilation.simulate().runs
    placements = {node.id: node.placement for node in compilation.steps[-1].graph.walk() if node.placement}
    groups: dict[str, list[TaskRun]] = defaultdict(list)
    for run in (each for each in runs if each.kind is TaskKind.HOST and each.node in placements):
        groups[run.op].append(run)
    for op, group in groups.items():
        why = placements[max(group, key=time_of).node].reason
        yield _observation(
            ObservationKind.HOST, f"{count(len(group), f'{op} node')} on the host, as {why}", group
        )
    if copies := [run for run in runs if run.unit == "copy" and not run.is_transfer and groups]:
        text = f"{count(len(copies), 'tensor')} copied between the host and the device on the way"
        yield _observation(ObservationKind.HOST, text, copies)


def _padding(runs: Sequence[TaskRun]) -> Iterator[Observation]:
    groups: dict[str, list[TaskRun]] = defaultdict(list)
    for run in (each for each in runs if each.unit == CUBE):
        descs = [each for each in (*run.inputs, *run.outputs) if each and each.format in _PADDED]
        if descs and _padded_share(worst := max(descs, key=_padded_share)) >= MUCH_PADDING:
            groups[f"{_padded_sizes(worst)}: {_padded_share(worst):.0%} of the tensor is zeros"].append(run)
    for what, group in groups.items():
        yield _observation(ObservationKind.PADDING, f"{count(len(group), 'cube kernel')} with {what}", group)


_PADDED = (Format.NC1HWC0, Format.FRACTAL_NZ)


def _padded_share(desc: TensorDesc) -> float:
    return desc.padding_bytes / (desc.nbytes or 1)


def _padded_sizes(desc: TensorDesc) -> str:
    sizes, stored = desc.origin.sizes, desc.sizes
    if desc.format is Format.NC1HWC0:
        return f"{count(sizes[1], 'channel')} padded to {stored[1] * stored[4]}"
    return f"a {sizes[-2]}×{sizes[-1]} matrix padded to {stored[-3] * stored[-2]}×{stored[-4] * stored[-1]}"
