"""`passlens check-lessons`, and the options that name a teacher's own lessons."""

from pathlib import Path
from typing import Annotated

import typer

from .status import FINDING

LessonFolders = Annotated[
    list[Path] | None, typer.Option("--lessons", metavar="FOLDER", help="Adds your own lessons. Repeatable.")
]
Watch = Annotated[
    bool, typer.Option("--watch", help="Reload the model, plug-ins and lessons when they are saved.")
]


def check_lessons(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FOLDER|FILE.md]...", help="By default the built-in lessons and bugs."),
    ] = None,
    show: Annotated[bool, typer.Option("--print", help="Print each text with its figures.")] = False,
) -> None:
    """Check that lessons' moves and figures resolve, and that their exercises can be solved."""
    from ..teaching.checker import check_lesson
    from ..teaching.library import built_in_folders, lesson_files

    has_failed = False
    for path in lesson_files(paths or built_in_folders()):
        check = check_lesson(path)
        if show:
            print(check.text)
        print("\n".join(check.mistakes) or f"{path}: ok")
        has_failed |= bool(check.mistakes)
    if has_failed:
        raise typer.Exit(FINDING)
