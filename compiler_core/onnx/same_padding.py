"""Makes `auto_pad=SAME_…` explicit pads, where ONNX Runtime departs from ONNX's specification.

    MaxPool(x) {kernel: 3, dilations: 2, auto_pad: SAME_UPPER}   ──►   MaxPool(x) {…, pads: [2, 2]}

ONNX Runtime leaves the dilation out of the pads, and makes them negative for a stride longer than the window.
"""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ..ir import Graph, Node, TensorDesc
from ..ir.dims import is_static
from ..metadef import Registry, Site
from ..ops.composite import ApplyOp, Composite, Operand
from ..ops.reduction import lowest
from ..ops.windows import Window, per_axis
from .decomposition import expand_composite
from .versions import Inputs

_POOLS = ("AveragePool", "LpPool", "MaxPool")
_CONVOLUTIONS = ("Conv", "ConvTranspose")


def is_misread(node: Node, inputs: Inputs, registry: Registry) -> bool:
    if node.op not in (*_POOLS, *_CONVOLUTIONS) or not str(node.attrs.get("auto_pad")).startswith("SAME"):
        return False
    if not node.outputs or any(desc and desc.shape is None for desc in inputs) or not _kernel(node, inputs):
        return False
    window = _window(registry.of(node).site(node, inputs))
    skips = any(stride > span for stride, span in zip(window.strides, window.spans, strict=True))
    return skips or (max(window.dilations) > 1 and node.op != "ConvTranspose")


def with_explicit_pads(node: Node, inputs: Inputs, registry: Registry) -> Node | None:
    """None if the pads depend on an open size, or are more than ONNX Runtime lets a pool have."""
    site = registry.of(node).site(node, inputs)
    window = _window(site)
    if node.op == "ConvTranspose":  # its output must reach size × stride
        given = per_axis(site, "output_padding", len(window.kernel), 0)
        axes = zip(given, window.strides, window.spans, strict=True)
        extra = tuple(max(own, stride - span) for own, stride, span in axes)
        return node if site["output_shape"] else node.with_attrs(output_padding=extra)
    if window.pads is None:
        return None
    if node.op in _POOLS and any(
        pad >= size for pad, size in zip(window.pads, window.kernel * 2, strict=True)
    ):
        return None
    return replace(node, attrs={**_unpadded(node), "pads": window.pads})


def with_pad_before(node: Node, inputs: Inputs, registry: Registry) -> Graph | None:
    """None for a MaxPool that gives indices, as they would count the pads."""
    if any(node.tensor_names[1:]):
        return None
    return expand_composite(_PadBefore(), registry.of(node), node, inputs, registry)


class _PadBefore(Composite):
    def expand(self, site: Site, call: ApplyOp, x: Operand, *weights: Operand) -> Operand:
        op, attrs, dtype = site.node.op, _unpadded(site.node), _input(site).dtype.numpy
        shape = call("Shape", x)
        pads = _pads(site, call, shape)
        fill = np.array(lowest(dtype) if op == "MaxPool" else 0, dtype)
        y = call(op, call("Pad", x, pads, fill), *weights, **attrs)
        if op != "AveragePool" or site["count_include_pad"]:
            return y
        inside = call(op, call("Pad", call("Expand", np.ones((), dtype), shape), pads), **attrs)
        return call("Div", y, call("Max", inside, np.array(1 / prod(site["kernel_shape"]), dtype)))


def _pads(site: Site, call: ApplyOp, shape: Operand) -> Operand:
    """In all, an axis gets what the last window reaches beyond it: span − 1 − (size − 1) mod stride."""
    window, one = _window(site), np.array(1, np.int64)
    spans, strides = (np.array([1, 1, *each], np.int64) for each in (window.spans, window.strides))
    beyond = call("Sub", spans - 1, call("Mod", call("Sub", shape, one), strides))
    total = call("Max", beyond, np.array(0, np.int64))
    less = call("Div", total, np.array(2, np.int64))
    halves = [less, call("Sub", total, less)]
    return call("Concat", *(halves if site["auto_pad"] == "SAME_UPPER" else halves[::-1]), axis=0)


def _unpadded(node: Node) -> dict[str, Any]:
    return {name: x for name, x in node.attrs.items() if name not in ("auto_pad", "pads", "ceil_mode")}


def _kernel(node: Node, inputs: Inputs) -> tuple[int, ...]:
    """Empty if it is not known."""
    sizes = inputs[1].dims[2:] if node.op in _CONVOLUTIONS and inputs[1] else node.attrs["kernel_shape"]
    return tuple(sizes) if is_static(sizes) else ()


def _input(site: Site) -> TensorDesc:
    assert site.inputs[0] is not None
    return site.inputs[0]


def _window(site: Site) -> Window:
    return Window.of(site, _input(site).dims, _kernel(site.node, site.inputs))
