"""Turns the rows of the two tables of measured kernels into nodes that the cost model can time."""

import csv
import io
from dataclasses import dataclass, replace
from math import isqrt, prod
from pathlib import Path

import numpy as np

from compiler_core.ir import DType, Format, Node, TensorDesc
from compiler_core.ops import builtin_registry
from compiler_core.support.text_files import read_text
from device_sim import Device, DeviceTarget, builtin_kernels
from device_sim.cache import expected_traffic
from device_sim.timing import Traffic, duration_us, time_kernel

Shape = tuple[int, ...]
DTYPES = {"FLOAT": DType.FLOAT32, "BF16": DType.BFLOAT16, "INT32": DType.INT32, "INT64": DType.INT64}
HALF, SINGLE = DType.FLOAT16, DType.FLOAT32


@dataclass(frozen=True)
class MeasuredCall:
    label: str
    node: Node
    inputs: list[TensorDesc]
    measured_us: float
    clock_mhz: float  # of the chip that was profiled
    is_cold: bool  # whether its operands are in DRAM, and not left in L2 by the kernel before

    def times_us(self, target: DeviceTarget) -> tuple[float, float]:
        """By the simulator, and by a plain roofline."""
        selected = target.select(self.node, self.inputs)
        kernel, device = selected.kernel, target.device
        cold = Traffic(sum(kernel.reads), kernel.written)
        traffic = cold if self.is_cold else expected_traffic(kernel, selected.weights, device)
        simulated = duration_us(time_kernel(kernel, device, traffic), device)
        return simulated, roofline_us(kernel.flops, sum(cold), kernel.unit, device)


def roofline_us(flops: float, nbytes: float, unit: str, device: Device) -> float:
    """The longer of the arithmetic at the unit's peak rate and the bytes at DRAM's."""
    peak = device.peak_tflops if unit == "cube" else device.peak_vector_tflops
    return max(flops / peak / 1e6, nbytes / device.memory.dram_gb_per_s / 1e3)


def time_calls(calls: list[MeasuredCall], device: Device) -> np.ndarray:
    """For each call, the simulator's time and the roofline's."""
    target = DeviceTarget(
        replace(device, clock_mhz=calls[0].clock_mhz), builtin_registry(), builtin_kernels()
    )
    return np.array([call.times_us(target) for call in calls])


def read_rows(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(io.StringIO(read_text(path))))


def _shapes(cell: str) -> list[Shape]:
    return [tuple(int(size) for size in shape.split(",") if size) for shape in cell.split(";")]


def _node(op: str, outputs: list[TensorDesc], **attrs: object) -> Node:
    return Node(0, op, op, attrs=attrs, outputs=tuple(outputs))


def read_310b4(path: Path) -> list[MeasuredCall]:
    """One inference of YOLOv8n, in which each kernel reads what those just before it wrote."""
    rows = read_rows(path)
    return [
        MeasuredCall(
            row["name"], *_inference_call(row, row is rows[0]), float(row["duration_us"]), 520, row is rows[0]
        )
        for row in rows
    ]


def _stored(shape: Shape, channels: int = 0) -> TensorDesc:
    """A shape of rank 5 is NC1HWC0."""
    if len(shape) != 5:
        return TensorDesc(HALF, shape)
    n, c1, h, w, c0 = shape
    return TensorDesc(HALF, (n, channels or c1 * c0, h, w)).lower(format=Format.NC1HWC0)


def _inference_call(row: dict[str, str], is_first: bool) -> tuple[Node, list[TensorDesc]]:
    op, shapes, results = row["op_type"], _shapes(row["input_shapes"]), _shapes(row["output_shapes"])
    inputs, outputs = list(map(_stored, shapes)), list(map(_stored, results))
    x, y = inputs[0], outputs[0]
    if op == "Conv2D":
        size = isqrt(shapes[1][0] // shapes[0][1])
        weights = TensorDesc(HALF, (y.origin.sizes[1], x.origin.sizes[1], size, size))
        activation = {"activation": "Swish"} if row["fused_epilogue"] else {}
        return _node("FusedConv", [y], **activation), [x, weights.lower(format=Format.FRACTAL_Z), *inputs[2:]]
    if op == "Cast":  # the model takes and gives float32
        x, y = (replace(x, dtype=SINGLE), y) if is_first else (x, replace(y, dtype=SINGLE))
        return _node(op, [y]), [x]
    if op == "TransData":
        channels = min(shapes[0], results[0], key=len)[1]
        return _node(op, [_stored(results[0], channels)]), [_stored(shapes[0], channels)]
    if op == "ConcatD":
        return _node("Concat", [y], axis=_differing_axis(x, y)), inputs
    if op == "Transpose":
        return _node(op, [y], perm=tuple(map(x.sizes.index, y.sizes))), [x]
    if op == "Add" and len(inputs) > 2:  # a fused chain of sums
        return _node("Sum", outputs), inputs
    attrs = {"MaxPoolV3": {"kernel_shape": (5, 5)}}.get(op, {})  # the window of YOLOv8's pooling pyramid
    names = {
        "MaxPoolV3": "MaxPool",
        "ResizeNearestNeighborV2": "Resize",
        "SoftmaxV2": "Softmax",
        "StridedSliceD": "Slice",
    }
    return _node(names.get(op, op), [y], **attrs), inputs


def _differing_axis(part: TensorDesc, whole: TensorDesc) -> int:
    return next(axis for axis, size in enumerate(part.origin.sizes) if size != whole.origin.sizes[axis])


def read_910b(path: Path) -> list[MeasuredCall]:
    """A training step, whose operands are mostly parameters, gradients and saved activations, in DRAM."""
    return [
        MeasuredCall(
            f"{row['op_type']} {row['input_shapes']}",
            *_training_call(row),
            float(row["median_duration_us"]),
            1650,
            True,
        )
        for row in read_rows(path)
    ]


def _training_call(row: dict[str, str]) -> tuple[Node, list[TensorDesc]]:
    op, shapes, results = row["op_type"], _shapes(row["input_shapes"]), _shapes(row["output_shapes"])
    dtypes = [DTYPES.get(name, DType.BOOL) for name in row["input_dtypes"].split(";")]
    inputs = [TensorDesc(dtype, shape) for dtype, shape in zip(dtypes, [*shapes, ()], strict=False)]
    x, y = inputs[0], TensorDesc(dtypes[0], results[0])
    if op == "Cast":  # the table has no output dtypes; training casts between these two, and narrows indices
        other = {SINGLE: DType.BFLOAT16, DType.BFLOAT16: SINGLE, DType.INT64: DType.INT32}[x.dtype]
        return _node(op, [replace(y, dtype=other)]), [x]
    if op.startswith("MatMul"):
        rows, columns = y.sizes
        depth = prod(x.sizes) // rows
        return _node("MatMul", [y]), [x.with_shape((rows, depth)), x.with_shape((depth, columns))]
    if op == "FlashAttentionScore":  # causal, on length × batch × (heads·size); result 0 shows the heads
        q, k, v = (each.with_shape((each.sizes[1], each.sizes[0], each.sizes[2])) for each in inputs[:3])
        return _node("Attention", [q], q_num_heads=results[0][1], is_causal=1), [q, k, v]
    if op == "SwiGlu":  # the two halves of its input
        return _node("SwiGLU", [y]), [y, y]
    if op == "ConcatD":
        return _node("Concat", [y], axis=_differing_axis(x, y)), inputs
    return _node(
        {"RmsNorm": "RMSNormalization", "RotaryPositionEmbedding": "Rotary"}.get(op, op), [y]
    ), inputs
