"""Checks a step against the tensors that a runtime has recorded: one that we ran, or the user's own."""

from collections.abc import Mapping
from functools import partial

from ..adapters.matching.renumbering import file_names
from ..execute.distances import describe
from ..ir import Ref
from ..ir.dtypes import HALVES
from ..metadef import Value
from ..options import TOLERANCE
from .localise.recorded import RecordedRun
from .outputs import OutputChecks, Outputs, furthest
from .report import Kind

RECORDING_RUNTIME = "the runtime that recorded the tensors"


def compare_records(
    outputs: OutputChecks, position: int, records: Mapping[str, Value], who: str
) -> RecordedRun:
    """`records` have the names of the step's own file."""
    graphs, step = outputs.graphs, outputs.graphs.steps[position]
    names = step.file_names or file_names(step.graph)
    refs = {ref: name for ref, name in names.items() if name in records}
    for node in step.graph.output_nodes:
        refs |= {ref: refs[Ref(node.id)] for ref in filter(None, node.inputs) if Ref(node.id) in refs}
    inputs = dict(zip(map(Ref, step.graph.inputs), graphs.entry(position).inputs, strict=True))
    run = RecordedRun(graphs.judge, step.graph, graphs.origin(position), inputs)
    run.compare({ref: partial(records.__getitem__, name) for ref, name in refs.items()})
    run.blame_first_fault(who, outputs.tolerance if outputs.request.is_strict else None)
    return run


def check_user_records(outputs: OutputChecks, position: int) -> Outputs:
    """Gives the outputs that are among them."""
    run = compare_records(outputs, position, outputs.request.recorded, RECORDING_RUNTIME)
    notes, got, count = outputs.findings.notes, run.outputs(), len(run.records)
    if run.precision in HALVES and not outputs.request.is_strict:
        outputs.tolerance = max(outputs.tolerance, TOLERANCE)
    compared = "1 recorded tensor was" if count == 1 else f"{count:,} recorded tensors were"
    notes.append(f"{compared} compared, allowing for the rounding of {run.precision}")
    if not outputs.findings.culprit:
        if len(got) < len(run.graph.outputs):
            notes.append("not every output is among them, so nothing is known of what follows the last")
        _check_rounding(outputs, run, got)
    return got


def _check_rounding(outputs: OutputChecks, run: RecordedRun, got: Outputs) -> None:
    """Every region only rounds. That is a fault only by a tolerance that the user has chosen."""
    name, apart = furthest(got, outputs.source, outputs.request.wants_equal_integers)
    if apart <= outputs.tolerance:
        return
    worst = max(run.records, key=lambda each: each.distance).check
    message = f"each region only rounds, but {name} {describe(got[name], outputs.source[name])}"
    if outputs.request.is_strict:
        nodes = [term.node for term in worst.old]
        outputs.findings.blame(run.origin, Kind.ROUNDING, message, nodes, name, region=run.evidence(worst))
    else:
        outputs.findings.notes.append(f"{message}; --tolerance makes that a finding")
