"""The options that are worth a trial, each with what in the profile or the refusals speaks for it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from compiler_core.ir import DType
from compiler_core.options import LAYOUTS, RANGES
from compiler_core.passes.device.assign_layout import USE_AIPP
from compiler_core.program import TaskKind
from compiler_core.rewrite import Reason
from compiler_core.target import CUBE, LINK
from device_sim.profiles.profile import TaskRun

from ...loading.switches import switchable
from .observations import FUSING_STEPS, Observation, ObservationKind, runs_by_name, time_of
from .trials import has_data

if TYPE_CHECKING:
    from ...driver.compilation import Compilation

# The settings that a proposal may change.
TUNED = (
    *("precision", "ranges", "error_budget", "placement", "layout", "aipp"),
    *("scheduler", "streams", "overlap", "memory_reuse", "disable"),
)
AIPP_CHANNELS = 4


@dataclass(frozen=True)
class Proposal:
    changes: Mapping[str, Any]
    because: str
    is_search: bool = False  # its compilation runs a search of its own, which takes long


def tuned_settings(compilation: Compilation) -> dict[str, Any]:
    options = compilation.context.options
    return {name: getattr(options, name) for name in TUNED} | {
        "disable": sorted(compilation.settings.disabled)
    }


def propose(compilation: Compilation, observations: Sequence[Observation], budget: float) -> list[Proposal]:
    """The most promising first."""
    each = _Proposer(compilation, observations, budget)
    found = (*each.switched_off(), *each.precisions(), *each.padding(), *each.placements(), *each.layouts())
    return [*found, *each.schedules(), *each.fusions()]


def _reads_float32(run: TaskRun) -> bool:
    """Its largest inputs decide, as an int8 kernel has float32 scales and biases too."""
    descs = [desc for desc in run.inputs if desc]
    most = max((desc.elements for desc in descs), default=0)
    return any(desc.dtype is DType.FLOAT32 and desc.elements == most for desc in descs)


class _Proposer:
    def __init__(self, compilation: Compilation, observations: Sequence[Observation], budget: float) -> None:
        self._compilation, self._observations, self._budget = compilation, observations, budget
        self._options, self._profile = compilation.context.options, compilation.simulate()
        self._disabled = compilation.settings.disabled

    def _cost(self, kind: ObservationKind) -> float:
        return sum(each.cost_us for each in self._observations if each.kind is kind)

    @cached_property
    def _cube_us(self) -> float:
        return time_of(*(run for run in self._profile.kernels if run.unit == CUBE))

    def switched_off(self) -> Iterator[Proposal]:
        if len(self._disabled) > 1:
            yield Proposal({"disable": []}, f"{len(self._disabled)} passes and rules are switched off")
        for name in sorted(self._disabled):
            yield Proposal({"disable": sorted(self._disabled - {name})}, f"{name} is switched off")

    def precisions(self) -> Iterator[Proposal]:
        now, budget, rate = self._options.precision, self._budget, self._compilation.target.rate
        wide_us = time_of(*filter(_reads_float32, self._profile.kernels))
        because = f"kernels that read float32 take {wide_us:,.1f} µs" if wide_us else "it picks other dtypes"
        # Only real inputs can show whether the overflows that `mixed` guards against will happen.
        modes = [
            *["auto"] * (now != "mixed"),
            *["fp16"] * has_data(self._compilation),
            *["bf16"] * bool(rate(CUBE, DType.BFLOAT16)),
        ]
        yield from (Proposal({"precision": mode}, because) for mode in modes if mode != now)
        if self._cube_us and rate(CUBE, DType.INT8):
            cube = f"the cube's kernels take {self._cube_us:,.1f} µs"
            if now != "int8":
                yield Proposal({"precision": "int8", "error_budget": budget}, cube, is_search=True)
            for ranges in (each for each in RANGES if now == "int8" and each != self._options.ranges):
                yield Proposal({"ranges": ranges}, "other clip points may let more layers be int8", True)
        if now != "score":
            yield Proposal({"precision": "score", "error_budget": budget}, because, is_search=True)

    def padding(self) -> Iterator[Proposal]:
        descs = [node.desc() for node in self._compilation.steps[-1].graph.input_nodes if node.outputs]
        images = [d for d in descs if d.is_static and d.rank == 4 and d.sizes[1] <= AIPP_CHANNELS]
        if images and self._cube_us and not self._options.aipp and USE_AIPP.name not in self._disabled:
            because = f"an input has {images[0].sizes[1]} of a block's 16 channels"
            yield Proposal(
                {"aipp": True}, f"{because}; it must then be an image, sent through the preprocessor"
            )

    def placements(self) -> Iterator[Proposal]:
        host = self._cost(ObservationKind.HOST)
        because = f"the host and its copies take {host:,.1f} µs" if host else "small kernels may not pay"
        yield Proposal({"placement": "cost" if self._options.placement == "all" else "all"}, because)

    def layouts(self) -> Iterator[Proposal]:
        cost = self._cost(ObservationKind.CONVERSION)
        because = f"conversions take {cost:,.1f} µs" if cost else "small kernels may not pay for packing"
        if self._cube_us:
            yield from (Proposal({"layout": name}, because) for name in LAYOUTS)

    def schedules(self) -> Iterator[Proposal]:
        options, runs = self._options, self._profile.runs
        streams = len({run.stream for run in runs if run.kind is TaskKind.KERNEL})
        if options.streams is not None:
            yield Proposal(
                {"streams": None}, f"kernels are held to {options.streams} of the device's streams"
            )
        if streams > 1:
            yield Proposal(
                {"streams": 1}, f"kernels on {streams} streams wait for events and share bandwidth"
            )
            yield Proposal({"memory_reuse": False}, "a task may wait for a buffer that another stream reads")
        if links := [run for run in runs if run.unit == LINK]:
            yield Proposal({"overlap": not options.overlap}, f"collectives take {time_of(*links):,.1f} µs")
        if len(runs) > 1:
            path = f"{len(self._profile.critical_path):,} of {len(runs):,} tasks are on the critical path"
            yield Proposal({"scheduler": "gradient"}, path, is_search=True)

    def fusions(self) -> Iterator[Proposal]:
        """One rewrite can stand in the way of a better one. The rules behind the most time come first."""
        steps, blocked = self._compilation.steps, self._cost(ObservationKind.FUSION)
        is_shared = any(each.reason is Reason.SHARED for step in steps for each in step.refusals)
        if blocked and is_shared and any(step.name == "deduplicate" and step.rewrites for step in steps):
            because = f"blocked fusions cost {blocked:,.1f} µs, and merging equal nodes makes tensors shared"
            yield self._without("deduplicate", because)
        by_name, names = runs_by_name(self._compilation), switchable(self._compilation.passes)
        times: Counter[str] = Counter()
        for rewrite in (each for step in steps if step.name in FUSING_STEPS for each in step.rewrites):
            made = {
                by_name[node.name].index: by_name[node.name] for node in rewrite.added if node.name in by_name
            }
            times[rewrite.rule] += round(time_of(*made.values()))
        for rule, time_us in times.most_common():
            if rule in names:
                yield self._without(
                    rule, f"its kernels take {time_us:,} µs, and it may block a better fusion"
                )
        if prefetches := [run for run in self._profile.runs if run.unit == "prefetch"]:
            yield self._without("prefetch_weight", f"{len(prefetches):,} prefetches compete for bandwidth")

    def _without(self, name: str, because: str) -> Proposal:
        return Proposal({"disable": sorted(self._disabled | {name})}, because)
