"""How fast a decoder generates: the time to its first token, and tokens a second as its cache grows."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import device_sim
from compiler_core.context import Context
from compiler_core.ir import CONSTANT, Graph
from compiler_core.passes.graph.fold_shapes import FoldShapes
from compiler_core.passes.graph.specialize import Specialize
from compiler_core.support.errors import CancelToken, PasslensError
from compiler_core.support.progress import Progress, no_progress
from compiler_core.trace import Status
from device_sim.profiles.profile import Profile

from ..loading.decoders import Phase

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

CACHE_LENGTHS = (128, 512, 2048, 8192)


@dataclass(frozen=True)
class PhaseSpeed:
    phase: Phase
    latency_us: float
    bound: str  # what bounds the kernels that take most of the time
    bound_share: float
    weight_bytes: int  # that a run reads: of a table, only the rows that it looks up
    cache_bytes: int
    least_us: float  # the time that DRAM needs for those bytes

    @staticmethod
    def of(phase: Phase, profile: Profile, graph: Graph) -> PhaseSpeed:
        bound, time_us = max(profile.time_by_bound.items(), key=lambda each: each[1], default=("", 0.0))
        weights, cache = _weights_read(profile, graph), profile.memory.cache_bytes if profile.memory else 0
        least_us = (weights + cache) / profile.device.memory.dram_gb_per_s / 1000
        share = time_us / (sum(profile.time_by_bound.values()) or 1)
        return PhaseSpeed(phase, profile.latency_us, bound, share, weights, cache, least_us)

    @property
    def tokens_per_s(self) -> float:
        """Of each sequence of the batch."""
        return self.phase.tokens * 1e6 / max(self.latency_us, 1e-9)

    @property
    def most_tokens_per_s(self) -> float:
        return self.phase.tokens * 1e6 / max(self.least_us, 1e-9)

    @property
    def why(self) -> str:
        return f"{self.bound_share:.0%} of its kernels' time is bound by {self.bound}"

    def to_json(self) -> dict[str, Any]:
        keys = ("latency_us", "tokens_per_s", "most_tokens_per_s", "bound", "weight_bytes", "cache_bytes")
        return self.phase._asdict() | {key: getattr(self, key) for key in keys}


@dataclass(frozen=True)
class Generation:
    prefill: PhaseSpeed | None  # None if the model takes only one token at a time
    decode: tuple[PhaseSpeed, ...]  # by the length of the cache

    def to_json(self) -> dict[str, Any]:
        return {
            "prefill": self.prefill and self.prefill.to_json(),
            "decode": [x.to_json() for x in self.decode],
        }


def own_speed(compilation: Compilation) -> PhaseSpeed | None:
    """Of the phase that it is compiled for, if it is a decoder."""
    phase = compilation.inputs.sizes.phase
    return phase and PhaseSpeed.of(phase, compilation.simulate(), compilation.steps[-1].graph)


def generation(
    compilation: Compilation, cancel: CancelToken | None = None, progress: Progress = no_progress
) -> Generation:
    """Each length is compiled and simulated on its own, as each has its own tiles and kernels."""
    sizes = compilation.inputs.sizes
    if sizes.decoder is None or (own := own_speed(compilation)) is None:
        raise PasslensError(f"{compilation.name} is no decoder with a KV cache, so it generates no tokens")
    context = replace(compilation.context, cancel=cancel or CancelToken())
    last = (sizes.decoder.longest or CACHE_LENGTHS[-1] + 1) - 1
    prefill = Phase(sizes.decoder.usual_length, 0) if own.phase.cached else own.phase
    phases = {prefill, own.phase, *(Phase(1, min(length, last)) for length in CACHE_LENGTHS)}
    speeds = {own.phase: own}
    for done, phase in enumerate(sorted(phases - {own.phase}, key=lambda each: each.cached)):
        progress(done / len(phases), f"Compiling for {phase}")
        if speed := _speed_in(phase, compilation, context):
            speeds[phase] = speed
    decode = sorted((x for x in speeds.values() if x.phase.cached), key=lambda each: each.phase.cached)
    return Generation(speeds.get(prefill), tuple(decode))


def _speed_in(phase: Phase, compilation: Compilation, context: Context) -> PhaseSpeed | None:
    """None if the model does not take these lengths."""
    sizes, compiler = compilation.inputs.sizes, compilation.compiler
    assert sizes.decoder is not None
    try:
        shapes = sizes.shapes_for(phase)
    except PasslensError:
        return None
    trace = compiler.respecialized(
        compilation.trace, context, shapes, sizes.decoder.bound_values(phase), None
    )
    if any(trace[each.name].status is Status.FAILED for each in (Specialize, FoldShapes)):
        return None
    step = compiler.usable(trace, None)
    return PhaseSpeed.of(phase, device_sim.simulate(compiler.program(step), compilation.target), step.graph)


def _weights_read(profile: Profile, graph: Graph) -> int:
    read = Counter[int]()
    for run in (each for each in profile.kernels if each.work and not each.depth):
        for ref, nbytes in zip(graph[run.node].inputs, run.work.reads if run.work else (), strict=False):
            if ref and graph[ref.node].op == CONSTANT:
                read[ref.node] = max(read[ref.node], nbytes)
    return read.total()
