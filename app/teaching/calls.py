"""What stands between double braces in a lesson: `{{ ratio (latency on=greedy) (latency) }}`.

A call is a name, plain arguments and `key=value` options. An argument is a word, a quoted text, or another
call in round brackets. That is the whole language: nothing in it is ever run as Python.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

DEEPEST = 12
_TOKEN = re.compile(
    r"""\s*(?:(?P<key>[\w.-]+)\s*=\s*)?(?:(?P<quoted>"[^"]*"|'[^']*')|(?P<word>[^\s()"=]+|[()]))"""
)
_CURLY_QUOTES = {0x201C: '"', 0x201D: '"', 0x2018: "'", 0x2019: "'"}  # as word processors type them
_BRACES = re.compile(r"(?<!\\)\{\{(.*?)\}\}", re.DOTALL)


class LessonError(PasslensError):
    """A mistake in a lesson's file. Its message starts with the file and the line."""

    def __init__(self, line: Line, cause: str) -> None:
        super().__init__(f"{line.path}, line {line.number}: {cause}")
        self.cause = cause


class AbsentError(PasslensError):
    """A figure is well written, but this compilation has no such diagnostic, refusal or culprit."""


@dataclass(frozen=True)
class Line:
    """A place in a lesson's file."""

    path: Path
    number: int

    def error(self, cause: str) -> LessonError:
        return LessonError(self, cause)

    def down(self, lines: int) -> Line:
        return Line(self.path, self.number + lines)

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Whatever goes wrong inside is this line's fault, unless it names a line already."""
        try:
            yield
        except LessonError:
            raise
        except PasslensError as error:
            raise self.error(str(error)) from error


@dataclass(frozen=True)
class FunctionCall:
    name: str
    arguments: tuple[str | FunctionCall, ...]
    options: Mapping[str, str | FunctionCall]
    line: Line


Text = tuple[str | FunctionCall, ...]  # Markdown, and the calls in it


def parse_text(text: str, line: Line) -> Text:
    parts: list[str | FunctionCall] = []
    for index, piece in enumerate(_BRACES.split(text)):
        if index % 2:
            parts.append(parse_call(piece, line))
        elif stray := re.search(r"(?<!\\)\{\{", piece):
            raise line.down(piece.count("\n", 0, stray.start())).error("this {{ is never closed by }}")
        elif piece:
            parts.append(piece.replace("\\{{", "{{"))
        line = line.down(piece.count("\n"))
    return tuple(parts)


def parse_call(text: str, line: Line) -> FunctionCall:
    text = text.translate(_CURLY_QUOTES).strip()
    if "{{" in text:
        raise line.error("this {{ is not closed before the next; put an inner figure in round brackets")
    tokens, at = [], 0
    while at < len(text):
        token = _TOKEN.match(text, at)
        if token is None:
            raise line.error(f"cannot read `{text[at:].strip()}`; is a quote or a value missing?")
        tokens.append(token)
        at = token.end()
    return _call(iter(tokens), line, depth=0)


def _call(tokens: Iterator[re.Match[str]], line: Line, depth: int) -> FunctionCall:
    first = next(tokens, None)
    if first is None or first["key"] or first["word"] in (None, "(", ")"):
        raise line.error("a name must come first in braces or brackets, as in {{ nodes step=import }}")
    if depth > DEEPEST:
        raise line.error(f"brackets are nested more than {DEEPEST} deep")
    arguments: list[str | FunctionCall] = []
    options: dict[str, str | FunctionCall] = {}
    for token in tokens:
        key, word = _keyword(token["key"]), token["word"]
        if word == ")":
            if key or not depth:
                raise line.error(f"{key}= has no value" if key else "a ) closes no (")
            break
        value = _call(tokens, line, depth + 1) if word == "(" else word or token["quoted"][1:-1]
        if key in options:
            raise line.error(f"{key}= is given twice")
        if key:
            options[key] = value
        else:
            arguments.append(value)
    else:
        if depth:
            raise line.error("a ( is never closed")
    return FunctionCall(first["word"].lower(), tuple(arguments), options, line)


def _keyword(key: str | None) -> str | None:
    """In lower case, but for a name after a dot."""
    word, dot, name = (key or "").partition(".")
    return key and word.lower() + dot + name


def one_of(name: object, known: Any, what: str) -> str:
    """The name, if it is one of those known."""
    if str(name) not in known:
        hint = did_you_mean(str(name), known) or f"; choose from {', '.join(list(known)[:30]) or 'none'}"
        raise PasslensError(f"there is no {what} {str(name)!r}{hint}")
    return str(name)
