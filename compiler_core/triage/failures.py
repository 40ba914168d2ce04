"""What triage can tell from a trace without running it: failed steps, random ops and telling refusals."""

from dataclasses import replace

from ..ir import Node
from ..metadef import Code, Registry, Trait
from ..passes.graph.specialize import Specialize
from ..rewrite import Reason
from ..trace import Step
from .findings import Origin, TriageFindings, changes_of
from .report import Kind

UNKNOWN_OP = "is not a known op; define it in a --plugin, or cut the graph before it with --outputs"
TELLING = (Reason.CHANGES_DESCRIPTOR, Reason.INVALID)


def explain_failure(step: Step, position: int, is_validation: bool, findings: TriageFindings) -> None:
    """With `is_validation`, the step only found what was already wrong with the source."""
    origin = Origin(position, step=step.name)
    nodes = {node.id: node for node in step.graph.walk()}
    errors = [each for each in step.diagnostics if each.is_error]
    for error in errors:
        at = [nodes[error.node_id]] if error.node_id in nodes else []
        if is_validation and error.code is Code.UNKNOWN_OP and at:
            findings.skip(origin, f"{at[0].op} {UNKNOWN_OP}", at)
        elif error.code is Code.PASS_FAILED:
            rule = next((each for each in step.rules if each.name == error.rule), None)
            crashed = replace(origin, rule=rule.name, source=rule.source) if rule else origin
            findings.blame(crashed, Kind.CRASH, error.message, at)
        elif findings.culprit is None:
            maker = origin if is_validation or not at else _maker(step, position, at[0]) or origin
            tensor = next((name for node in at for name in node.tensor_names), None)
            message = f"{error.node}: {error.message}" if error.node else error.message
            advice = (
                (error.hint or "Fix the model.")
                if is_validation or (error.hint and step.name == Specialize.name)
                else ""
            )
            findings.blame(maker, Kind.INVALID_GRAPH, message, at, tensor, advice=advice)


def _maker(step: Step, position: int, invalid: Node) -> Origin | None:
    """The first rewrite after which the node was not valid."""
    for change in changes_of(step, position):
        written = (*change.rewrite.added, *change.rewrite.updated)
        if any(node.id == invalid.id and node.outputs is None for node in written):
            return change.origin
    return None


def note_random_ops(step: Step, registry: Registry, findings: TriageFindings) -> None:
    """The same numbers are drawn at each step, so what follows is checked. The draw itself is not."""
    graph = step.graph
    for node in graph.operators:
        if Trait.RANDOM in registry.traits(node, graph.input_descs(node)):
            findings.skip(Origin(0, step=step.name), "random numbers have no one right value", [node])


def note_refusals(step: Step, findings: TriageFindings) -> None:
    """A rule that would have changed a descriptor did no harm, but is likely to be wrong."""
    telling = [each for each in step.refusals if each.reason in TELLING]
    for rule, refusal in {each.rule: each for each in reversed(telling)}.items():
        times = sum(each.rule == rule for each in telling)
        count = f" {times} times" if times > 1 else ""
        findings.notes.append(f"{step.name} refused {rule}{count}, as {refusal.message}")
