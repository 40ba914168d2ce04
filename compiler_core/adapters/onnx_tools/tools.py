"""The tools that `--with` can name."""

import importlib.util
import os
from collections.abc import Collection

from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import did_you_mean

from ..workers.process import Interpreter
from .installation import MissingToolError
from .levels import RuntimeCapture
from .model_files import ModelFile
from .optimizers import OptimizerCapture
from .runtime import RUNTIME, Runtime

TOOLS = (RUNTIME, "onnxscript", "onnxslim", "onnxoptimizer")


def is_installed(tool: str) -> bool:
    """In our own interpreter."""
    return importlib.util.find_spec(tool) is not None


def capture_of(
    tool: str,
    source: ModelFile,
    disabled: Collection[str] = (),
    python: str | os.PathLike[str] | None = None,
    provider: str | None = None,
) -> RuntimeCapture | OptimizerCapture:
    """Says at once if the tool, the provider or a rule is not there."""
    if tool not in TOOLS:
        names = (*TOOLS, "inductor", "xla")  # which take no ONNX, and so are not among ours
        hint = did_you_mean(str(tool), names) or f"; the tools are {', '.join(names)}"
        raise PasslensError(f"there is no tool {tool!r}{hint}")
    interpreter = Interpreter.at(python)
    if tool == RUNTIME:
        return RuntimeCapture(source, Runtime.checked(interpreter, provider), disabled)
    try:
        runtime = Runtime.checked(interpreter, provider)
    except MissingToolError:
        runtime = Runtime.checked(Interpreter.at(), provider)
    return OptimizerCapture(tool, source, interpreter, runtime, disabled)
