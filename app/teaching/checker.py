"""Goes through a lesson as a reader would, and collects its mistakes."""

from dataclasses import dataclass, field
from pathlib import Path

from compiler_core.support.errors import PasslensError

from .calls import AbsentError, Text
from .compilation_cache import CompilationCache
from .exercises import Attempt, grade, solution
from .figures import FigureContext, evaluate
from .lesson import PLAIN, Paragraph
from .parser import read_lesson
from .rendering import as_markdown


@dataclass
class LessonCheck:
    text: str = ""  # the lesson, with its figures
    mistakes: list[str] = field(default_factory=list)


def check_lesson(path: Path) -> LessonCheck:
    try:
        compilations = CompilationCache(read_lesson(path))
    except PasslensError as error:
        return LessonCheck(mistakes=[str(error)])
    check = LessonCheck(f"# {compilations.lesson.title}\n")
    for number, paragraph in enumerate(compilations.lesson.paragraphs, 1):
        try:
            check.text += f"\n{_read(compilations, paragraph, number)}\n"
        except PasslensError as error:
            check.mistakes.append(str(error))
    check.mistakes = list(dict.fromkeys(check.mistakes))
    return check


def _read(compilations: CompilationCache, paragraph: Paragraph, number: int) -> str:
    view = compilations.view_of(paragraph.place)
    where = [paragraph.place.on, *(view[key] for key in ("step", "node", "tab") if view[key])]
    kind = "" if paragraph.kind == PLAIN else f" {paragraph.kind}"
    body = as_markdown(paragraph.text, FigureContext(compilations, paragraph.place))
    text = f"[{number}{kind}: {', '.join(where)}]\n{body}"
    return text + (_tried(compilations, paragraph) if paragraph.exercise else "")


def _tried(compilations: CompilationCache, paragraph: Paragraph) -> str:
    """An exercise must fail as the page stands, and pass after its solution."""
    exercise, start = paragraph.exercise, compilations.compilation(paragraph.place.on)
    assert exercise is not None
    solved = solution(compilations, paragraph)
    for condition in exercise.conditions:  # here a figure that fails is the author's mistake
        for side in (condition.left, condition.right):
            evaluate(side, FigureContext(compilations, paragraph.place, solved.compilation))
    after = grade(compilations, paragraph, solved)
    if not after.passed:
        raise exercise.line.error(f"its solution does not pass: {as_markdown(after.text, after.at)}")
    # Each part that is asked for must matter: the attempt fails when that one alone is left undone.
    undone = {
        "check": exercise.conditions and Attempt(start, solved.node, solved.answer),
        "select": exercise.select and Attempt(solved.compilation, paragraph.place.node, solved.answer),
        "answer": solved.answer and Attempt(solved.compilation, solved.node, "-987654321"),
    }
    lines = [f"answer: {solved.answer}"] if solved.answer else []
    for part, attempt in undone.items():
        before = grade(compilations, paragraph, attempt) if isinstance(attempt, Attempt) else None
        if before and before.passed:
            raise exercise.line.error(f"its `{part}:` passes before the reader has done anything")
        lines += [f"before: {as_markdown(before.text, before.at)}"] if before else []
    for text in (exercise.otherwise, *(each.otherwise for each in exercise.conditions)):
        _resolves_somewhere(compilations, paragraph, text, solved)
    return "".join(f"\n> {line}" for line in [*lines, f"solved: {as_markdown(after.text, after.at)}"])


def _resolves_somewhere(
    compilations: CompilationCache, paragraph: Paragraph, text: Text, solved: Attempt
) -> None:
    """What a reader is told must make sense before the solution or after it, or quote a fault of theirs."""
    for figure in (each for each in text if not isinstance(each, str)):
        try:
            evaluate(figure, FigureContext(compilations, paragraph.place, solved.compilation))
        except PasslensError as error:
            if not isinstance(error.__cause__, AbsentError):
                evaluate(
                    figure,
                    FigureContext(
                        compilations, paragraph.place, compilations.compilation(paragraph.place.on)
                    ),
                )
