"""ONNX Runtime's errors, without the paths and C++ signatures that they come wrapped in."""

import re

from compiler_core.adapters.protocols import RunError

from ..workers.process import WorkerError

LONGEST = 500  # characters

_NOISE = [
    r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
    r"Load model from .*? failed: ?",
    r"Exception during (initialization|loading): ",
    # A place in its source, and perhaps the signature of the function there.
    r"\S+\.(?:cc|h|cpp|cu):\d+ (?:[\w:<>*&, ]*?::[\w~<>:, ]+(?:\(\))?\((?:[^()]|\([^()]*\))*\)"
    r"(?:::<lambda\([^()]*\)>| const| \[with .*?\](?= ))* |\w+ )?",
]
_NOT_THE_GRAPHS_FAULT = re.compile(
    r"NOT_IMPLEMENTED|Unsupported model IR version|ONNX Runtime only \*guarantees\* support"
)


def tidy(error: WorkerError) -> str:
    """One sentence, which keeps the names of nodes and tensors."""
    text = error.text
    for pattern in _NOISE:
        text = re.sub(pattern, "", text)
    if opset := re.search(r"Opset (\d+) is under development.*domain (\S*) is till opset (\d+)", text):
        text = (
            f"it supports opset {opset[3]} of {opset[2] or 'ai.onnx'} at most, and the model has {opset[1]}"
        )
    text = re.sub(r"Non-zero status code returned while running (\S+) node\. Name:", r"\1 node ", text)
    text = text.replace(" Status Message: ", ": ").strip(" .")
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"


def lacks_kernel(error: WorkerError) -> bool:
    return error.kind == "NotImplementedError" or bool(_NOT_THE_GRAPHS_FAULT.search(error.text))


def run_error(error: WorkerError, action: str) -> RunError:
    """`action` is what it was asked to do, such as "load"."""
    if not error.kind:
        return RunError(f"onnxruntime, asked to {action} the graph, {error}")
    return RunError(f"onnxruntime cannot {action} the graph: {tidy(error)}", lacks_kernel(error))
