"""ONNX Runtime's jobs. They use only its public API, and were tested with 1.18, 1.22 and 1.32."""

from __future__ import annotations

import ctypes
import math
import mmap
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import onnxruntime

from ...workers.child.value_files import RawTensor, read_index, read_value, write_values
from .wire_format import has_external_data, more_outputs, smallest_model

LEVELS = ("basic", "extended", "layout", "all")
LOG_EVERYTHING, LOG_FATAL = 0, 4
NOT_IN_NUMPY = re.compile(r"\((?:bfloat(16)|float([468])e\w+|u?int([24]))\)")  # a group has its bits

_kept: dict[str, Any] = {}  # the session, between jobs


def describe() -> dict[str, Any]:
    levels = [each for each in LEVELS if hasattr(onnxruntime.GraphOptimizationLevel, _level_name(each))]
    providers = onnxruntime.get_available_providers()
    return {"version": onnxruntime.__version__, "providers": providers, "levels": levels}


def probe(provider: str, level: str, disabled: list[str]) -> None:
    """Optimises a tiny model, so that the log names every transformer that runs."""
    _session(smallest_model(), _options(level, LOG_EVERYTHING), provider, disabled)


def optimize(model: str, provider: str, level: str, disabled: list[str], result: str) -> None:
    options = _options(level, LOG_EVERYTHING)
    options.optimized_model_filepath = result
    weights = f"{Path(result).name}.data"
    options.add_session_config_entry("session.optimized_model_external_initializers_file_name", weights)
    options.add_session_config_entry("session.disable_prepacking", "1")  # the session is never run
    options.intra_op_num_threads = 1
    _session(model, options, provider, disabled)


def load(
    model: str, provider: str, level: str | None, disabled: list[str], keep: list[str], copy: str
) -> None:
    """Makes the session that `run` uses. To `keep` inner tensors, it may write the file `copy`."""
    close()
    options = _options(level, LOG_FATAL)
    source = _with_outputs(Path(model), keep, Path(copy), options) if keep else model
    try:
        _kept["session"] = _session(source, options, provider, disabled)
    finally:
        Path(copy).unlink(missing_ok=True)


def run(inputs: str, outputs: str) -> None:
    session, index = _kept["session"], read_index(Path(inputs))
    taken = [each.name for each in (*session.get_inputs(), *session.get_overridable_initializers())]
    feed = {name: read_value(Path(inputs), index[name]) for name in taken if name in index}
    feed = {name: _ort_value(x) if isinstance(x, RawTensor) else x for name, x in feed.items()}
    write_values(Path(outputs), _outputs(session, feed))


def close() -> None:
    _kept.clear()


def _level_name(level: str | None) -> str:
    return f"ORT_ENABLE_{level.upper()}" if level else "ORT_DISABLE_ALL"


def _options(level: str | None, log_severity: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, _level_name(level))
    options.log_severity_level = log_severity
    return options


def _session(model: str | bytes, options: Any, provider: str, disabled: Sequence[str]) -> Any:
    session = onnxruntime.InferenceSession(
        model, options, [provider], disabled_optimizers=set(disabled), enable_fallback=False
    )
    if provider not in session.get_providers():  # if its libraries are missing, ONNX Runtime only warns
        raise RuntimeError(f"{provider} did not start")
    session.disable_fallback()
    return session


def _with_outputs(model: Path, keep: list[str], copy: Path, options: Any) -> str | bytes:
    options.enable_cpu_mem_arena = False  # it grows by doubling, and outputs are never freed for reuse
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        suffix = more_outputs(data, keep)
        if has_external_data(data):  # which must lie beside a file, so a copy elsewhere would not find it
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(model.parent))
            os.chdir(model.parent)  # where versions without that key look
            return data[:] + suffix
    shutil.copyfile(model, copy)  # given as bytes, the weights would be in memory once more
    with copy.open("ab") as appended:
        appended.write(suffix)
    return str(copy)


def _outputs(session: Any, feed: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Only `run` gives sequences and maps, and only `run_with_ort_values` the types that NumPy lacks."""
    types = {each.name: each.type for each in session.get_outputs()}
    raw = [name for name, kind in types.items() if NOT_IN_NUMPY.search(kind)]
    plain = [name for name in types if name not in raw]
    if plain:
        yield from _paired(plain, session.run(plain, feed))
    if raw:
        values = {name: _ort_value(value) for name, value in feed.items() if value is not None}
        yield from _paired(raw, [_raw_tensor(each) for each in session.run_with_ort_values(raw, values)])


def _paired(names: list[str], values: list[Any]) -> Iterator[tuple[str, Any]]:
    return ((name, values[index]) for index, name in enumerate(names))


def _ort_value(value: Any) -> Any:
    try:
        if isinstance(value, onnxruntime.OrtValue):
            return value
        if not isinstance(value, RawTensor):
            return onnxruntime.OrtValue.ortvalue_from_numpy(value)
        tensor = onnxruntime.OrtValue.ortvalue_from_shape_and_type(value.shape, value.element_type)
    except Exception:
        raise NotImplementedError("its Python API cannot pass inputs of these types") from None
    ctypes.memmove(tensor.data_ptr(), value.data, len(value.data))
    return tensor


def _raw_tensor(value: Any) -> RawTensor:
    found = NOT_IN_NUMPY.search(value.data_type())
    if not found or not value.is_tensor():
        raise NotImplementedError(f"its Python API cannot return a {value.data_type()}")
    size = math.ceil(math.prod(value.shape()) * int(found[found.lastindex or 0]) / 8)
    return RawTensor(value.element_type(), value.shape(), ctypes.string_at(value.data_ptr(), size))
