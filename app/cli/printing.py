"""What the commands print: short tables, or JSON."""

import sys
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from compiler_core.metadef import Diagnostic
from compiler_core.trace import Status, Step

if TYPE_CHECKING:
    from device_sim.profiles.exposure import LinkUse
    from device_sim.profiles.profile import Profile

    from ..analysis.generation import Generation
    from ..driver.compilation import Compilation

SHOWN = 10  # rows of a table that could be long
PIPE_WIDTH = 1000  # a file or a pipe gets whole lines


def _console(to_stderr: bool = False) -> Console:
    """Names from a model are text, never markup."""
    is_terminal = (sys.stderr if to_stderr else sys.stdout).isatty()
    width = None if is_terminal else PIPE_WIDTH
    return Console(stderr=to_stderr, width=width, markup=False, emoji=False, highlight=False)


def print_table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """A header that starts with ">" aligns its column to the right."""
    columns = [
        Column(each.lstrip(">"), justify="right" if each.startswith(">") else "left", overflow="fold")
        for each in headers
    ]
    table = Table(*columns, box=None, pad_edge=False, header_style="bold")
    for row in rows:
        table.add_row(*row)
    console = _console()
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def compilation_json(compilation: "Compilation") -> dict[str, Any]:
    keys = ("code", "severity", "step", "node", "message", "where", "expected", "actual", "hint")
    return {
        "steps": [_step_json(step) for step in compilation.steps],
        "diagnostics": [{key: getattr(each, key) for key in keys} for each in compilation.diagnostics],
    }


def _step_json(step: Step) -> dict[str, Any]:
    counts = [each for each in step.rule_counts if each.matched]
    return {
        "name": step.name,
        "nodes": step.nodes,
        "rewrites": len(step.rewrites),
        "status": step.status,
        "reason": step.reason,
        "rules": [
            {"name": each.rule.name, "matched": each.matched, "applied": each.applied} for each in counts
        ],
    }


def print_steps(compilation: "Compilation") -> None:
    ran = [step for step in compilation.steps if step.status is not Status.SKIPPED]
    rows = [(step.name, f"{step.nodes:,}", f"{len(step.rewrites):,}", _what_it_did(step)) for step in ran]
    print_table(("step", ">nodes", ">rewrites", ""), rows)
    if skipped := compilation.steps[len(ran) :]:
        print(f"{skipped[0].name} and the steps after it cannot run, as {ran[-1].name} failed.")


def _what_it_did(step: Step) -> Text:
    if step.status is not Status.DONE:
        return Text(step.status, "red" if step.status is Status.FAILED else "dim")
    common = Counter(rewrite.rule for rewrite in step.rewrites).most_common()
    return Text(", ".join(f"{rule} {count}" for rule, count in common[:3]) + ", …" * (len(common) > 3), "dim")


def print_diagnostics(diagnostics: Sequence[Diagnostic], to_stderr: bool = False) -> None:
    console = _console(to_stderr)
    for each in sorted(diagnostics, key=lambda each: not each.is_error)[:SHOWN]:
        label = Text(f"{each.severity} [{each.code}]", "bold red" if each.is_error else "yellow")
        where = f"{each.step}, {each.node}" if each.node else each.step
        console.print(label, f"{where}: {each.message}", soft_wrap=True)
        if each.hint:
            console.print(Text(f"  {each.hint}", "dim"), soft_wrap=True)
    if len(diagnostics) > SHOWN:
        console.print(f"{len(diagnostics) - SHOWN:,} more; `passlens compile --json` lists them all.")


def print_warnings(compilation: "Compilation", until: str | None = None) -> None:
    """They go to standard error, which leaves standard output to the result."""
    trace = compilation.trace
    steps = trace.steps if until is None else trace.steps[: trace.index(until) + 1]
    warnings = [each for step in steps for each in step.diagnostics if not each.is_error]
    print_diagnostics(warnings, to_stderr=True)


def some(names: Sequence[str]) -> str:
    return ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN:,} more" if len(names) > SHOWN else "")


def print_profile(compilation: "Compilation", profile: "Profile") -> None:
    from ..analysis.generation import own_speed

    kernels = profile.kernels
    print(f"{compilation.name} on {profile.device.name}, {compilation.context.options.precision} (simulated)")
    transfers = f"transfers {profile.transfer_us:,.1f} µs more"
    print(f"latency  {profile.latency_us:,.1f} µs in {len(kernels):,} kernels; {transfers}")
    if likely := profile.latency_range_us:
        print(f"range    {likely[0]:,.1f} to {likely[1]:,.1f} µs, as for 4 in 5 networks outside the fit")
    if memory := profile.memory:
        peak, bound, apart = map(size, (memory.peak_bytes, memory.lower_bound_bytes, memory.no_reuse_bytes))
        over = f" (sums over {len(memory.devices)} devices)" if len(memory.devices) > 1 else ""
        print(f"memory   {peak} at the peak; lower bound {bound}; without reuse {apart}{over}")
        if memory.cache_bytes:
            weights, cache = size(memory.weight_bytes), size(memory.cache_bytes)
            print(f"         besides {weights} of weights and {cache} of KV cache")
    if speed := own_speed(compilation):
        figure = f"{speed.tokens_per_s:,.0f} tokens/s" if speed.phase.cached else "the first token's latency"
        print(f"phase    {speed.phase}: {figure}; {speed.why}")
    if profile.has_several_devices:
        _print_devices(profile)
    if kernels and (share := 1 - profile.calibrated_share) >= 0.005:
        print(f"caution  {share:.0%} of the kernels' time has no measurement behind it")
    for reason in profile.partial[:SHOWN]:
        print(f"partial  {reason}")
    slowest = sorted([*kernels, *profile.collectives], key=lambda run: -run.duration_us)[:SHOWN]
    if slowest:
        print()
        rows = [(run.name, run.op, run.unit, f"{run.duration_us:,.1f}", run.bound) for run in slowest]
        print_table(("slowest kernels", "op", "unit", ">µs", "bound by"), rows)


def print_generation(found: "Generation") -> None:
    rows = [
        (str(x.phase), *(f"{n:,.0f}" for n in (x.latency_us, x.tokens_per_s, x.most_tokens_per_s)), x.bound)
        for x in (found.prefill, *found.decode)
        if x
    ]
    print()
    print_table(("phase", ">µs", ">tokens/s", ">DRAM allows", "mostly bound by"), rows)


def _print_devices(profile: "Profile") -> None:
    def exposure(use: "LinkUse") -> str:
        return f"{use.exposed_us:,.1f} of {use.busy_us:,.1f} µs of communication exposed"

    if collectives := profile.collectives:
        print(
            f"links    {exposure(profile.communication)}, in {len(collectives):,} collectives; speeds assumed"
        )
    plans = profile.memory.by_device if profile.memory else {}
    for device, use in profile.links.items():
        peak = size(plans[device].peak_bytes if device in plans else 0)
        print(f"device {device} {exposure(use)}; {peak} at the peak")


def size(nbytes: int) -> str:
    return f"{nbytes / 2**20:,.2f} MiB" if nbytes >= 2**20 else f"{nbytes / 2**10:,.1f} KiB"


def print_listing(rows: Sequence[Mapping[str, str]]) -> None:
    print_table(list(rows[0]), [list(row.values()) for row in rows])
