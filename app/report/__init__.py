"""`passlens report`: one HTML file that steps through a compilation offline, and holds no weights."""

from contextlib import closing
from pathlib import Path

from compiler_core.support.text_files import atomic_path

from ..driver.compilation import Compilation
from ..session.sessions import Sessions
from ..session.state import Page
from ..session.view import View
from .contents import contents_of
from .document import document


def report_html(page: Page) -> str:
    """It opens at the page's view."""
    page.compilation.advance()
    return document(page.compilation.name, contents_of(page))


def write_report(compilation: Compilation, path: Path) -> None:
    with atomic_path(path) as partial, closing(Sessions(compilation)) as sessions:
        partial.write_text(report_html(Page(sessions, sessions.first, View(tab=""))), encoding="utf-8")
