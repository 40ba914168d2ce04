"""Checks the ops in which our interpreter follows ONNX Runtime, which would else be compared with itself."""

from itertools import islice

import numpy as np

from ..execute.distances import describe, unmasked_distance
from ..metadef import Tier
from ..metadef.onnx_defs import find_definition
from ..ops.host import second_opinion
from .graph_checks import GraphChecks
from .localise.recorded import ADVICE
from .regions.terms import Term
from .regions.values import Values
from .report import Kind

MOST_NODES, MOST_ELEMENTS = 16, 20_000  # onnx's reference loops in Python


def check_fallback_ops(graphs: GraphChecks, position: int) -> None:
    """The source's standard ones. A fault counts at `position`, the first step that the runtime has run."""
    run, registry = graphs.source_run, graphs.judge.context.registry
    assert run is not None
    terms = [x for x in run.terms if x.node.is_operator and x.node.outputs and not x.node.bodies]
    for term in terms:
        metadef = registry.of(term.node)
        if why := metadef.op.ambiguity(metadef.site(term.node, term.descs)):
            graphs.findings.skip(graphs.origin(position), f"runtimes may differ: {why}", [term.node])
    on_host = [x for x in terms if registry.of(x.node).tier is Tier.FALLBACK and "." not in x.node.op]
    compared = {x.node.op for x in islice(on_host, MOST_NODES) if _compare(graphs, run.values, x, position)}
    if left := sorted({term.node.op for term in on_host} - compared):
        graphs.findings.notes.append(f"ONNX Runtime is its own reference for {', '.join(left)}")


def _compare(graphs: GraphChecks, values: Values, term: Term, position: int) -> bool:
    node, context, results = term.node, graphs.judge.context, [x for x in term.tensors.values() if x.name]
    if not all(map(values.has, results)):
        return False
    arguments, ours = values.arguments(term), list(map(values.read, results))
    if any(isinstance(x, list | dict) or np.size(x) > MOST_ELEMENTS for x in (*arguments, *ours)):
        return False
    metadef = context.registry.of(node)
    theirs = second_opinion(metadef, metadef.site(node, term.descs), arguments)
    for tensor, got, want in zip(results, ours, theirs or (), strict=False):
        if unmasked_distance(got, want) <= context.tolerance:
            continue
        message = (
            f"ONNX Runtime and onnx's reference disagree on {node.op}: {tensor.name} {describe(got, want)}"
        )
        if getattr(
            find_definition(node.op, node.opset or 0), "has_function", False
        ):  # the standard spells this op out
            graphs.findings.blame(
                graphs.origin(position), Kind.KERNEL, message, [node], tensor.name, None, ADVICE
            )
        else:  # either may be wrong
            graphs.findings.skip(graphs.origin(position), message, [node])
    return theirs is not None
