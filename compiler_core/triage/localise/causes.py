"""Aligns a step with the one before it, and blames the cause of what is wrong, not the node that trips."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from compiler_core.execute.distances import describe, distance
from compiler_core.ir import Graph, Node, Ref
from compiler_core.trace import Step

from ..findings import Origin, changes_of
from ..regions.changes import odd_attributes, what_changed
from ..regions.comparator import Fault
from ..regions.entries import Entry, Recording
from ..regions.judge import Judge, computes_sizes
from ..regions.quantization import quantizes
from ..regions.terms import Check, Term, TermOutput, essence
from ..report import Kind
from .alignment import Alignment, StepToAlign
from .counterparts import ALIKE, Lookalikes, is_telling
from .outcomes import Suspect
from .views import with_calls_inlined, with_floats_between

MOST_REPAIRS = 8
MOST_NAMED = 5


def to_align(
    before: Graph, step: Step, position: int, recording: Recording, lookalikes: Lookalikes | None
) -> StepToAlign:
    changes = changes_of(step, position)[::-1]
    # The first rewrite counts, but one that only updates a node may merely have changed what it reads.
    origins = {node.id: each.origin for each in changes for node in each.rewrite.updated}
    for each in changes:
        made = [node.id for node in (*each.rewrite.added, *each.rewrite.removed)]
        origins |= dict.fromkeys([*made, *filter(None, [each.rewrite.root])], each.origin)
    errors = {each.node_id: each.message for each in step.diagnostics if each.is_error and each.node_id}
    origin, graph = Origin(position, step=step.name), with_calls_inlined(step.graph)
    graph = graph if quantizes(before) or step.file_names is None else with_floats_between(graph)
    return StepToAlign(
        graph,
        origin,
        origins,
        step.file_names,
        errors,
        lookalikes,
        _Bodies(recording),
    )


def blame_dead_end(alignment: Alignment) -> None:
    dead_end, judge = alignment.dead_end, alignment.judge
    assert dead_end is not None
    cause = dead_end if dead_end.at not in alignment.step.graph.outputs else cause_of(alignment, dead_end)
    fault = cause.fault or _fault_at(alignment, cause)
    is_further = alignment.before.tensors[dead_end.pair[1]] != fault.claim.known
    more = [*odd_attributes((term.node for term in fault.check.new), alignment.step.graph)]
    more = more if len(fault.check.old) > 1 else []
    if is_further and fault.violation:
        fault = replace(fault, message="")
        more = [f"as a result {alignment.harm(dead_end)}"]
    elif is_further and 0 < alignment.apart < math.inf:
        more.append(f"the outputs move by {alignment.apart:.2g}")
    agreed = (x.check for x in alignment.regions if not computes_sizes(x.check.claims[0].old.term.node))
    # One result of a node may be right and another wrong, as an attention's cache and its output.
    innocent = {x.node.id for check in agreed for x in check.old if len(x.node.tensor_names) == 1}
    judge.blame(fault, more=more, before=alignment.before.graph, innocent=innocent)


def cause_of(alignment: Alignment, dead_end: Suspect) -> Suspect:
    """The first suspect that is not harmless, as one is that a scale or a transposition has moved past."""

    def repaired(*suspects: Suspect) -> Alignment:
        judge = replace(alignment.judge, findings=alignment.judge.findings.apart(), probes=False)
        return Alignment(judge, alignment.before, alignment.step, (each.pair for each in suspects)).run()

    def is_harmless(root: Suspect) -> bool:
        """Whether the tensors after it agree again, once the others are put right."""
        again = repaired(*(each for each in roots if each is not root))
        return not again.dead_end or any(x.is_excused for x in again.suspects if x.pair == root.pair)

    suspects = alignment.behind(dead_end.at)
    roots = [x for x in suspects if x.fault and not x.is_excused] or [x for x in suspects if x.fault]
    are_ranges = all(each.is_out_of_range for each in roots)  # a narrow reader would undo their repair
    root = next((x for x in roots[:-1][:MOST_REPAIRS] if are_ranges or not is_harmless(x)), None)
    root = root or next(reversed(roots), dead_end)
    later = [each for each in alignment.suspects if each in suspects]
    later = later[later.index(root) :] if root in later else []
    if root.is_out_of_range or len(later) < 2:
        return root
    if alignment.hints.is_strong(*root.pair) and not (
        looks_moved(root) or _has_changed_places(root, alignment)
    ):
        return root
    curing = (each for each in later[:MOST_REPAIRS] if dead_end.pair in repaired(each).equal)
    return next(curing, None) or next((x for x in later if alignment.hints.is_strong(*x.pair)), root)


def _has_changed_places(suspect: Suspect, alignment: Alignment) -> bool:
    """Whether a node of one version stands elsewhere in the other graph."""
    assert suspect.fault is not None
    old, new = (
        {x.node.id: x.node.op for x in terms} for terms in (suspect.fault.check.old, suspect.fault.check.new)
    )
    sides = ((old, new, alignment.step.graph), (new, old, alignment.before.graph))
    return any(
        id in graph.nodes and graph[id].op == op
        for own, other, graph in sides
        for id, op in own.items()
        if id not in other
    )


def looks_moved(suspect: Suspect) -> bool:
    """Whether it has the right values in another order or at another scale."""
    assert suspect.fault is not None
    claim, read = suspect.fault.claim, suspect.fault.read
    new, old = read(claim.new), read(claim.known)
    if not (is_telling(new) and is_telling(old)) or new.shape != old.shape:
        return True
    new, old = (np.sort(each.astype(np.float64), axis=None) for each in (new, old))
    with np.errstate(all="ignore"):
        return distance(new * (np.linalg.norm(old) / np.linalg.norm(new)), old) < ALIKE


def _fault_at(alignment: Alignment, suspect: Suspect) -> Fault:
    now, was = suspect.pair
    check = alignment.check_for(alignment.after.tensors[now], was)
    [claim], plain = check.claims, alignment.values.plain
    return Fault(
        Kind.WRONG_REWRITE,
        check,
        alignment.values.read,
        claim,
        describe(plain(claim.new), plain(claim.known)),
    )


def blame_broken(alignment: Alignment, node: Node, why: str) -> None:
    """For a node that is not valid, or that a runtime cannot run."""
    judge, origin = alignment.judge, alignment.step.origins.get(node.id, alignment.step.origin)
    why = why if node.name in why else f"{node.name}: {why}"
    regions = (each.check for each in alignment.regions if any(x.node.id == node.id for x in each.check.new))
    check = next(regions, None)
    suspects = [] if check else [each for each in alignment.behind(node.id) if each.fault]
    was, check = alignment.before.graph.nodes.get(node.id), check or _region_of(alignment, node)
    region = (check, alignment.values.read) if check else None
    is_unchanged = was is not None and essence(was) == essence(node)
    if suspects and suspects[0].fault and (is_unchanged or suspects[0].is_out_of_range):
        fault = suspects[0].fault
        fault = fault if fault.violation else replace(fault, kind=Kind.INVALID_GRAPH)
        judge.blame(fault, more=[f"then {why}"], region=check)
    elif (
        was and is_unchanged and (odd := _odd_input(was, node, alignment.before.graph, alignment.step.graph))
    ):
        maker, desc = alignment.step.graph[odd.node], alignment.step.graph.desc(odd)
        message = f"{maker.op} {maker.name} gives {desc.dtype}, unlike the other inputs of its reader; {why}"
        judge.findings.blame(
            origin, Kind.INVALID_GRAPH, message, [maker], maker.tensor_names[odd.output], region=region
        )
    else:
        nodes = [term.node for term in check.old] if check and check.old else [node]
        change = f"{what_changed(check, judge.context.registry)}; " if check else ""
        tensor = next(iter(node.tensor_names), None)
        judge.findings.blame(origin, Kind.INVALID_GRAPH, change + why, nodes, tensor, node, region=region)


def _region_of(alignment: Alignment, node: Node) -> Check | None:
    was = alignment.hinted(node)
    return alignment.check_for(TermOutput(alignment.broken[0], 0), was) if alignment.broken and was else None


def _odd_input(was: Node, node: Node, before: Graph, after: Graph) -> Ref | None:
    """Where a node's inputs had one type and now have two: the one that a conversion has left behind."""
    inputs = zip(node.inputs, before.input_descs(was), after.input_descs(node), strict=True)
    typed = [(ref, a.dtype, b.dtype) for ref, a, b in inputs if ref and a and b]
    changed = {old: (ref, new) for ref, old, new in typed if old is not new}
    for ref, old, new in typed:
        if old is new and old in changed:
            odd = ref if changed[old][1].bits < old.bits else changed[old][0]
            return odd if after[odd.node].is_operator else None
    return None


def blame_rounding(alignment: Alignment, message: str, tensor: str, advice: str = "") -> None:
    """Names the regions that round most, when every one is right and the outputs are still too far off."""
    regions = sorted(alignment.regions, key=lambda each: -each.error)[:MOST_NAMED]
    checks = [each.check for each in regions if each.error >= regions[0].error / 10 > 0]
    nodes = [term.node for check in checks for term in check.old or [check.claims[0].old.term]]
    origin = checks[0].origin if checks else alignment.step.origin
    shown = checks[0].claims[0].new.term.node if checks else None
    region = (checks[0], alignment.values.read) if checks else None
    findings = alignment.judge.findings
    findings.blame(origin, Kind.ROUNDING, message, nodes, tensor, shown, advice, region=region)


def settle(alignment: Alignment) -> None:
    """Blames whatever has stopped it."""
    if alignment.broken:
        blame_broken(alignment, alignment.broken[0].node, alignment.broken[1])
    elif alignment.dead_end:
        blame_dead_end(alignment)


class _Bodies:
    """Aligns nested graphs on the values that reach them, so that a fault inside is named inside."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    def __call__(self, outer: Alignment, term: Term, was: Node) -> bool:
        node = term.node
        old = [ref and outer.before.tensors[ref] for ref in was.inputs]
        new = [x and _stands_for(outer, ref, x) for ref, x in zip(node.inputs, term.inputs, strict=True)]
        own = len(old) - was.captures
        is_alike = _frame(was) == _frame(node) and old[:own] == new[: len(new) - node.captures]
        doubts = (outer.doubts[ref] for ref in node.inputs if ref in outer.doubts)
        has_values = all(map(outer.values.has, filter(None, [*old, *new])))
        if not (is_alike and has_values and all(each.is_out_of_range for each in doubts)):
            return False
        if was.outputs is None or node.outputs is None:
            return False
        holder = Term(was, outer.before.graph.input_descs(was), old, outer.step.origin)
        # A tensor that is captured anew, such as a hoisted one, has a value only on the real inputs.
        is_hoisted = any(x and x not in old and not x.term.is_fixed for x in new)
        prober = replace(outer.judge, probes=False) if is_hoisted else outer.judge
        for name, body in was.bodies.items():
            if body == node.attrs[name] and old == new:
                continue
            for entry, judge in self._recording.visits(holder, name, prober):
                _align_body(outer, judge, entry, body, node.attrs[name], old[own:], new[own:])
        return True


def _frame(node: Node) -> object:
    attrs = {name: None if name in node.bodies else value for name, value in node.attrs.items()}
    return node.op, attrs, len(node.tensor_names)


def _stands_for(outer: Alignment, ref: Ref | None, tensor: TermOutput) -> TermOutput:
    """A tensor that has left its range does so again inside, where its harm can be seen."""
    hinted = outer.hinted(outer.step.graph[ref.node]) if ref and ref in outer.doubts else None
    return outer.before.tensors[hinted] if hinted else outer.unconverted(tensor)


def _align_body(
    outer: Alignment,
    judge: Judge,
    entry: Entry,
    old: Graph,
    new: Graph,
    was_captured: Sequence[TermOutput | None],
    captured: Sequence[TermOutput | None],
) -> None:
    origin, lookalikes = outer.step.origin, Lookalikes() if outer.step.lookalikes else None
    recording = Recording(judge.context, old, origin, entry, lookalikes)
    before, own = recording.run, len(old.inputs) - len(was_captured)
    earlier = [before.tensors[Ref(id)] for id in old.inputs]
    by_outer = dict(zip(was_captured, earlier[own:], strict=True))
    inputs = dict(zip(map(Ref, new.inputs), earlier[:own], strict=False))
    for id, tensor in zip(new.inputs[own:], filter(None, captured), strict=True):
        if tensor not in by_outer:
            by_outer[tensor] = TermOutput(Term(new[id], (), (), origin), 0)
            before.values.give(by_outer[tensor].term, [outer.values.read(tensor)])
        inputs[Ref(id)] = by_outer[tensor]
    if lookalikes:
        recording.compute_all()
    step = replace(
        outer.step,
        graph=_with_outputs_of(old, new),
        names=None if outer.step.names is None else {},
        lookalikes=lookalikes,
    )
    step = replace(step, enter=_Bodies(recording), inputs=inputs)
    settle(Alignment(judge.within(recording.context), before, step).run())


def _with_outputs_of(old: Graph, new: Graph) -> Graph:
    """A nested graph's outputs count by their order, whatever their names."""
    outputs = {id: replace(node, id=id) for id, node in zip(old.outputs, new.output_nodes, strict=True)}
    nodes = {node.id: node for node in new if node.id not in new.outputs}
    return replace(new, nodes=nodes | outputs, outputs=old.outputs)
