"""Compares each producer's `output_desc` with its consumer's `input_desc`.

A healthy compilation has edges that disagree too: GE chooses formats in one stage and inserts TransData in
a later one, and it drops a Reshape between plain tensors. Where the other stages show that this is what
happened, the mismatch is a warning.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from compiler_core.ir import Format, TensorDesc
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Code, Diagnostic, Family, Severity

from .ops import family_named
from .records import GraphRecord
from .tensors import desc_text, is_blocked

LASTING = "No later stage fixes it: a Cast or a TransData is missing, or one of the two descriptors is wrong."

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


def edges_of(records: Sequence[GraphRecord]) -> dict[Port, DumpEdge]:
    """Those that have a descriptor at both ends."""
    edges: dict[Port, DumpEdge] = {}
    for record in records:
        ops = {op.name: op for op in record.ops}
        for op in record.ops:
            for port, tensor in enumerate(op.inputs):
                given = ops[tensor[0]].output_descs.get(tensor[1]) if tensor else None
                if tensor and given and (taken := op.input_descs.get(port)):
                    producer = ops[tensor[0]]
                    name, differs = f"{producer.unique_name}:{tensor[1]}", disagreement(given, taken)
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
                    found.append(_diagnostic(name, port, edge, before, fixed))
        yield found


def _ends(edge: DumpEdge) -> tuple[str, str]:
    return desc_text(edge.given), desc_text(edge.taken)


def _is_blank(edge: DumpEdge) -> bool:
    """Whether one end is as GE makes a descriptor before it infers any: a float32 without sizes."""
    return any(
        desc.shape == () and str(desc.dtype) in ("float32", "undefined") for desc in (edge.given, edge.taken)
    )


def _is_conversion(type: str) -> bool:
    return family_named(type) is Family.CONVERSION or type.startswith("Transpose") or _is_view(type)


def _is_view(type: str) -> bool:
    return type.startswith(("Reshape", "ReFormat", "Squeeze", "Unsqueeze", "ExpandDims", "Flatten"))


def _lost_a_view(edge: DumpEdge, before: DumpEdge | None) -> bool:
    if before is None or not _is_view(before.producer_type) or before.tensor == edge.tensor:
        return False
    ends = (edge.given, edge.taken)
    is_plain = all(desc.is_static and not is_blocked(desc.format) for desc in ends)
    return is_plain and "dtype" not in edge.differs and edge.given.elements == edge.taken.elements


def _diagnostic(
    stage: str, port: Port, edge: DumpEdge, before: DumpEdge | None, fixed: tuple[str, DumpEdge] | None
) -> Diagnostic:
    severity = Severity.WARNING
    if fixed and fixed[1].tensor != edge.tensor and _is_conversion(fixed[1].producer_type):
        hint = f"{fixed[0]} inserts a {fixed[1].producer_type} here, as GE does after it has chosen formats."
    elif before and _lost_a_view(edge, before):
        hint = f"This stage dropped a {before.producer_type}, which moves no bytes."
    elif _is_blank(edge):
        hint = "One end has no sizes, so it may not have been inferred yet."
    else:
        severity = Severity.ERROR
        hint = f"They agree again in {fixed[0]}." if fixed else LASTING
    given, taken = _ends(edge)
    message = f"{edge.tensor} is written as {given} but read as {taken}: they differ in {edge.differs}"
    details = {"where": edge.tensor, "expected": taken, "actual": given, "hint": hint}
    found = Diagnostic(Code.EDGE_MISMATCH, message, port[0], None, **details, severity=severity, step=stage)
    return replace(found, until=fixed[0]) if fixed else found
