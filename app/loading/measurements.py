"""Files that are opened beside a model: a real chip's profile, and ATC's count of its fusions."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from compiler_core.adapters.ge.fusion_result import FusionCount, parse_fusion_result
from compiler_core.adapters.ge.ops import DOMAIN
from compiler_core.ir import Graph, Node, Placement
from compiler_core.ir.names import Names
from compiler_core.support.errors import PasslensError
from compiler_core.support.text_files import read_text

if TYPE_CHECKING:
    from device_sim.profiles.measured_kernels import MeasuredProfile

FUSION_RESULT = "fusion_result.json"
_TABLES = ("op_summary*.csv", "kernel_details*.csv")
# Where the profilers put them, below the folder that they make.
_PLACES = (".", "mindstudio_profiler_output", "ASCEND_PROFILER_OUTPUT", "summary", "device_*/summary")


@dataclass(frozen=True)
class Measurements:
    profile: MeasuredProfile | None = None
    fusions: tuple[FusionCount, ...] | None = None

    def with_defaults(self, others: Measurements) -> Measurements:
        return Measurements(
            self.profile or others.profile, others.fusions if self.fusions is None else self.fusions
        )


class SourceParts(NamedTuple):
    models: list[Any]
    measurements: list[Path]


def is_profile(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not os.path.isdir(path)


def is_measurement(path: Path) -> bool:
    return is_profile(path) or (path.suffix.lower() == ".json" and "fusion_result" in path.stem.lower())


def split_measurements(source: Any, is_model: Callable[[Path], bool]) -> SourceParts:
    """A profiler's folder stands for its table, unless `is_model` finds a model in it too."""
    parts = SourceParts([], [])
    for each in source if isinstance(source, list | tuple) else [source]:
        path = Path(each) if isinstance(each, str | os.PathLike) and os.fspath(each) else None
        if path and is_measurement(path):
            parts.measurements.append(path)
        elif path and os.path.isdir(path) and (tables := _tables_in(path)) and not is_model(path):
            parts.measurements.extend(tables)
        else:
            parts.models.append(each)
    return parts


def _tables_in(folder: Path) -> list[Path]:
    return sorted(path for place in _PLACES for table in _TABLES for path in folder.glob(f"{place}/{table}"))


def read_measurements(paths: Sequence[Path]) -> Measurements:
    from device_sim.profiles.measured_kernels import MeasuredProfile, read_op_summary

    tables, counts = [x for x in paths if is_profile(x)], [x for x in paths if not is_profile(x)]
    for several in (each for each in (tables, counts) if len(each) > 1):
        raise PasslensError(f"{several[0]} and {several[1]} are of the same kind; name one of them")
    return Measurements(
        MeasuredProfile(tables[0].name, tuple(read_op_summary(tables[0]))) if tables else None,
        tuple(parse_fusion_result(read_text(counts[0]), str(counts[0]))) if counts else None,
    )


def measurements_in(folders: Sequence[Path]) -> Measurements:
    """ATC writes its counts into the folder that it dumps its graphs to."""
    return read_measurements([x / FUSION_RESULT for x in folders if os.path.isfile(x / FUSION_RESULT)][:1])


def graph_of_profile(measured: Measurements) -> Graph:
    """Each kernel once, after the one before it on its stream. A profile has no other edges."""
    if measured.profile is None:
        raise PasslensError(
            f"a {FUSION_RESULT} is opened beside a model, an .om or GE's dumps; name that too"
        )
    kernels = {kernel.name: kernel for kernel in reversed(measured.profile.kernels)}
    names, nodes, last = Names(), {}, dict[int, tuple[int, ...]]()
    for id, kernel in zip(count(), sorted(kernels.values(), key=lambda each: each.start_us)):
        name, op = names.take(kernel.name or "kernel"), DOMAIN + (kernel.op or "Kernel").replace(".", "_")
        nodes[id] = Node(
            id,
            name,
            op,
            attrs={"input shapes": kernel.input_shapes, "output shapes": kernel.output_shapes},
            outputs=(),
            after=last.get(kernel.stream, ()),
            origins=(name,),
            placement=Placement("device", stream=kernel.stream),
        )
        last[kernel.stream] = (id,)
    return Graph(measured.profile.name, nodes, (), ())
