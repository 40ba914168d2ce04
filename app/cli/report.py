"""`passlens report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from .. import compile as compile_source
from .options import Sources, compiles


@compiles
def report(
    options: dict[str, Any],
    sources: Sources,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="REPORT.html", help="The file to write.")],
) -> None:
    """Write one HTML file that steps through the compilation offline. It holds no weights."""
    from . import reports

    compilation = compile_source(sources, **options)
    compilation.report(output)
    reports.print_diagnostics(compilation.diagnostics, to_stderr=True)
    print(f"Wrote {output}: {len(compilation.steps)} steps.")
    if any(each.is_error for each in compilation.diagnostics):
        raise typer.Exit(1)
