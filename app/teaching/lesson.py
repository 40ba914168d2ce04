"""A lesson as it has been read: paragraphs, where each takes the page, and what there is to try."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from compiler_core.pipeline import IMPORT
from compiler_core.support.text_files import did_you_mean

from .calls import FunctionCall, Line, Text

MAIN = "main"  # the variant that the top of the file describes
LESSON, BUG = "lesson", "bug"
PLAIN, HINT, CAUSE = "plain", "hint", "cause"
_MOVES = ("on", "step", "rewrite", "node", "tab", "colour")


@dataclass(frozen=True)
class LessonVariant:
    """A graph, and the settings to compile it with."""

    graph: Path | str  # a file beside the lesson, or a sample's name
    settings: Mapping[str, Any]
    line: Line


@dataclass(frozen=True)
class LessonView:
    """What the page shows."""

    line: Line
    on: str = MAIN
    step: str = IMPORT
    tab: str = "changes"
    colour: str = "family"
    rewrite: str = ""  # its number, or a rule's name for that rule's first
    node: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)

    def moved(self, call: FunctionCall) -> LessonView:
        """The variant, step, tab and colours stay until they are changed; the node and rewrite do not."""
        changes: dict[str, Any] = {"rewrite": "", "node": "", "choices": dict(self.choices)}
        for key, value in call.options.items():
            if isinstance(value, FunctionCall):
                raise call.line.error(f"{key}= takes a name, and not a figure")
            if key.startswith("choices."):
                changes["choices"][key.removeprefix("choices.")] = value
            elif key in _MOVES:
                changes[key] = value
            else:
                hint = did_you_mean(key, _MOVES) or f"; it takes {', '.join(_MOVES)} and choices.NAME"
                raise call.line.error(f"{call.name} has no option {key}{hint}")
        return replace(self, line=call.line, **changes)


@dataclass(frozen=True)
class Condition:
    left: str | FunctionCall
    relation: str
    right: str | FunctionCall
    line: Line
    otherwise: Text = ()


@dataclass(frozen=True)
class Edit:
    old: str
    new: str
    line: Line


@dataclass
class Exercise:
    line: Line
    # What is asked for: any of an answer, a selection, and conditions on the reader's compilation.
    answer: str | FunctionCall | None = None
    within: float = 0.0
    choices: tuple[str, ...] = ()
    select: tuple[str, ...] = ()
    conditions: list[Condition] = field(default_factory=list)
    # What meets the conditions.
    settings: dict[str, Any] = field(default_factory=dict)
    edits: list[Edit] = field(default_factory=list)
    # What the reader is told.
    otherwise: Text = ()
    solved: Text = ()


@dataclass
class Paragraph:
    """The text from one heading or move to the next."""

    place: LessonView
    kind: str = PLAIN
    text: Text = ()
    exercise: Exercise | None = None


@dataclass(frozen=True)
class Lesson:
    path: Path
    kind: str
    title: str
    summary: str
    variants: Mapping[str, LessonVariant]
    paragraphs: tuple[Paragraph, ...]

    @property
    def name(self) -> str:
        return name_of(self.path)


def name_of(path: Path) -> str:
    """A number at the start of a file's name only puts it in order."""
    return re.sub(r"^\d+[-_ .]+(?=.)", "", path.stem)
