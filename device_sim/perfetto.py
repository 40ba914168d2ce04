"""Writes a profile in the Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from pathlib import Path
from typing import Any

from compiler_core.text_files import atomic_path

from .profile import Profile, TaskRun

PROCESS = 1


def write_trace(profile: Profile, path: Path | str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(trace_events(profile)), encoding="utf-8")


def trace_events(profile: Profile) -> dict[str, Any]:
    """A track for each stream and unit, a slice for each task, and an arrow for each event."""
    shift = -min((run.start_us for run in profile.runs), default=0)  # Perfetto drops negative times
    lanes = {lane: tid for tid, lane in enumerate(sorted(set(map(_lane, profile.runs))), 1)}

    def nanoseconds(time_us: float) -> int:
        return round((time_us + shift) * 1000)

    def at(run: TaskRun) -> dict[str, Any]:
        return {"pid": PROCESS, "tid": lanes[_lane(run)], "ts": nanoseconds(run.start_us) / 1000}

    events = [{"ph": "M", "name": "process_name", "pid": PROCESS, "args": {"name": profile.device.name}}]
    for (depth, stream, unit), tid in lanes.items():
        name = f"stream {stream}: {unit}" + (f" (nested {depth} deep)" if depth else "")
        events.append({"ph": "M", "name": "thread_name", "pid": PROCESS, "tid": tid, "args": {"name": name}})
    for run in profile.runs:
        # From rounded ends, so that slices that touch never overlap.
        duration = (nanoseconds(run.end_us) - nanoseconds(run.start_us)) / 1000
        events.append(
            {"ph": "X", "name": run.name, "cat": run.unit, **at(run), "dur": duration, "args": _args(run)}
        )
    for id, event in enumerate(profile.events):
        arrow = {"name": "event", "cat": "event", "id": id}
        events.append({"ph": "s", **arrow, **at(profile.runs[event.source])})
        events.append({"ph": "f", "bp": "e", **arrow, **at(profile.runs[event.target])})
    return {"displayTimeUnit": "ns", "traceEvents": events}


def _lane(run: TaskRun) -> tuple[int, int, str]:
    return run.depth, run.stream, run.unit


def _args(run: TaskRun) -> dict[str, Any]:
    return {
        "op": run.op,
        "kernel": run.kernel,
        "origins": ", ".join(run.origins),
        "cores": run.cores,
        "bound": run.bound,
        "calibrated": run.calibrated,
        **{f"{pipe} us": round(time, 3) for pipe, time in run.pipes_us.items()},
    }
