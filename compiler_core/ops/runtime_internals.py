"""All that the ops need from ONNX Runtime beyond its public API. Check this file when that is upgraded."""

import re
from functools import cache
from typing import Any


@cache
def runtime_schemas() -> dict[str, list[Any]]:
    """Every version of each op that ONNX Runtime knows, by its name with its domain.

    Only `capi` lists them: `onnxruntime` does not export this function, and `onnx.defs` has no contrib ops.
    """
    from onnxruntime.capi import onnxruntime_pybind11_state as runtime  # slow to load, and seldom needed

    found: dict[str, list[Any]] = {}
    for each in runtime.get_all_operator_schema():
        found.setdefault(f"{each.domain}.{each.name}".lstrip("."), []).append(each)
    return found


def is_inference_failure(error: BaseException | None) -> bool:
    """Whether ONNX Runtime rejected a node's dtypes or shapes.

    It raises its general `Fail` for that, so only ONNX's tag in the message tells.
    """
    return "InferenceError]" in str(error)


def tidy(error: BaseException | None) -> str:
    """An engine's message without its codes, C++ signatures and source paths."""
    text = " ".join(str(error).split()) or type(error).__name__
    text = re.split(r"InferenceError\]|Status Message:|ONNXRuntimeError\] : \d+ : \w+ :", text)[-1]
    text = re.sub(r"\S+\.(cc|h|cpp):\d+ .*?\)( const)?( \[with .*?\])? ", "", text)
    return text.replace(" node with name ''", "").strip(" .")[:300]
