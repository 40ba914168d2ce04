"""Lets the picture go first: compilations pause while a page loads or a scene is drawn.

Python runs one thread at a time, so a compiler at work would make both take about twice as long.
For the same reason, the right of way is one for the whole process.
"""

import threading
import time

from flask import Flask, request

from ..driver.compilation import Compilation

PAGE_PARTS = ("/assets/", "/_dash-component-suites/", "/_dash-layout")
SCENES = ("/api/scene", "/api/beside")
BETWEEN_PARTS = 0.4  # seconds that a loading page is given to ask for more
LONGEST_SCENE = 3.0  # seconds; a scene may itself be waiting for a compilation
TURN = 2.0  # seconds; after so long a pause a compiler runs for as long, or a busy class would starve it
NAP = 0.01

_claims: dict[int | None, float] = {}  # until when: by thread for a scene, and under None for a page


def expect_a_page() -> None:
    _claims[None] = time.monotonic() + BETWEEN_PARTS


def claim_for_pictures(server: Flask) -> None:
    @server.before_request
    def claim() -> None:
        if request.path in SCENES:
            _claims[threading.get_ident()] = time.monotonic() + LONGEST_SCENE
        elif request.path == "/" or request.path.startswith(PAGE_PARTS):
            expect_a_page()

    @server.teardown_request
    def release(error: BaseException | None) -> None:
        _claims.pop(threading.get_ident(), None)


def advance_behind_pictures(compilation: Compilation) -> None:
    """The first step never waits, as the first picture needs it."""
    compiler, own_turn_ends = threading.get_ident(), 0.0

    def give_way() -> None:
        nonlocal own_turn_ends
        if not _is_claimed() or threading.get_ident() != compiler or not compilation.steps:
            return
        start = time.monotonic()
        while _is_claimed() and time.monotonic() > own_turn_ends:
            time.sleep(NAP)
            if time.monotonic() > start + TURN:
                own_turn_ends = time.monotonic() + TURN

    compilation.context.cancel.on_check = give_way
    try:
        compilation.advance()
    finally:
        compilation.context.cancel.on_check = None


def _is_claimed() -> bool:
    return time.monotonic() < max(_claims.copy().values(), default=0)
