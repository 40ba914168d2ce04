"""Writes a profile as op_summary.csv, the table of kernels that Ascend's profiler writes."""

import csv
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_core.ir import DType, TensorDesc
from compiler_core.program import STREAMS_EACH
from compiler_core.support.text_files import as_cell, atomic_path
from compiler_core.target import CUBE, HOST

from ..timing import Pipe
from .profile import Profile, TaskRun

NAME, TYPE, TASK_TYPE, STREAM = "Op Name", "OP Type", "Task Type", "Stream ID"
START, DURATION, CORES = "Task Start Time(us)", "Task Duration(us)", "Block Dim"
TENSORS = [f"{side} {what}" for side in ("Input", "Output") for what in ("Shapes", "Data Types", "Formats")]
PIPES = {
    Pipe.VECTOR: "vec",
    Pipe.CUBE: "mac",
    Pipe.SCALAR: "scalar",
    Pipe.MTE1: "mte1",
    Pipe.MTE2: "mte2",
    Pipe.MTE3: "mte3",
    Pipe.FIXPIPE: "fixpipe",
}
_DTYPE_NAMES = {DType.FLOAT32: "FLOAT", DType.FLOAT64: "DOUBLE", DType.BFLOAT16: "DT_BF16"}


def write_op_summary(profile: Profile, path: Path | str) -> None:
    with atomic_path(path) as partial:
        partial.write_text(op_summary_text(profile), encoding="utf-8", newline="")


def op_summary_text(profile: Profile) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    pipes = [column for name in PIPES.values() for column in (f"{name}_time(us)", f"{name}_ratio")]
    writer.writerow([NAME, TYPE, TASK_TYPE, STREAM, START, DURATION, CORES, *TENSORS, *pipes])
    for run in profile.kernels:
        task = [
            _task_type(run, profile),
            run.devices[0] * STREAMS_EACH + run.stream,
            f"{run.start_us:.3f}",
            f"{run.duration_us:.3f}",
            run.cores,
        ]
        tensors = [*_describe(run.inputs), *_describe(run.outputs)]
        writer.writerow([as_cell(run.name), as_cell(run.op), *task, *tensors, *_pipe_cells(run)])
    return text.getvalue()


def _task_type(run: TaskRun, profile: Profile) -> str:
    if run.unit == HOST:
        return "HOST_CPU"
    return "AI_VECTOR_CORE" if run.unit != CUBE and profile.device.vector.separate else "AI_CORE"


def _describe(descs: Sequence[TensorDesc | None]) -> list[str]:
    shapes = ";".join(",".join(map(str, desc.shape or ())) if desc else "" for desc in descs)
    return [
        f'"{shapes}"',  # as the profiler does, which keeps a spreadsheet from reading 1,000 as a number
        ";".join(_DTYPE_NAMES.get(desc.dtype, desc.dtype.name) if desc else "" for desc in descs),
        ";".join(desc.format if desc else "" for desc in descs),
    ]


def _pipe_cells(run: TaskRun) -> Iterator[str]:
    for pipe in PIPES:
        busy = run.pipes_us.get(pipe, 0)
        yield from (f"{busy:.3f}", f"{busy / (run.duration_us or 1):.3f}")
