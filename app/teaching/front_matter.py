"""The TOML between two `+++` lines at the top of a lesson: what it is called, and what it compiles."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean, in_lower_case

from ..loading.settings import VALUES, Settings, is_path
from ..loading.tensor_io.paths import Argument
from .calls import Line
from .lesson import BUG, LESSON, MAIN, LessonVariant

FORMAT = 1
FENCE = "+++"
_KEYS = ("format", "kind", "title", "summary", "graph", "settings", "variants")


@dataclass(frozen=True)
class FrontMatter:
    kind: str
    title: str
    summary: str
    variants: dict[str, LessonVariant]
    length: int  # in lines


def read_front_matter(lines: list[str], path: Path) -> FrontMatter:
    filled = [index for index, line in enumerate(lines) if line.strip()]
    fences = [index for index in filled if lines[index].strip() == FENCE]
    if not fences or fences[0] != filled[0]:
        raise Line(path, 1).error(f"a lesson starts with {FENCE}, its format, title, summary and graph")
    if len(fences) < 2:
        raise Line(path, fences[0] + 1).error(f"this {FENCE} is never closed by another")
    top = _FrontMatterTable(
        path, ["" if index <= fences[0] else line for index, line in enumerate(lines[: fences[1]])]
    )
    top.check_keys()
    kind = str(top.table.get("kind", LESSON)).lower()
    if kind not in (LESSON, BUG):
        raise top.line_of("kind").error(f'the kind is "{LESSON}" or "{BUG}", not {kind!r}')
    return FrontMatter(kind, top.text("title"), top.text("summary"), top.variants(), fences[1] + 1)


class _FrontMatterTable:
    def __init__(self, path: Path, lines: list[str]) -> None:
        self.path, self.lines = path, lines
        try:
            self.table = in_lower_case(tomllib.loads("\n".join(lines)), str(path))
        except tomllib.TOMLDecodeError as error:
            number = re.search(r"at line (\d+)", str(error))
            line = Line(path, int(number[1]) if number else len(lines))
            raise line.error(toml_mistake(error)) from None

    def line_of(self, key: str, after: Line | None = None) -> Line:
        """tomllib keeps no positions, so the key is looked for."""
        start = after.number - 1 if after else 0
        pattern = re.compile(rf"""(^\s*|[\[.{{,]\s*)["']?{re.escape(key)}["']?\s*[=\].]""", re.IGNORECASE)
        found = (n for n, line in enumerate(self.lines[start:], start + 1) if pattern.search(line))
        return Line(self.path, next(found, start + 1))

    def check_keys(self) -> None:
        version = self.table.get("format")
        if version is None:
            raise self.line_of("format").error(f"`format = {FORMAT}` is missing")
        if type(version) is not int or version != FORMAT:
            raise self.line_of("format").error(f"this passlens reads `format = {FORMAT}`, not {version!r}")
        for key in (each for each in self.table if each not in _KEYS):
            hint = "; it belongs under [settings]" if key in _setting_names() else did_you_mean(key, _KEYS)
            raise self.line_of(key).error(f"there is no key {key!r} here{hint}")

    def text(self, key: str) -> str:
        value = self.table.get(key)
        if not isinstance(value, str) or not value.strip():
            raise self.line_of(key).error(f'a lesson needs `{key} = "…"`, above any [table]')
        return value.strip()

    def variants(self) -> dict[str, LessonVariant]:
        line = self.line_of("graph")
        main = LessonVariant(self._graph(self.text("graph"), line), {}, line)
        main = self._variant(main, self.table.get("settings", {}), self.line_of("settings"))
        others, line = self.table.get("variants", {}), self.line_of("variants")
        if not isinstance(others, dict) or MAIN in others:
            raise line.error(f"write a variant as [variants.NAME], with another name than {MAIN}")
        return {MAIN: main} | {x: self._variant(main, others[x], self.line_of(x, line)) for x in others}

    def _variant(self, base: LessonVariant, table: object, line: Line) -> LessonVariant:
        if not isinstance(table, dict):
            raise line.error("this must be a table of settings")
        graph, settings = base.graph, dict(base.settings)
        for key, value in table.items():
            if key.lower() == "graph":
                graph = self._graph(str(value), self.line_of(key, line))
                continue
            with self.line_of(key, line).blamed():
                settings |= read_settings({key: value}, self.path.parent)
        return LessonVariant(graph, settings, line if table else base.line)

    def _graph(self, name: str, line: Line) -> Path | str:
        with line.blamed():
            is_sample = name.isidentifier() and not (self.path.parent / name).exists()
            return name if is_sample else file_beside(name, self.path.parent)


def toml_mistake(error: tomllib.TOMLDecodeError) -> str:
    cause = str(error).partition(" (at ")[0].lower()
    return f'{cause}; this is TOML, as in `key = "text in straight quotes"`'


def read_settings(table: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """Keywords for `Settings`. The files that they name lie beside the lesson."""

    def resolved(name: str, value: Any) -> Any:
        if isinstance(value, list):
            return [resolved(name, each) for each in value]
        if name in VALUES and is_path(name, value):
            argument = Argument.parse(value.replace("\\", "/"), folder)
            return argument.at(file_beside(str(argument.path), folder))
        return file_beside(value, folder) if is_path(name, value) else value

    names, settings = _setting_names(), {}
    for key, value in table.items():
        name = "with_" if key.lower() == "with" else key.lower().replace("-", "_")
        if name == "python":
            raise PasslensError("a lesson cannot set python, as that names a program to run")
        if name not in names:
            raise PasslensError(f"there is no setting {key!r}{did_you_mean(name, names)}")
        default = getattr(Settings(), name)
        if isinstance(default, bool | int | str) and type(value) is not type(default):
            raise PasslensError(f"{key} takes a value such as {str(default).lower()}, not {value!r}")
        settings[name] = resolved(name, value)
    return settings


def file_beside(name: str, folder: Path) -> Path:
    path = folder / name.replace("\\", "/")
    if not path.exists():
        hint = did_you_mean(name, [each.name for each in folder.iterdir()])
        raise PasslensError(f"there is no file {name} beside the lesson{hint}")
    return path.absolute()


def _setting_names() -> list[str]:
    return [each.name for each in fields(Settings)]
