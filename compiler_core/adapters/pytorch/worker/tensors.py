"""Where tensors lie in memory, and how value files take them."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...workers.child.value_files import RawTensor, write_values

# The types that NumPy lacks, by their numbers in ONNX.
RAW_TYPES = {torch.bfloat16: 16, torch.float8_e4m3fn: 17, torch.float8_e5m2: 19}
PLAIN = (str, type, type(None), torch.dtype, torch.device)


class SharedWith(list[str]):
    """A result that names the tensors with which an output shares its memory."""


def overlaps(a: Any, b: Any) -> bool:
    """Whether the bytes from the first element of each to its last do."""
    try:
        (start, end), (other_start, other_end) = span(a), span(b)
    except RuntimeError:  # such as a sparse tensor
        return False
    return max(start, other_start) < min(end, other_end) and bool(start and a.device == b.device)


def span(tensor: Any) -> tuple[int, int]:
    """The address of its first element, and the one after its last."""
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size() * bool(tensor.numel())


def write_results(path: str, results: Mapping[str, Any]) -> None:
    """One that we do not know how to compare is written as None."""
    write_values(Path(path), ((name, _converted(value)) for name, value in results.items()))


def _converted(value: Any) -> Any:
    if isinstance(value, SharedWith):
        return value
    if isinstance(value, PLAIN):
        return np.array(repr(value), object)
    if isinstance(value, int | float | complex | np.ndarray | np.generic):
        return np.asarray(value)
    if not isinstance(value, torch.Tensor):
        return None
    try:
        tensor = value.detach().to_dense().cpu().resolve_conj().resolve_neg()
        if tensor.dtype not in RAW_TYPES:
            return tensor.numpy()
        data = tensor.reshape(-1).contiguous().view(torch.uint8).numpy().tobytes()
        return RawTensor(RAW_TYPES[tensor.dtype], list(tensor.shape), data)
    except (RuntimeError, TypeError):  # such as a quantised or a nested tensor
        return None
