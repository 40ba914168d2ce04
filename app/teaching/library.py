"""Finds lessons: the built-in ones, and those in a teacher's folders."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from importlib import resources
from pathlib import Path

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

from ..editing.stamps import Stamp, stamp_of
from ..loading.sources import in_natural_order
from .compilation_cache import CompilationCache
from .lesson import Lesson, name_of
from .parser import read_lesson


def built_in_folders() -> list[Path]:
    samples = Path(str(resources.files("passlens.sample_graphs")))
    return [folder for name in ("lessons", "bugs") if (folder := samples / name).is_dir()]


def lesson_files(places: Iterable[Path]) -> list[Path]:
    """Every Markdown file in these folders and below, but for READMEs and hidden files."""
    files = []
    for place in places:
        if not place.exists():
            raise PasslensError(f"there is no folder of lessons {place}")
        found = [place] if place.is_file() else _files_below(place)
        if not found:
            raise PasslensError(f"{place} holds no lesson: no file in it ends in .md")
        files += found
    return files


def _files_below(folder: Path) -> list[Path]:
    try:
        entries = in_natural_order(
            [each for each in folder.iterdir() if not each.name.startswith((".", "_"))]
        )
    except OSError as error:
        raise PasslensError(f"{folder} cannot be read: {error.strerror}") from None
    files = []
    for entry in entries:
        if entry.is_dir() and not entry.is_symlink():
            files += _files_below(entry)
        elif entry.suffix.lower() == ".md" and entry.stem.lower() != "readme":
            files.append(entry)
    return files


class Library:
    """Lessons by name. A teacher's lesson takes the place of a built-in one of the same name."""

    def __init__(self, folders: Iterable[Path] = (), watch: bool = False) -> None:
        self._folders, self._watch = list(folders), watch
        self._caches: dict[Path, tuple[Stamp, CompilationCache]] = {}
        self._lock = threading.Lock()
        self._paths = self._find()
        for path in lesson_files(self._folders):  # a teacher learns of a mistake before the class does
            self._compilations_at(path)

    def names(self) -> list[str]:
        if self._watch:
            self._paths = self._find()
        return list(self._paths)

    def number(self, name: str) -> int | None:
        """Its place among the built-in lessons, or among the built-in bugs. A teacher's own has none."""
        for folder in built_in_folders():
            if name in (names := [name_of(path) for path in _files_below(folder)]):
                return names.index(name) + 1
        return None

    def lessons(self) -> list[Lesson]:
        return [self.compilations(name).lesson for name in self.names()]

    def compilations(self, name: str) -> CompilationCache:
        if name not in self._paths and name not in self.names():
            raise PasslensError(f"there is no lesson {name!r}{did_you_mean(name, self._paths)}")
        return self._compilations_at(self._paths[name])

    def stamp(self, name: str) -> Stamp:
        """It changes when the lesson, or a file that it names, is saved."""
        return self._stamp_at(self._paths[name]) if name in self._paths else ()

    def _stamp_at(self, path: Path) -> Stamp:
        return stamp_of([path, *(self._caches[path][1].files if path in self._caches else ())])

    def _compilations_at(self, path: Path) -> CompilationCache:
        with self._lock:
            if path not in self._caches or (self._watch and self._caches[path][0] != self._stamp_at(path)):
                own = stamp_of([path])
                compilations = CompilationCache(read_lesson(path))
                self._caches[path] = own + stamp_of(compilations.files), compilations
            return self._caches[path][1]

    def _find(self) -> dict[str, Path]:
        own: dict[str, Path] = {}
        for path in lesson_files(self._folders):
            if own.setdefault(name_of(path), path) != path:
                raise PasslensError(f"{path} and {own[name_of(path)]} have the same name; rename one")
        built_in = {name_of(path): path for folder in built_in_folders() for path in _files_below(folder)}
        return {name: path for name, path in own.items() if name not in built_in} | built_in | own
