"""A real profile and ATC's fusion counts, as the page has them: from the command line, or else uploaded."""

from __future__ import annotations

import secrets
import threading
from weakref import WeakKeyDictionary, ref

from cachetools import LRUCache

from ..analysis.measured import MatchedProfile
from ..driver.compilation import Compilation
from ..loading.measurements import Measurements
from ..loading.model_source import Source
from ..session.sessions import Sessions
from ..session.state import NotReadyError, Page

CHOICES = ("measured", "fusions")  # of the view; each holds the key of an upload
CLOSED = "none"  # in the place of a key: not even the command line's profile is shown
MOST_KEPT = 16

# An upload is shown with its model, under any device or precision.
_uploads: WeakKeyDictionary[Sessions, LRUCache[str, tuple[ref[Source], Measurements]]] = WeakKeyDictionary()
_matches: WeakKeyDictionary[Compilation, MatchedProfile] = WeakKeyDictionary()
_lock = threading.Lock()


def keep(page: Page, measured: Measurements) -> str:
    """Gives the key under which the view can ask for it."""
    key = secrets.token_urlsafe(9)
    with _lock:
        _uploads.setdefault(page.sessions, LRUCache(MOST_KEPT))[key] = ref(page.compilation.source), measured
    return key


def measurements_of(page: Page) -> Measurements:
    source, keys = page.compilation.source, [page.view.choices.get(name, "") for name in CHOICES]
    found = Measurements(None, source.measured.fusions) if keys[0] == CLOSED else source.measured
    with _lock:
        kept = _uploads.get(page.sessions)
        for owner, measured in (kept[key] for key in keys if kept and key in kept):
            found = measured.with_defaults(found) if owner() is source else found
    return found


def matched_profile_of(page: Page) -> MatchedProfile | None:
    """Raises `NotReadyError` until the last step is there."""
    compilation, profile = page.compilation, measurements_of(page).profile
    if profile is None:
        return None
    if not compilation.done:
        raise NotReadyError
    if (known := _matches.get(compilation)) is None or known.profile is not profile:
        known = _matches[compilation] = MatchedProfile(profile, compilation)
    return known
