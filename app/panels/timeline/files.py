"""The timeline's files: a trace and a table to save, and a real op_summary.csv to set beside it."""

from __future__ import annotations

import json
import secrets
import threading
from dataclasses import dataclass
from weakref import WeakKeyDictionary, ref

from cachetools import LRUCache
from flask import Blueprint, Response, request

from compiler_core.ir import Node
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import decode_text
from device_sim import MeasuredKernel, parse_op_summary
from device_sim.profiles.op_summary import op_summary_text
from device_sim.profiles.perfetto import trace_events

from ...loading.sources import Source
from ...session.requests import Json, requested_view
from ...session.sessions import Sessions
from ...session.state import Page
from ..base import PageOf
from ..lowered_program import LoweredProgram
from ..widgets.formatting import size
from ..widgets.job_controls import tab_routes

LARGEST_FILE = 32 << 20
MOST_KEPT = 8


@dataclass(frozen=True)
class MeasuredProfile:
    name: str
    kernels: tuple[MeasuredKernel, ...]
    source: ref[Source]  # it is shown with this model, under any device or precision

    @property
    def span_us(self) -> float:
        return max(kernel.start_us + kernel.duration_us for kernel in self.kernels)

    def nodes(self, lowered: LoweredProgram) -> list[Node | None]:
        """For each kernel, what the node of its name is lowered to here."""
        source = lowered.page.positions.steps[0].after.index
        names = {kernel.name for kernel in self.kernels}
        known = {name for name in names if name in lowered.index.by_name or name in source.by_name}
        found = {name: lowered.final(name) for name in known}
        return [found.get(kernel.name) for kernel in self.kernels]


# For each server, by the key that the view holds.
_uploads: WeakKeyDictionary[Sessions, LRUCache[str, MeasuredProfile]] = WeakKeyDictionary()
_lock = threading.Lock()


def measured_profile_of(page: Page) -> MeasuredProfile | None:
    with _lock:
        kept = _uploads.get(page.sessions)
        found = kept.get(page.view.choices.get("measured", "")) if kept else None
    return found if found and found.source() is page.compilation.source else None


def keep_measured_profile(page: Page, name: str, data: bytes) -> str:
    """Reads an op_summary.csv, and gives the key under which the view can ask for it."""
    if len(data) > LARGEST_FILE:
        raise PasslensError(f"{name} is larger than {size(LARGEST_FILE)}; keep the rows of one inference")
    kernels = parse_op_summary(decode_text(data, name), name)
    measurement = MeasuredProfile(name, tuple(kernels), ref(page.compilation.source))
    key = secrets.token_urlsafe(9)
    with _lock:
        _uploads.setdefault(page.sessions, LRUCache(MOST_KEPT))[key] = measurement
    return key


def routes(page_of: PageOf) -> Blueprint:
    api = tab_routes("timeline")

    @api.post("/trace")
    def trace() -> Response:
        return _download(json.dumps(trace_events(LoweredProgram.of(page_of(requested_view())).profile)))

    @api.post("/summary")
    def summary() -> Response:
        return _download(op_summary_text(LoweredProgram.of(page_of(requested_view())).profile))

    @api.post("/measured")
    def measured() -> Json:
        page = page_of(requested_view())
        name = request.args.get("name") or "the file"
        return {"key": keep_measured_profile(page, name, request.stream.read(LARGEST_FILE + 1))}

    return api


def _download(text: str) -> Response:
    return Response(text.encode(), mimetype="application/octet-stream")
