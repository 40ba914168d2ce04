"""What `compile` adds for a real chip's files: its kernels, its memory plan, its profile and its fusions."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any

from compiler_core.adapters.ge.fusion_result import FusionCount, totals
from compiler_core.ir import Node
from compiler_core.program import MemoryPlan

from ..driver.compilation import Compilation
from .printing import SHOWN, print_table, size, some

if TYPE_CHECKING:
    from ..analysis.measured import MatchedProfile

MOST_KERNELS = 200  # rows of the table; --json has them all


def chip_json(compilation: Compilation) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if kernels := _kernels(compilation):
        found["kernels"] = [
            {"name": node.name, "op": _op(node), "origins": list(node.origins), "note": node.note}
            for node in kernels
        ]
    if plan := _plan(compilation):
        found["memory"] = {
            key: getattr(plan, key) for key in ("peak_bytes", "lower_bound_bytes", "no_reuse_bytes")
        }
        found["memory"]["buffers"] = [
            {"name": x.name, "offset": x.offset, "size": x.size, "first": x.first, "last": max(x.users)}
            for x in plan.buffers
        ]
    if matched := _matched(compilation):
        found["profile"] = matched.to_json()
    if compilation.source.measured.fusions is not None:
        keys = ("name", "section", "matched", "applied")
        found["fusions"] = [{key: getattr(each, key) for key in keys} for each in _fusions(compilation)]
    return found


def print_chip(compilation: Compilation) -> None:
    if plan := _plan(compilation):
        peak, bound, apart = map(size, (plan.peak_bytes, plan.lower_bound_bytes, plan.no_reuse_bytes))
        print(f"\nIts own memory plan: {peak} at the peak; lower bound {bound}; without reuse {apart}.")
    if compilation.source.original and (kernels := _kernels(compilation)):
        print()
        rows = [(node.name, _op(node), some(node.origins) or node.note) for node in kernels[:MOST_KERNELS]]
        print_table(("kernel", "op", "stands for"), rows)
        _print_rest(len(kernels) - MOST_KERNELS)
    if matched := _matched(compilation):
        _print_profile(matched)
    if counts := _fusions(compilation):
        print()
        rows = [(each.name, f"{each.matched:,}", f"{each.applied:,}") for each in counts]
        print_table(("ATC's fusion pass", ">matched", ">applied"), rows)


def _matched(compilation: Compilation) -> MatchedProfile | None:
    if not (profile := compilation.source.measured.profile):
        return None
    from ..analysis.measured import MatchedProfile

    return MatchedProfile(profile, compilation)


def _print_profile(matched: MatchedProfile) -> None:
    profile, times = matched.profile, matched.times
    kernels = {each.kernel.name: each for each in matched.slowest}
    units = Counter[str]()
    for name, each in kernels.items():
        units[each.kernel.unit] += round(times[name])
    named = sum(bool(each.node) or name in matched.conversions for name, each in kernels.items())
    runs = f", as a mean of {profile.runs:,} runs" if profile.runs > 1 else ""
    print(f"\n{profile.name}: {sum(times.values()):,.1f} µs measured in {len(kernels):,} kernels{runs}.")
    print(f"{named:,} are matched to nodes or are conversions. By unit, in µs: ", end="")
    print(", ".join(f"{unit} {time:,}" for unit, time in units.most_common()), end=".\n\n")
    slowest = list(kernels)
    rows = [
        (name, kernels[name].kernel.op, kernels[name].kernel.unit, f"{times[name]:,.1f}") for name in slowest
    ]
    print_table(("slowest kernels", "op", "unit", ">µs"), rows[:SHOWN])
    if conversions := [name for name in slowest if name in matched.conversions]:
        print()
        reasons = [(name, f"{times[name]:,.1f}", matched.conversions[name]) for name in conversions[:SHOWN]]
        print_table(("conversion", ">µs", "why"), reasons)
        _print_rest(len(conversions) - SHOWN)


def _print_rest(count: int) -> None:
    if count > 0:
        print(f"{count:,} more; --json lists them all.")


def _plan(compilation: Compilation) -> MemoryPlan | None:
    program = compilation.steps[-1].program if compilation.is_external else None
    return program.memory if program else None


def _kernels(compilation: Compilation) -> list[Node]:
    """Those of a graph that is finished, or that stands beside its source."""
    is_real = compilation.source.original or _plan(compilation)
    return compilation.steps[-1].graph.operators if is_real else []


def _op(node: Node) -> str:
    from ..drawing.labels import fused_ops, title_of  # which loads Graphviz

    return " › ".join(map(title_of, fused_ops(node) if node.op == "FusedKernel" else [node]))


def _fusions(compilation: Compilation) -> list[FusionCount]:
    stages = compilation.compiler.source.stages
    return totals(compilation.source.measured.fusions or (), stages[-1].graph_name if stages else "")
