"""The requests of the start screen, the lesson pane, the layout explorer and `--watch`.

A browser names a lesson, and numbers its paragraphs and links. Only the lesson's own file names files.
"""

from __future__ import annotations

import contextlib
from typing import Any
from weakref import WeakKeyDictionary

from flask import Blueprint

from compiler_core.ir.dims import format_shape
from compiler_core.support.errors import PasslensError

from ..driver.compilation import Compilation
from ..editing.reloading import Watcher
from ..editing.stamps import is_being_written
from ..loading.sources import list_samples
from ..session.requests import Json, blueprint, request_body, requested_view
from ..session.sessions import ExpiredError, Session, Sessions
from ..session.state import Page
from ..session.view import View
from ..teaching.calls import LessonError
from ..teaching.compilation_cache import CompilationCache
from ..teaching.exercises import Attempt, grade, solution
from ..teaching.figures import FigureContext
from ..teaching.layout_functions import explore
from ..teaching.lesson import Paragraph
from ..teaching.library import Library
from ..teaching.rendering import as_html, links_of
from .options import ServerOptions
from .routes import status


class LessonHandlers:
    """Each public method answers one route."""

    def __init__(self, sessions: Sessions, options: ServerOptions) -> None:
        self._sessions = sessions
        self._library = Library(options.lessons, options.watch)
        self._watcher = Watcher(sessions) if options.watch else None
        self._keys: WeakKeyDictionary[Compilation, str] = WeakKeyDictionary()

    def start(self) -> Json:
        samples = [{"name": each.name, "summary": each.summary} for each in list_samples()]
        return {"samples": samples, "lessons": [self._entry(name) for name in self._library.names()]}

    def text(self) -> Json:
        name = self._lesson_name()
        stamp, compilations = self._library.stamp(name), self._library.compilations(name)
        entry = self._entry(name)
        entries = [self._entry(each) for each in self._library.names()]
        later = [each for each in entries[entries.index(entry) + 1 :] if each["kind"] == entry["kind"]]
        paragraphs = [_paragraph(compilations, each) for each in compilations.lesson.paragraphs]
        stamp += self._library.stamp(name)[len(stamp) :]  # its other files are known once it has been read
        return entry | {"paragraphs": paragraphs, "next": next(iter(later), None), "stamp": str(stamp)}

    def go(self) -> Json:
        compilations, paragraph = self._paragraph()
        place = paragraph.place
        if "link" in request_body():
            place = _numbered(links_of(paragraph), "link", first=0)
        view = compilations.view_of(place)
        compilation = compilations.compilation(place.on, self._sessions.first.compilation.settings.plugins)
        return self._move(compilation) | {"view": view}

    def check(self) -> Json:
        (compilations, paragraph), page = self._exercise(), Page.of(self._sessions, requested_view())
        attempt = Attempt(page.compilation, page.view.node, str(request_body().get("answer", ""))[:200])
        result = grade(compilations, paragraph, attempt)
        try:
            return {"passed": result.passed, "html": as_html(result.text, result.at)}
        except LessonError:  # it quotes a figure that this reader's compilation lacks
            return {"passed": result.passed, "html": "That is right." if result.passed else "Not yet."}

    def solve(self) -> Json:
        compilations, paragraph = self._exercise()
        stated = compilations.compilation(paragraph.place.on)
        solved = compilations.once(
            stated, f"solution {id(paragraph)}", lambda: solution(compilations, paragraph)
        )
        view = (
            compilations.view_of(paragraph.place)
            | {"rewrite": 0}
            | ({"node": solved.node} if solved.node else {})
        )
        return self._move(solved.compilation) | {"view": view, "answer": solved.answer}

    def layout(self) -> Json:
        return explore(*(str(request_body().get(key, "")) for key in ("shape", "element", "dtype")))

    def node_shape(self) -> Json:
        node = Page.of(self._sessions, requested_view()).selected
        desc = node and node.outputs and node.outputs[0]
        fits = desc and desc.origin.is_static and desc.origin.rank == 4
        return {"shape": format_shape(desc.origin.shape) if desc and fits else None}

    def watch(self) -> Json:
        if self._watcher is None:
            return {"isWatching": False}
        session, stamp = self._current(), self._library.stamp(self._lesson_name())
        answer: Json = {"isWatching": True, "lessonStamp": None if is_being_written(stamp) else str(stamp)}
        try:
            latest = session and self._watcher.latest(session)
        except PasslensError as error:
            return answer | {"broken": str(error)}
        return answer | (
            {"status": status(self._sessions, latest)} if latest and latest is not session else {}
        )

    def _entry(self, name: str) -> Json:
        entry = {"name": name, "number": self._library.number(name)}
        try:
            lesson = self._library.compilations(name).lesson
        except PasslensError as error:  # one that is being written must not take the others with it
            return entry | {"kind": "lesson", "title": name, "summary": str(error)}
        return entry | {"kind": lesson.kind, "title": lesson.title, "summary": lesson.summary}

    def _lesson_name(self) -> str:
        return str(request_body().get("lesson", ""))

    def _paragraph(self) -> tuple[CompilationCache, Paragraph]:
        compilations = self._library.compilations(self._lesson_name())
        return compilations, _numbered(list(compilations.lesson.paragraphs), "paragraph", first=1)

    def _exercise(self) -> tuple[CompilationCache, Paragraph]:
        compilations, paragraph = self._paragraph()
        if paragraph.exercise is None:
            raise PasslensError("this paragraph has nothing to try")
        return compilations, paragraph

    def _current(self) -> Session | None:
        with contextlib.suppress(ExpiredError):
            return self._sessions[View.of(requested_view()).model]
        return None

    def _move(self, compilation: Compilation) -> Json:
        """All the readers of a lesson share a session for each of its compilations."""
        try:
            session = self._sessions[self._keys[compilation]]
        except (KeyError, ExpiredError):
            session = self._sessions.add(compilation)
            self._keys[compilation] = session.key
        if self._watcher:
            with contextlib.suppress(PasslensError):
                self._watcher.latest(session)  # notes how its files are now
        current = self._current()
        is_same = current and current.compilation.source.lineage is compilation.source.lineage
        return {"status": status(self._sessions, session), "isSameGraph": bool(is_same)}


def _numbered(items: list[Any], key: str, first: int) -> Any:
    number = request_body().get(key)
    if type(number) is not int or not first <= number < len(items) + first:
        raise PasslensError(f"this lesson has no {key} {number}")
    return items[number - first]


def _paragraph(compilations: CompilationCache, paragraph: Paragraph) -> Json:
    exercise = paragraph.exercise
    return {
        "kind": paragraph.kind,
        "html": as_html(paragraph.text, FigureContext(compilations, paragraph.place)),
        "exercise": exercise and {"hasAnswer": exercise.answer is not None, "choices": exercise.choices},
    }


def teaching_routes(sessions: Sessions, options: ServerOptions) -> Blueprint:
    api, handlers = blueprint("teaching", "/api", can_wait=True), LessonHandlers(sessions, options)
    for handler in (handlers.text, handlers.go, handlers.check, handlers.solve):
        api.post(f"/lesson/{handler.__name__}")(handler)
    for handler in (handlers.start, handlers.layout, handlers.node_shape, handlers.watch):
        api.post(f"/{handler.__name__.replace('_', '-')}")(handler)
    return api
