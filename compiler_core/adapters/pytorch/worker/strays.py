"""Finds where Dynamo's own graph goes wrong: its first tensor that eager mode never computes.

There is no graph before Dynamo's, so no two nodes can be compared. Only values can be looked for.
"""

from __future__ import annotations

import math
from collections import defaultdict
from typing import Any

import torch

from . import internals
from .calls import leaves

CLOSE = 1e-4  # of a tensor's norm; the two runs use the same kernels


class SeenValues(internals.DispatchMode):  # type: ignore[misc]
    """While it is entered, it keeps a fingerprint of each tensor that an op reads or gives."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[Any, list[float]] = defaultdict(list)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self._note(args)
        result = op(*args, **kwargs or {})
        self._note(result)
        return result

    def _note(self, values: Any) -> None:
        for _, value in leaves("", values):
            if isinstance(value, torch.Tensor):
                self._seen[value.dtype, value.shape].append(_fingerprint(value)[0])

    def __contains__(self, tensor: Any) -> bool:
        own, norm = _fingerprint(tensor)
        known = self._seen[tensor.dtype, tensor.shape]
        return any(math.isclose(own, each, abs_tol=CLOSE * norm) for each in known)


def _fingerprint(tensor: Any) -> tuple[float, float]:
    """A sum in which each element has another weight, and the norm."""
    values = tensor.detach().flatten().double().nan_to_num(1, 2, 3)
    weights = torch.arange(1, len(values) + 1, dtype=values.dtype, device=values.device).sin()
    return float(values @ weights), float(values.norm())
