"""What triage can tell from a trace without running it: failed steps and telling refusals."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..ir import Graph, Node, Ref
from ..metadef import Code
from ..passes.graph.specialize import Specialize
from ..pipeline import IMPORT
from ..rewrite import Reason
from ..trace import Step
from .findings import Origin, StepChange, TriageFindings, changes_of
from .report import Kind

UNKNOWN_OP = "is not a known op; define it in a --plugin, or cut the graph before it with --outputs"
WRONG_GUESS = "the assumed sizes do not fit the model; give its own with --inputs, --input-shape or --dim"
TELLING = (Reason.CHANGES_DESCRIPTOR, Reason.INVALID)


def excuse_wrong_guess(failed: Step, done: Sequence[Step], findings: TriageFindings) -> bool:
    """No pass is to blame if the source itself cannot run at the sizes that we have made up."""
    found = (each for step in (*done, failed) for each in step.diagnostics)
    is_guess = failed.name == Specialize.name and any(each.code is Code.DEFAULT_SIZE for each in found)
    if not is_guess or not any(each.step == IMPORT for each in findings.unchecked):
        return False
    findings.skip(Origin(len(done), step=failed.name), f"{WRONG_GUESS}: {failed.reason}")
    return True


def explain_failure(
    step: Step, position: int, before: Graph, is_validation: bool, findings: TriageFindings
) -> None:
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
        elif error.code is Code.MALFORMED_MODEL:  # each of these errors is at one suspect
            suspects = [nodes[each.node_id] for each in errors if each.node_id in nodes]
            findings.blame(origin, Kind.INVALID_GRAPH, error.message, suspects)
        elif findings.culprit is None:
            maker = None if is_validation or not at else _maker(step, position, at[0])
            tensor = next((name for node in at for name in node.tensor_names), None)
            message = f"{error.node}: {error.message}" if error.node else error.message
            advice = (
                (error.hint or "Fix the model.")
                if is_validation or (error.hint and step.name == Specialize.name)
                else ""
            )
            nodes_at_fault = (maker and _rewritten(maker, before)) or at
            where, shown = maker.origin if maker else origin, next(iter(at), None)
            findings.blame(where, Kind.INVALID_GRAPH, message, nodes_at_fault, tensor, shown, advice)


def _maker(step: Step, position: int, invalid: Node) -> StepChange | None:
    """The first rewrite after which the node was not valid."""
    for change in changes_of(step, position):
        written = (*change.rewrite.added, *change.rewrite.updated)
        if any(node.id == invalid.id and node.outputs is None for node in written):
            return change
    return None


def _rewritten(change: StepChange, before: Graph) -> list[Node]:
    """The nodes that it has replaced or altered. Its other updates only follow from those."""
    known = {node.id: node for node in before.walk()}
    updated = (node for node in change.rewrite.updated if node.id in known)
    altered = [node for node in updated if node.attrs != known[node.id].attrs]
    return [node for node in (*change.rewrite.removed, *altered) if node.is_operator]


def nodes_named_in(message: str, graph: Graph, names: Mapping[Ref, str] | None = None) -> list[Node]:
    """Those whose name, or else whose result, or else whose op another program's message quotes."""
    quoted = {*re.findall(r"'([^']+)'", message), *re.findall(r"\(([^()]+)\)", message)}
    words, operators = set(re.findall(r"\w+", message)), graph.operators
    made = {ref.node for ref, name in (names or {}).items() if name in quoted}
    return (
        [node for node in operators if node.name in quoted]
        or [node for node in operators if node.id in made or quoted.intersection(node.tensor_names)]
        or [node for node in operators if node.op.rpartition(".")[2] in words]
    )


def note_refusals(step: Step, findings: TriageFindings) -> None:
    """A rule that would have changed a descriptor did no harm, but is likely to be wrong."""
    telling = [each for each in step.refusals if each.reason in TELLING]
    for rule, refusal in {each.rule: each for each in reversed(telling)}.items():
        times = sum(each.rule == rule for each in telling)
        count = f" {times} times" if times > 1 else ""
        findings.notes.append(f"{step.name} refused {rule}{count}, as {refusal.message}")
