"""`passlens report`: one HTML file that steps through a compilation offline, and holds no weights."""

from contextlib import closing
from pathlib import Path

from compiler_core.support.text_files import atomic_path

from ..driver.compilation import Compilation
from ..session.sessions import Session, Sessions
from .contents import contents_of
from .document import document


def report_html(sessions: Sessions, session: Session) -> str:
    session.compilation.advance()
    return document(session.compilation.name, contents_of(sessions, session))


def write_report(compilation: Compilation, path: Path) -> None:
    with atomic_path(path) as partial, closing(Sessions(compilation)) as sessions:
        partial.write_text(report_html(sessions, sessions.first), encoding="utf-8")
