"""Protobuf's text format, read without a schema.

GE's fields vary by version, and `google.protobuf.text_format` is several times slower than one regular
expression (benchmarks/ge_dumps.py). So a file becomes a plain tree, and the readers take what they know.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from google.protobuf import text_encoding  # type: ignore[import-untyped]

from compiler_core.support.errors import PasslensError

from .message import Message

DEEPEST = 100  # protobuf's own limit on nesting

_GAP = r"\s*+(?:\#[^\n]*+\s*+)*+"
_STRING = r""""[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'"""
_TOKEN = re.compile(
    rf"""{_GAP} (?:[,;]{_GAP})?
    (?: (?P<close>[}}>\]])
      | (?: (?P<name>\w++|\[[\w./]++\](?=\s*[:{{<])) {_GAP} (?::{_GAP}|(?=[{{<\[])) )?
        (?: (?P<open>[{{<\[]) | (?P<value>[-+.\w]++|(?:{_STRING})(?:{_GAP}(?:{_STRING}))*+) )
      | (?P<stray>.|\Z) )""",
    re.VERBOSE,
)
_PIECE = re.compile(rf"{_GAP}({_STRING})")
_CLOSER = {"{": "}", "<": ">", "[": "]"}


@dataclass(frozen=True)
class File:
    name: str
    text: str

    def line(self, offset: int) -> int:
        return self.text.count("\n", 0, offset) + 1

    def error(self, offset: int, problem: str) -> PasslensError:
        return PasslensError(f"{self.name}, line {self.line(offset)}: {problem}")


class TextMessage(Message):
    """The fields between two braces. A scalar stays as it was written until it is asked for."""

    __slots__ = ("fields", "file", "offset")

    def __init__(self, file: File, offset: int, fields: dict[str, list[Any]]) -> None:
        self.file, self.offset = file, offset
        self.fields: dict[str, list[Any]] = fields

    def error(self, problem: str) -> PasslensError:
        return self.file.error(self.offset, problem)

    def messages(self, name: str) -> list[Self]:
        return self._all(name, TextMessage, "a block in braces")

    def message(self, name: str) -> Self:
        found = self.messages(name)
        return found[-1] if found else type(self)(self.file, self.offset, {})

    def words(self, name: str) -> list[str]:
        return self._all(name, str, "a plain value")

    def blobs(self, name: str) -> list[bytes]:
        try:
            return [_unquoted(word) for word in self.words(name)]
        except ValueError:
            raise self.error(f"`{name}` in this block has a broken escape sequence") from None

    def integers(self, name: str) -> list[int]:
        try:
            return [int(word, 0) for word in self.words(name)]
        except ValueError:
            raise self.error(f"`{name}` in this block is not a whole number") from None

    def floats(self, name: str) -> list[float]:
        try:
            return [float(re.sub(r"(?i)(?<=[\d.])f$", "", word)) for word in self.words(name)]
        except ValueError:
            raise self.error(f"`{name}` in this block is not a number") from None

    def changed(self, **fields: list[Any]) -> TextMessage:
        return TextMessage(self.file, self.offset, {**self.fields, **fields})

    def lines(self, indent: str = "") -> Iterator[str]:
        """The message as text again."""
        for name, values in self.fields.items():
            for value in values:
                if isinstance(value, TextMessage):
                    yield from (f"{indent}{name} {{", *value.lines(f"{indent}  "), f"{indent}}}")
                else:
                    yield f"{indent}{name}: {value}"

    def _all(self, name: str, kind: type, what: str) -> list[Any]:
        values = self.fields.get(name, [])
        for value in values:
            if not isinstance(value, kind):
                raise self.error(f"`{name}` in this block should be {what}")
        return values


def quoted(text: str) -> str:
    return f'"{text_encoding.CEscape(text.encode(), as_utf8=False)}"'


def _unquoted(word: str) -> bytes:
    if word[0] not in "\"'":
        return word.encode()
    if "\\" not in word and word.count(word[0]) == 2 and word[-1] == word[0]:
        return word[1:-1].encode()
    return b"".join(text_encoding.CUnescape(piece[1:-1]) for piece in _PIECE.findall(word))


def parse(text: str, name: str) -> TextMessage:
    """`name` is the file's, for messages."""
    file = File(name, text)
    root = TextMessage(file, 0, {})
    fields, listed = root.fields, None  # `listed` is the field whose [list] is being read
    outer: list[tuple[dict[str, list[Any]], str | None, int]] = []  # and where each open bracket stands
    for token in _TOKEN.finditer(text):
        close, field, bracket, value, stray = token.groups()
        if close:
            if not outer or close != _CLOSER[text[outer[-1][2]]]:
                raise file.error(token.end() - 1, f"this {close} closes nothing")
            fields, listed, _ = outer.pop()
        elif stray == "" and not outer:
            break
        elif stray is not None or (field is None) == (listed is None):
            raise _syntax_error(file, token.end(), [offset for _, _, offset in outer])
        elif value:
            fields.setdefault(field or listed or "", []).append(value)
        else:
            outer.append((fields, listed, token.end() - 1))
            if len(outer) > DEEPEST:
                raise file.error(token.end(), f"blocks are nested more than {DEEPEST} deep")
            if bracket == "[":
                listed = field
            else:
                inner = TextMessage(file, token.end() - 1, {})
                fields.setdefault(field or listed or "", []).append(inner)
                fields, listed = inner.fields, None
    return root


def _syntax_error(file: File, end: int, opened: list[int]) -> PasslensError:
    text = file.text.rstrip()
    if opened and "\n" not in text[end:] and text[-1] not in "}>":
        end = len(file.text)  # it stops in the middle of a field
    if opened and end >= len(file.text):
        problem = f"the file is cut off; the block that starts at line {file.line(opened[-1])} never ends"
        return file.error(len(text), problem)
    line = file.text[file.text.rfind("\n", 0, end - 1) + 1 : end + 80].partition("\n")[0].strip()[-120:]
    return file.error(
        end - 1, f"expected `name: value` or `name {{`, as in protobuf text, but found {line!r}"
    )
