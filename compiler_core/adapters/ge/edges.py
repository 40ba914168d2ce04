"""Compares each producer's `output_desc` with its consumer's `input_desc`.

A healthy compilation has edges that disagree too. Some are no mismatch at all: GE reads the same bytes under
another shape, and some ops get their dtype later. Others are warnings: GE chooses formats in one stage and
inserts TransData in a later one. What is left needs a Cast or a TransData that is not there.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compiler_core.ir import Format, TensorDesc
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Code, Diagnostic, Severity

from .layouts import is_blocked
from .ops import converts
from .records import GraphRecord, OpRecord
from .tensors import desc_text

LASTING = "No later stage fixes it: a Cast or a TransData is missing, or one of the two descriptors is wrong."

_ON_THE_HOST = re.compile(r"(Host|HostCpuOp|RollBack|QuantBiasOptimization)$")
_CHOOSES_FORMATS = re.compile(r"Judge|HeavyFormat", re.IGNORECASE)  # in a stage's name

Port = tuple[str, int]  # a consumer, and which of its inputs


@dataclass(frozen=True, slots=True)
class DumpEdge:
    tensor: str
    producer_type: str
    given: TensorDesc
    taken: TensorDesc
    differs: str  # in what, if anything


def disagreement(given: TensorDesc, taken: TensorDesc) -> str:
    """Which of dtype, shape and format differ. An open size fits any, and ND any layout without blocks."""
    if "RESERVED" in (given.format, taken.format):
        return ""
    formats = {given.format, taken.format}
    differs = {
        "dtype": given.dtype is not taken.dtype and "undefined" not in (str(given.dtype), str(taken.dtype)),
        "shape": shapes_conflict(given.shape, taken.shape) and {given.shape, taken.shape} != {(), (1,)},
        "format": len(formats) > 1 and (Format.ND not in formats or any(map(is_blocked, formats))),
    }
    return ", ".join(name for name, found in differs.items() if found)


def _same_bytes(given: TensorDesc, taken: TensorDesc) -> bool:
    """Whether the two only count the same elements differently, as where GE has dropped a Reshape."""
    if not (given.is_static and taken.is_static and given.elements == taken.elements):
        return False
    if given.format == taken.format:
        return not is_blocked(given.format) or given.sizes[-1:] == taken.sizes[-1:]
    if is_blocked(given.format) or is_blocked(taken.format):
        return _is_row_major(given) and _is_row_major(taken)
    if Format.ND in (given.format, taken.format):
        return True
    if set(given.format) != set(taken.format) or not given.rank == taken.rank == len(given.format):
        return given.shape != taken.shape or given.rank < 2
    moved = tuple(given.sizes[given.format.index(axis)] for axis in taken.format)  # by a TransData
    orders = ([x for x, size in zip(d.format, d.sizes, strict=True) if size > 1] for d in (given, taken))
    return next(orders) == next(orders) or taken.sizes not in (moved, given.sizes)


def _is_row_major(desc: TensorDesc) -> bool:
    """A blocked format moves nothing if there is one block, or one position in each."""
    if desc.format is Format.NC1HWC0 and desc.rank == 5:
        return desc.sizes[2] * desc.sizes[3] == 1 or (
            desc.sizes[1] == 1 and desc.origin.format is Format.NHWC
        )
    if desc.format is Format.FRACTAL_NZ and desc.rank >= 4:
        return desc.sizes[-4] == 1
    return not is_blocked(desc.format)


def _mismatch(given: TensorDesc, taken: TensorDesc, producer: OpRecord, has_late_dtype: bool) -> str:
    """In what the two ends differ, less what GE allows."""
    differs = disagreement(given, taken)
    is_packed_later = producer.type == "Aipp" and {given.format, taken.format} == {"NC1HWC0", "NC1HWC0_C04"}
    fits = differs and (is_packed_later or _same_bytes(given, taken))
    allowed = {*(("shape", "format") if fits else ()), *(("dtype",) if has_late_dtype else ())}
    return ", ".join(each for each in differs.split(", ") if each not in allowed)


def _with_late_dtypes(record: GraphRecord) -> set[str]:
    """Ops that GE computes on the host once their readers' dtypes are known, and the layers that it has
    returned from int8 to float16, whose neighbours follow later."""
    rolled_back = {op.name for op in record.ops if op.type.endswith("RollBack")}
    layers = {op.name for op in record.ops if any(each and each[0] in rolled_back for each in op.inputs)}
    return layers | {op.name for op in record.ops if _ON_THE_HOST.search(op.type)}


def edges_of(records: Sequence[GraphRecord]) -> dict[Port, DumpEdge]:
    """Those that have a descriptor at both ends."""
    edges: dict[Port, DumpEdge] = {}
    for record in records:
        ops, late = {op.name: op for op in record.ops}, _with_late_dtypes(record)
        for op in record.ops:
            for port, tensor in enumerate(op.inputs):
                given = ops[tensor[0]].output_descs.get(tensor[1]) if tensor else None
                if tensor and given and (taken := op.input_descs.get(port)):
                    producer = ops[tensor[0]]
                    differs = _mismatch(given, taken, producer, op.name in late or producer.name in late)
                    name = f"{producer.unique_name}:{tensor[1]}"
                    edges[op.unique_name, port] = DumpEdge(name, producer.type, given, taken, differs)
    return edges


def check_edges(stages: Sequence[tuple[str, dict[Port, DumpEdge]]]) -> Iterator[list[Diagnostic]]:
    """For each stage of one graph, the mismatches that are new in it."""
    latest: dict[Port, DumpEdge] = {}
    for index, (name, edges) in enumerate(stages):
        found = []
        for port, edge in edges.items():
            before, latest[port] = latest.get(port), edge
            if edge.differs and not (before and _ends(before) == _ends(edge)):
                later = ((name, each[port]) for name, each in stages[index + 1 :] if port in each)
                fixed = next(((name, each) for name, each in later if not each.differs), None)
                if not (fixed and _is_blank(edge)):  # or else it only came before shape inference
                    found.append(_diagnostic(name, port, edge, fixed))
        yield found


def _ends(edge: DumpEdge) -> tuple[str, str]:
    return desc_text(edge.given), desc_text(edge.taken)


def _is_blank(edge: DumpEdge) -> bool:
    """Whether one end is as GE makes a descriptor before it infers any: without sizes, and mostly float32."""
    blank = [desc for desc in (edge.given, edge.taken) if desc.shape == ()]
    return any("shape" in edge.differs or str(desc.dtype) in ("float32", "undefined") for desc in blank)


def _is_relabelled(edge: DumpEdge) -> bool:
    """Whether both ends are as the source has them, and only call the same axes by other names."""
    ends = edge.given, edge.taken
    is_as_in_source = all(desc.format == desc.origin.format and not is_blocked(desc.format) for desc in ends)
    return edge.differs == "format" and is_as_in_source and edge.given.shape == edge.taken.shape


def _diagnostic(stage: str, port: Port, edge: DumpEdge, fixed: tuple[str, DumpEdge] | None) -> Diagnostic:
    severity = Severity.WARNING
    if fixed and fixed[1].tensor != edge.tensor and converts(fixed[1].producer_type):
        hint = f"{fixed[0]} inserts a {fixed[1].producer_type} here, as GE does after it has chosen formats."
    elif fixed:
        hint = f"They agree again in {fixed[0]}."
    elif _is_blank(edge):
        hint = "One end has no sizes, so it may not have been inferred yet."
    elif _is_relabelled(edge):
        hint = "The sizes are the same, so GE may only have dropped a ReFormat, which moves no bytes."
    elif _CHOOSES_FORMATS.search(stage):
        hint = "This stage chooses dtypes and formats. GE inserts the conversions in a later one."
    else:
        severity, hint = Severity.ERROR, LASTING
    given, taken = _ends(edge)
    message = f"{edge.tensor} is written as {given} but read as {taken}: they differ in {edge.differs}"
    details = {"where": edge.tensor, "expected": taken, "actual": given, "hint": hint}
    found = Diagnostic(Code.EDGE_MISMATCH, message, port[0], None, **details, severity=severity, step=stage)
    return replace(found, until=fixed[0]) if fixed else found
