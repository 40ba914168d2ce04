"""Gives requests priority over compiling: compilations pause while a page loads or a scene is drawn.

Python runs one thread at a time, so a running compiler would delay the first picture of a large model.
For the same reason, the priority holds across the whole process. Without it, the first picture takes
about a tenth longer on BERT, and a sixth longer on SmolLM2.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from flask import Flask, request

if TYPE_CHECKING:
    from ..driver.compilation import Compilation

PAGE_PARTS = ("/assets/", "/_dash-component-suites/", "/_dash-layout", "/api/dash")
SCENES = ("/api/scene", "/api/beside")
BETWEEN_PARTS = 0.4  # seconds that a loading page is given to ask for more
LONGEST_SCENE = 3.0  # seconds; a scene may itself be waiting for a compilation
TIME_SLICE = 2.0  # seconds; after so long a pause a compiler runs for as long, so that it cannot starve
POLL_SECONDS = 0.01

_deadlines: dict[int | None, float] = {}  # of the pauses: by thread for a scene, and under None for a page


def expect_page_load() -> None:
    _deadlines[None] = time.monotonic() + BETWEEN_PARTS


@contextmanager
def compilers_paused() -> Iterator[None]:
    _deadlines[threading.get_ident()] = time.monotonic() + LONGEST_SCENE
    try:
        yield
    finally:
        del _deadlines[threading.get_ident()]


def prioritise_drawing(server: Flask) -> None:
    @server.before_request
    def begin() -> None:
        if request.path in SCENES:
            _deadlines[threading.get_ident()] = time.monotonic() + LONGEST_SCENE
        elif request.path == "/" or request.path.startswith(PAGE_PARTS):
            expect_page_load()

    @server.teardown_request
    def end(error: BaseException | None) -> None:
        _deadlines.pop(threading.get_ident(), None)


def advance_at_low_priority(compilation: Compilation) -> None:
    """The first step never waits, as the first picture needs it."""
    compiler, slice_ends = threading.get_ident(), 0.0

    def yield_to_requests() -> None:
        nonlocal slice_ends
        if not _is_request_waiting() or threading.get_ident() != compiler or not compilation.steps:
            return
        start = time.monotonic()
        while _is_request_waiting() and time.monotonic() > slice_ends:
            time.sleep(POLL_SECONDS)
            if time.monotonic() > start + TIME_SLICE:
                slice_ends = time.monotonic() + TIME_SLICE

    compilation.context.cancel.on_check = yield_to_requests
    try:
        compilation.advance()
    finally:
        compilation.context.cancel.on_check = None


def _is_request_waiting() -> bool:
    return time.monotonic() < max(_deadlines.copy().values(), default=0)
