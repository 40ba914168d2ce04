"""The command line. Commands import the compiler when they run, so that `--help` is instant.

Exit status: 0 all is well; 1 a finding; 2 wrong usage or unreadable input.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence

from compiler_core.errors import InvalidGraphError, PasslensError

from .commands import COMMANDS, app

FINDING, MISUSE, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if not words or words[0] not in (*COMMANDS, "--help", "-h", "--version"):
        words.insert(0, "open")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console can show × and →
    gc.set_threshold(100_000)  # modules and graphs are no garbage, and searching them for it takes long
    try:
        app(words, prog_name="passlens")
    except PasslensError as error:
        _fail(str(error), FINDING if isinstance(error, InvalidGraphError) else MISUSE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except MemoryError:
        _fail("there is not enough memory for this model at these sizes", MISUSE)
    except Exception as error:
        if os.environ.get("PASSLENS_TRACEBACK"):
            raise
        from compiler_core.source_lines import describe_exception

        _fail(f"internal error: {describe_exception(error)}; set PASSLENS_TRACEBACK=1 to see more", MISUSE)


def _fail(message: str, status: int) -> None:
    print(f"passlens: {message}", file=sys.stderr)
    sys.exit(status)
