"""The command line. Commands import the compiler when they run, so that `--help` is instant."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise

import click

from compiler_core.support.errors import InvalidGraphError, PasslensError
from compiler_core.support.garbage_collection import OBJECTS_BETWEEN_SEARCHES
from compiler_core.support.text_files import closest

from ..loading.atc_words import ATC, translated
from .commands import app
from .status import FINDING, MISUSE, OK, SIGNALLED
from .streams import add_to_json, one_json_object, print_error, take_over_streams


def main(arguments: Sequence[str] | None = None) -> None:
    """Without `arguments`, it is the process's own command, and takes over its streams and signals."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    as_json = "--json" in words and not {"--help", "-h", "--version"} & {*words}
    as_json = as_json and words[0] not in ("help", "capture")  # there it is the script's own
    if arguments is None:
        take_over_streams(as_json)
        _exit_cleanly_on_signals()
    gc.set_threshold(OBJECTS_BETWEEN_SEARCHES)  # for the whole process, as modules are no garbage either
    with one_json_object() if as_json else nullcontext():
        status = _run(words)
        if status >= SIGNALLED:
            add_to_json({"error": "the command was interrupted"})
    if as_json and arguments is None:
        sys.stdout = sys.stderr  # a plug-in may still print as the process ends
    if arguments is None:
        gc.freeze()  # or Python would search every graph for garbage on its way out
    sys.exit(status)


class _Terminated(BaseException):
    """Unwinds the stack as Ctrl+C does, so that half-written files and child processes are removed."""


def _exit_cleanly_on_signals() -> None:
    def terminate(number: int, frame: object) -> None:
        raise _Terminated(number)

    for name in ("SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)  # Windows has no SIGHUP
        if number and signal.getsignal(number) is signal.SIG_DFL:  # nohup ignores it
            signal.signal(number, terminate)


def _run(words: list[str]) -> int:
    try:
        with app.make_context("passlens", _with_atc_options(_with_a_command(words))) as context:
            app.invoke(context)
        return OK
    except click.exceptions.Exit as ended:
        return ended.exit_code
    except PasslensError as error:
        return _fail(str(error), FINDING if isinstance(error, InvalidGraphError) else MISUSE)
    except click.ClickException as error:
        command = f"{words[0]} " if words and words[0] in app.commands else ""
        return _fail(f"{error.format_message().rstrip('.')} (see `passlens {command}--help`)", MISUSE)
    except KeyboardInterrupt:
        return SIGNALLED + signal.SIGINT
    except _Terminated as signalled:
        return SIGNALLED + int(signalled.args[0])
    except MemoryError:
        return _fail("there is not enough memory for this model at these sizes", MISUSE)
    except Exception as error:
        if isinstance(error, OSError) and error.filename and error.strerror:
            return _fail(f"cannot use {error.filename}: {error.strerror.lower()}", MISUSE)
        if os.environ.get("PASSLENS_TRACEBACK"):
            raise
        from compiler_core.support.source_lines import describe_exception

        return _fail(
            f"internal error: {describe_exception(error)}; set PASSLENS_TRACEBACK=1 to see more", MISUSE
        )


def _with_a_command(words: list[str]) -> list[str]:
    """Without a command the words are for `open`, unless they look like a typo."""
    if words[:1] == ["help"] and not os.path.exists("help"):
        return [*words[1:], "--help"]
    if words[:1] == ["atc"] and not os.path.exists("atc"):  # a whole command line has been pasted
        return ["open", *words[1:]]
    if words and words[0] in (*app.commands, "--help", "-h", "--version"):
        return words
    first = words[0] if words else ""
    if first.isidentifier() and not os.path.exists(first) and (meant := closest(first, app.commands)):
        from ..loading.sources import list_samples

        if first not in (sample.name for sample in list_samples()):
            raise PasslensError(f"there is no command, file or sample {first!r}; did you mean {meant}?")
    for before, word in pairwise(words):
        is_value = before.startswith("-") and "=" not in before
        if word in app.commands and not is_value and not os.path.exists(word):
            raise PasslensError(f"the command comes first, as in `passlens {word} model.onnx --device toy`")
    return ["open", *words]


def _with_atc_options(words: list[str]) -> list[str]:
    if not any(word.startswith("--") for word in words[1:]) or words[0] not in app.commands:
        return words
    command = app.commands[words[0]]
    own = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
    return [words[0], *translated(words[1:], own)] if ATC in own else words


def _fail(message: str, status: int) -> int:
    print_error(message)
    return status
