"""The JSON of Polygraphy's `--save-inputs` and `--save-outputs`.

inputs    [{NAME: ARRAY}, …], one object an iteration; or one such object alone
outputs   {"lst": [[RUNNER, [{"outputs": {NAME: {"values": ARRAY}}}, …]], …]}
ARRAY     {"array": a .npy file in base64}
"""

import base64
from typing import Any

from compiler_core.support.errors import PasslensError

Iteration = tuple[str, dict[str, Any]]  # what to call it, and its encoded arrays by name


def iterations_in(document: object) -> list[Iteration]:
    match document:
        case {"lst": [[str(), list()], *_] as runners}:
            found = [each for runner in runners for each in _results(runner)]
        case {"outputs": dict(outputs), "runner_name": _}:
            found = [("", outputs)]
        case dict():
            found = [("", document)]
        case list() if all(isinstance(each, dict) for each in document):
            found = [(f"iteration {number}", each) for number, each in enumerate(document)]
        case _:
            raise PasslensError("it is not what Polygraphy's --save-inputs or --save-outputs writes")
    if not found:
        raise PasslensError("it holds no iteration")
    return found


def _results(runner: object) -> list[Iteration]:
    match runner:
        case [str(name), list(runs)] if all(
            isinstance(each, dict) and isinstance(each.get("outputs"), dict) for each in runs
        ):
            return [(f"iteration {number} of {name}", each["outputs"]) for number, each in enumerate(runs)]
    raise PasslensError("a runner's results are not as Polygraphy's --save-outputs writes them")


def npy_bytes(encoded: object) -> bytes:
    match encoded:
        case {"values": inner}:
            return npy_bytes(inner)
        case {"array": str(text)}:
            return base64.b64decode("".join(text.split()), validate=True)
        case {"tensor": str()}:
            raise PasslensError("it is a PyTorch tensor, which is never unpickled; save NumPy arrays")
    raise PasslensError("it is not an array as Polygraphy writes one")
