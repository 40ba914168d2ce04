"""Writes a profile in the Trace Event Format, which Perfetto and chrome://tracing open."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from compiler_core.program import STREAMS_EACH, TaskKind
from compiler_core.support.text_files import atomic_path

from .exposure import Span
from .profile import Profile, TaskRun

PROCESS = 1  # that of device 0
EXPOSED = "exposed communication"


def write_trace(profile: Profile, path: Path | str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(trace_events(profile)), encoding="utf-8")


class _Track(NamedTuple):
    device: int
    depth: int
    stream: int
    name: str


def trace_events(profile: Profile) -> dict[str, Any]:
    """A process for each device, a track for each stream and unit, a slice for each task, and an arrow for
    each event. A collective has a slice on each of its links, and what is exposed has a track of its own."""
    shift = -min((run.start_us for run in profile.runs), default=0)  # Perfetto drops negative times
    exposed = {_Track(each, 0, STREAMS_EACH, EXPOSED): use.exposed for each, use in profile.links.items()}
    tracks = {_track(run, device) for run in profile.runs for device in run.devices}
    tids = {track: tid for tid, track in enumerate(sorted(tracks | set(filter(exposed.get, exposed))), 1)}

    def nanoseconds(time_us: float) -> int:
        return round((time_us + shift) * 1000)

    def on(track: _Track) -> dict[str, Any]:
        return {"pid": PROCESS + track.device, "tid": tids[track]}

    def slice_of(track: _Track, span: TaskRun | Span) -> dict[str, Any]:
        start, end = nanoseconds(span.start_us), nanoseconds(span.end_us)  # so those that touch never overlap
        return {"ph": "X", **on(track), "ts": start / 1000, "dur": (end - start) / 1000}

    def start_of(run: TaskRun, other: TaskRun) -> dict[str, Any]:
        device = min(run.devices, key=lambda each: each not in other.devices)
        return {**on(_track(run, device)), "ts": nanoseconds(run.start_us) / 1000}

    events: list[dict[str, Any]] = []
    for device in sorted({0, *profile.devices}):
        name = profile.device.name + (f", device {device}" if profile.has_several_devices else "")
        events.append({"ph": "M", "name": "process_name", "pid": PROCESS + device, "args": {"name": name}})
    events += [{"ph": "M", "name": "thread_name", **on(each), "args": {"name": each.name}} for each in tids]
    for run in profile.runs:
        about = {"name": run.name, "cat": run.unit, "args": _args(run)}
        events += [slice_of(_track(run, device), run) | about for device in run.devices]
    for track, spans in exposed.items():
        events += [slice_of(track, span) | {"name": "exposed", "cat": "exposed"} for span in spans]
    for id, event in enumerate(profile.events):
        source, target = profile.runs[event.source], profile.runs[event.target]
        arrow = {"name": "event", "cat": "event", "id": id}
        events.append({"ph": "s", **arrow, **start_of(source, target)})
        events.append({"ph": "f", "bp": "e", **arrow, **start_of(target, source)})
    return {"displayTimeUnit": "ns", "traceEvents": events}


def _track(run: TaskRun, device: int) -> _Track:
    if run.kind is TaskKind.LINK:
        return _Track(device, 0, STREAMS_EACH - 1, "link")
    name = f"{run.stream_name}: {run.unit}" + (f" (nested {run.depth} deep)" if run.depth else "")
    return _Track(device, run.depth, run.stream, name)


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
