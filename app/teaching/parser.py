"""Reads a lesson's Markdown file. docs/reference/lessons.md describes the format."""

import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from compiler_core.support.text_files import did_you_mean, read_text

from .calls import FunctionCall, Line, parse_text
from .front_matter import read_front_matter, read_settings, toml_mistake
from .lesson import BUG, CAUSE, HINT, PLAIN, Condition, Edit, Exercise, Lesson, LessonView, Paragraph

GO = "go"
_TRY_KEYS = ("answer", "within", "choices", "select", "check", "otherwise", "set", "edit", "solved")
_CONDITION = re.compile(r"(\{\{.*?\}\})\s*(==|!=|<=|>=|<|>|contains\b)\s*(.+)")
# Fenced code, a comment, a heading, or a line that holds only a move.
_BLOCK = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})(?P<info>[^\n`]*)$(?P<code>.*?)(?P<end>^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)"
    r"|^[ \t]*(?P<comment><!--.*?-->)"
    r"|^(?P<heading>(?=\#{1,6}[ \t]))"
    r"|^[ \t]*(?P<move>\{\{\s*(?i:go|hint|cause)\b(?:(?!\{\{|\}\}).)*\}\})",
    re.MULTILINE | re.DOTALL,
)


def read_lesson(path: Path) -> Lesson:
    lines = read_text(path).replace("\xa0", " ").split("\n")
    top = read_front_matter(lines, path)
    paragraphs = _paragraphs("\n".join(lines[top.length :]), Line(path, top.length + 1))
    lesson = Lesson(path, top.kind, top.title, top.summary, top.variants, tuple(paragraphs))
    _check_outline(lesson, Line(path, len("\n".join(lines).rstrip().split("\n"))))
    return lesson


def _paragraphs(body: str, start: Line) -> list[Paragraph]:
    paragraphs = [Paragraph(LessonView(start))]
    for kind, text, line in _blocks(body, start):
        last = paragraphs[-1]
        if (kind in ("heading", "move") and _has_prose(last)) or (last.exercise and text.strip()):
            last = Paragraph(replace(last.place, line=line), CAUSE if last.kind == CAUSE else PLAIN)
            paragraphs.append(last)
        if kind == "move":
            _move(last, parse_text(text, line)[0])
        elif kind == "try":
            last.exercise = _exercise(text, line)
        else:
            last.text += (text,) if kind == "code" else parse_text(text, line)
    if len(paragraphs) > 1 and not _has_prose(paragraphs[-1]):
        raise paragraphs[-1].place.line.error("no text follows this")
    return paragraphs


def _blocks(body: str, start: Line) -> Iterator[tuple[str, str, Line]]:
    at = 0
    for found in _BLOCK.finditer(body):
        yield "prose", body[at : found.start()], start.down(body.count("\n", 0, at))
        line, at = start.down(body.count("\n", 0, found.start())), found.end()
        if found["fence"] and not found["end"]:
            raise line.error(f"this {found['fence']} is never closed")
        if found["fence"]:
            is_try = found["info"].strip().lower() == "try"
            yield ("try", found["code"], line) if is_try else ("code", found[0], line)
        elif not found["comment"]:
            yield ("move", found["move"], line) if found["move"] else ("heading", "", line)
    yield "prose", body[at:], start.down(body.count("\n", 0, at))


def _has_prose(paragraph: Paragraph) -> bool:
    """A heading alone makes no paragraph: it belongs to the move after it."""
    text = "".join(part if isinstance(part, str) else "figure" for part in paragraph.text)
    return bool(paragraph.exercise or re.sub(r"(?m)^#{1,6}[ \t].*", "", text).strip())


def _move(paragraph: Paragraph, call: str | FunctionCall) -> None:
    assert isinstance(call, FunctionCall)
    if call.name not in (GO, HINT, CAUSE) or call.arguments:
        raise call.line.error("a move takes only options, as in {{ go step=fuse_ops node=conv }}")
    if call.name != GO and paragraph.kind != CAUSE:
        paragraph.kind = call.name
    if call.options:
        paragraph.place = paragraph.place.moved(call)


def _exercise(code: str, start: Line) -> Exercise:
    exercise = Exercise(start)
    for key, value, line in _entries(code, start):
        with line.blamed():
            _add_entry(exercise, key, value, line)
    if exercise.answer is None and not exercise.select and not exercise.conditions:
        raise start.error("there is nothing to check: add an `answer:`, a `select:` or a `check:`")
    if exercise.conditions and not exercise.settings and not exercise.edits:
        raise start.error("a `check:` needs its solution: add a `set:` or an `edit:`")
    if exercise.choices and exercise.answer is None:
        raise start.error("`choices:` need an `answer:`")
    return exercise


def _entries(code: str, start: Line) -> list[tuple[str, str, Line]]:
    """`key: value` lines. One that is indented further continues the one before."""
    entries: list[tuple[str, str, Line]] = []
    margin = 0
    for index, text in enumerate(code.split("\n")):
        key, colon, value = (each.strip() for each in text.partition(":"))
        indent, line = len(text) - len(text.lstrip()), start.down(index)
        if not text.strip() or key.startswith("#"):
            continue
        if entries and indent > margin and key.lower() not in _TRY_KEYS:
            entries[-1] = (entries[-1][0], f"{entries[-1][1]} {text.strip()}", entries[-1][2])
        elif colon and key.lower() in _TRY_KEYS:
            entries.append((key.lower(), value, line))
            margin = indent
        else:
            hint = did_you_mean(key, _TRY_KEYS) or f"; the keys are {', '.join(_TRY_KEYS)}"
            raise line.error(f"expected `key: value`, not {text.strip()!r}{hint}")
    return entries


def _add_entry(exercise: Exercise, key: str, value: str, line: Line) -> None:
    if not value:
        raise line.error(f"`{key}:` has no value")
    if key in ("answer", "select", "choices", "solved") and getattr(exercise, key):
        raise line.error(f"`{key}:` is given twice")
    if key == "answer":
        exercise.answer = _operand(value, line)
    elif key == "within":
        if not re.fullmatch(r"\d+(\.\d+)?\s*%", value):
            raise line.error(f"`within:` takes a share such as 2%, not {value!r}")
        exercise.within = float(value.rstrip("% ")) / 100
    elif key in ("choices", "select"):
        setattr(exercise, key, tuple(each.strip() for each in value.split("|")))
    elif key == "check":
        exercise.conditions.append(_condition(value, line))
    elif key == "otherwise" and exercise.conditions:
        exercise.conditions[-1] = replace(exercise.conditions[-1], otherwise=parse_text(value, line))
    elif key in ("otherwise", "solved"):
        setattr(exercise, key, parse_text(value, line))
    elif key == "set":
        try:
            exercise.settings |= read_settings(tomllib.loads(value), line.path.parent)
        except tomllib.TOMLDecodeError as error:
            raise line.error(toml_mistake(error)) from None
    else:
        old, arrow, new = (each.strip().replace("\\n", "\n") for each in value.partition("==>"))
        if not arrow or not old:
            raise line.error("write an edit as `old text ==> new text`")
        exercise.edits.append(Edit(old, new, line))


def _condition(text: str, line: Line) -> Condition:
    found = _CONDITION.fullmatch(text)
    if found is None:
        raise line.error("write a check as `{{ figure }} <= 2`, with ==, !=, <, <=, >, >= or contains")
    return Condition(_operand(found[1], line), found[2], _operand(found[3], line), line)


def _operand(text: str, line: Line) -> str | FunctionCall:
    first, *more = parse_text(text.strip(), line)
    if more:
        raise line.error(f"expected one figure or one plain value, not {text!r}")
    return first.strip('"') if isinstance(first, str) else first


def _check_outline(lesson: Lesson, end: Line) -> None:
    kinds = {each.kind for each in lesson.paragraphs}
    if lesson.paragraphs[0].kind != PLAIN:
        raise lesson.paragraphs[0].place.line.error("some text must come before a hint or the cause")
    if lesson.kind != BUG and not lesson.paragraphs[-1].exercise:
        raise end.error("a lesson ends with something to try: add a ```try block")
    if lesson.kind == BUG and CAUSE not in kinds:
        raise end.error("a bug ends with its cause: add {{ cause }} and a paragraph")
    if lesson.kind == BUG and not any(each.exercise for each in lesson.paragraphs):
        raise end.error("a bug needs an exercise: add a ```try block before the cause")
