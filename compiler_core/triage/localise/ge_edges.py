"""Triage of GE's dumps, which can only check each edge's two descriptors, and the memory plan."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from compiler_core.ir import Node
from compiler_core.metadef import Code, Diagnostic
from compiler_core.trace import Step

from ..report import Culprit, Kind, Report, Unchecked

KINDS = {Code.EDGE_MISMATCH: Kind.DESCRIPTOR_MISMATCH, Code.MEMORY_OVERLAP: Kind.MEMORY_CORRUPTED}
ENGINE = "none, as only descriptors were compared"


def ge_report(steps: Sequence[Step]) -> Report:
    """Dumps cannot be run, so the verdict is never `ok`."""
    found = [(step, each) for step in steps for each in step.diagnostics if each.code is Code.EDGE_MISMATCH]
    errors = [(step, x) for step in steps for x in step.diagnostics if x.code in KINDS and x.is_error]
    checked = "edges' descriptors and the memory plan" if steps[-1].program else "edges' descriptors"
    unchecked = (Unchecked(steps[-1].name, f"GE's ops cannot be run, so only the {checked} were checked"),)
    others = sum(pair not in errors[:1] for pair in found)
    notes: tuple[str, ...] = (
        (f"{others} more edge(s) disagree at some stage; `passlens compile` lists them",) if others else ()
    )
    if others and not errors:
        notes = (f"{others} edge(s) disagree in ways that GE allows; `passlens compile` lists them",)
    told = (Code.OTHER_GRAPHS, Code.UNKNOWN_ORIGIN, Code.MEMORY_OVERLAP)
    notes += tuple(x.message for step in steps for x in step.diagnostics if x.code in told and not x.is_error)
    return Report.of(_culprit(*errors[0]) if errors else None, unchecked, notes=notes, engine=ENGINE)


def _culprit(step: Step, mismatch: Diagnostic) -> Culprit:
    ends = _named(step.graph.walk(), mismatch.where.rpartition(":")[0], mismatch.node or "")
    nodes = tuple(dict.fromkeys(name for node in ends for name in node.origins or (node.name,)))
    message = f"{mismatch.node}: {mismatch.message}"
    culprit = Culprit(step.name, None, KINDS[mismatch.code], nodes, mismatch.where, message, mismatch.hint)
    return replace(culprit, node=mismatch.node)


def _named(nodes: Iterable[Node], *names: str) -> list[Node]:
    return [node for node in nodes if node.name in names]
