"""`passlens check-lessons`, and the option that names a teacher's own lessons."""

from collections.abc import Sequence
from pathlib import Path

import click
from click.exceptions import Exit

from .options import PATH
from .status import FINDING

lessons_option = click.option(
    "--lessons", type=PATH, multiple=True, metavar="FOLDER", help="Adds your own lessons. Repeatable."
)


@click.command()
@click.argument(
    "paths",
    type=PATH,
    nargs=-1,
    metavar="[FOLDER|FILE.md]...",
    help="By default the built-in lessons and bugs.",
)
@click.option("--print", "show", is_flag=True, help="Print each text with its figures.")
def check_lessons(paths: Sequence[Path], show: bool) -> None:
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
        raise Exit(FINDING)
