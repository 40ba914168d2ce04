"""Triage of GE's dumps, which can only compare the descriptors at the two ends of each edge."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from compiler_core.ir import Node
from compiler_core.metadef import Code, Diagnostic
from compiler_core.trace import Step

from ..report import Culprit, Kind, Report, Unchecked

ENGINE = "none, as only descriptors were compared"


def ge_report(steps: Sequence[Step]) -> Report:
    """Dumps cannot be run, so the verdict is never `ok`. A mismatch that lasts is named first."""
    found = [(step, each) for step in steps for each in step.diagnostics if each.code is Code.EDGE_MISMATCH]
    errors = sorted((pair for pair in found if pair[1].is_error), key=lambda pair: bool(pair[1].until))
    unchecked = (
        Unchecked(steps[-1].name, "GE's ops cannot be run, so only the edges' descriptors were compared"),
    )
    others = len(found) - len(errors[:1])
    notes = (
        (f"{others} more edge(s) disagree at some stage; `passlens compile` lists them",) if others else ()
    )
    if others and not errors:
        notes = (f"{others} edge(s) disagree in ways that GE allows; `passlens compile` lists them",)
    return Report.of(_culprit(*errors[0]) if errors else None, unchecked, notes=notes, engine=ENGINE)


def _culprit(step: Step, mismatch: Diagnostic) -> Culprit:
    ends = _named(step.graph.walk(), mismatch.where.rpartition(":")[0], mismatch.node or "")
    nodes = tuple(dict.fromkeys(name for node in ends for name in node.origins or (node.name,)))
    message = f"{mismatch.node}: {mismatch.message}"
    culprit = Culprit(
        step.name, None, Kind.DESCRIPTOR_MISMATCH, nodes, mismatch.where, message, mismatch.hint
    )
    return replace(culprit, node=mismatch.node)


def _named(nodes: Iterable[Node], *names: str) -> list[Node]:
    return [node for node in nodes if node.name in names]
