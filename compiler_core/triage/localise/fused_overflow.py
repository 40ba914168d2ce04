"""Watches the source for an overflow that only a fusion prevents.

A decomposed LayerNorm squares its input, which float16 may not hold; the fused op never stores the square.
That is no fault here, but it is one in a compiler that does not fuse.
"""

from collections.abc import Sequence

import numpy as np

from compiler_core.execute.distances import float_info
from compiler_core.ir import DType, Graph, Node
from compiler_core.metadef import Value

from ..findings import StepChange

LARGEST = float(float_info(DType.FLOAT16).max)


class FusedOverflowCheck:
    def __init__(self, changes: Sequence[StepChange], lowered: Graph) -> None:
        descs = (desc for node in lowered for desc in node.outputs or ())
        is_half = any(desc and desc.lowered_from and desc.dtype is DType.FLOAT16 for desc in descs)
        self.note = ""
        self._removers = {
            node.id: change.origin
            for change in (changes if is_half else ())
            for node in change.rewrite.removed
            if node.id not in lowered.nodes and change.rewrite.added
        }

    def __call__(self, node: Node, inputs: list[Value], outputs: list[Value]) -> None:
        origin = self._removers.get(node.id)
        if self.note or origin is None or (peak := _peak(outputs[0])) <= LARGEST:
            return
        if all(_peak(each) <= LARGEST for each in inputs):  # or else it only hands on a mask
            self.note = (
                f"{node.tensor_names[0]} ({node.name}) reaches {peak:.3g}, beyond float16. It is safe"
                f" here, as {origin.rule} takes it away; --disable {origin.step} shows it without that"
            )


def _peak(value: Value) -> float:
    if not isinstance(value, np.ndarray) or value.dtype != np.float32:
        return 0.0
    peak = float(max(value.max(initial=0), -value.min(initial=0)))
    return 0.0 if np.isnan(peak) else peak
