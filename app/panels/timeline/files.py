"""The timeline's files: a trace and a table to save, and a real chip's profile and fusion counts to open."""

from __future__ import annotations

import json

from flask import Blueprint, Response, request

from compiler_core.adapters.ge.fusion_result import parse_fusion_result
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import decode_text
from device_sim.profiles.measured_kernels import MeasuredProfile, parse_op_summary
from device_sim.profiles.op_summary import op_summary_text
from device_sim.profiles.perfetto import trace_events

from ...loading.measurements import Measurements
from ...session.requests import Json, requested_view
from ...session.state import Page
from ..base import PageOf
from ..lowered_program import LoweredProgram
from ..measurements import keep
from ..widgets.formatting import size
from ..widgets.job_controls import tab_routes

LARGEST_FILE = 32 << 20


def keep_measured_profile(page: Page, name: str, data: bytes) -> str:
    """Reads an op_summary.csv, and gives the key under which the view can ask for it."""
    kernels = parse_op_summary(_text(name, data), name)
    return keep(page, Measurements(profile=MeasuredProfile(name, tuple(kernels))))


def _text(name: str, data: bytes) -> str:
    if len(data) > LARGEST_FILE:
        raise PasslensError(f"{name} is larger than {size(LARGEST_FILE)}; keep the rows of one inference")
    return decode_text(data, name)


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

    @api.post("/fusions")
    def fusions() -> Json:
        page, name = page_of(requested_view()), request.args.get("name") or "the file"
        counts = parse_fusion_result(_text(name, request.stream.read(LARGEST_FILE + 1)), name)
        return {"key": keep(page, Measurements(fusions=tuple(counts)))}

    return api


def _download(text: str) -> Response:
    return Response(text.encode(), mimetype="application/octet-stream")
