"""The command line. Commands import the compiler when they run, so that `--help` is instant.

Exit status: 0 all is well; 1 a finding; 2 wrong usage or unreadable input.
"""

import gc
import io
import os
import sys
from collections.abc import Sequence
from itertools import pairwise

from compiler_core.errors import InvalidGraphError, PasslensError
from compiler_core.garbage import OBJECTS_BETWEEN_SEARCHES
from compiler_core.text_files import closest

from .commands import COMMANDS, app

FINDING, MISUSE, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console can show × and →
    gc.set_threshold(OBJECTS_BETWEEN_SEARCHES)  # for the whole process, as modules are no garbage either
    try:
        app(_with_a_command(words), prog_name="passlens")
    except PasslensError as error:
        _fail(str(error), FINDING if isinstance(error, InvalidGraphError) else MISUSE)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except MemoryError:
        _fail("there is not enough memory for this model at these sizes", MISUSE)
    except Exception as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            _fail(f"cannot use {error.filename}: {error.strerror.lower()}", MISUSE)
        if os.environ.get("PASSLENS_TRACEBACK"):
            raise
        from compiler_core.source_lines import describe_exception

        _fail(f"internal error: {describe_exception(error)}; set PASSLENS_TRACEBACK=1 to see more", MISUSE)


def _with_a_command(words: list[str]) -> list[str]:
    """Without a command the words are for `open`, unless they look like a slip."""
    if words[:1] == ["help"] and not os.path.exists("help"):
        return [*words[1:], "--help"]
    if words and words[0] in (*COMMANDS, "--help", "-h", "--version"):
        return words
    first = words[0] if words else ""
    if first.isidentifier() and not os.path.exists(first) and (meant := closest(first, COMMANDS)):
        from ..sources import list_samples

        if first not in (sample.name for sample in list_samples()):
            raise PasslensError(f"there is no command, file or sample {first!r}; did you mean {meant}?")
    for before, word in pairwise(words):
        is_value = before.startswith("-") and "=" not in before
        if word in COMMANDS and not is_value and not os.path.exists(word):
            raise PasslensError(f"the command comes first, as in `passlens {word} model.onnx --device toy`")
    return ["open", *words]


def _fail(message: str, status: int) -> None:
    print(f"passlens: {message}", file=sys.stderr)
    sys.exit(status)
