"""Finds the regions of a step that has no record of its rewrites, by running it beside the step before.

A tensor that agrees with one of the earlier graph takes that one's value, so no region inherits an error.
One that should agree and does not is a suspect. It keeps its own value, as it may yet turn out harmless:

    q·½ ─► MatMul                      the earlier graph halved the product: they agree again
    mask ─► −inf ─► Add ─► Softmax     they agree again
    x² ───► inf ──► Sqrt ─► Div        finite and wrong: a dead end, though no output holds an inf

An output that differs is a dead end too. causes.py then finds the suspect behind it.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from compiler_core.execute.distances import describe, distance, floats, max_relative_error, unmasked_distance
from compiler_core.execute.step_interpreters import MismatchError, same_storage
from compiler_core.ir import CONSTANT, INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.ir.graph import topological_order
from compiler_core.ir.handles import is_handle
from compiler_core.metadef import Trait, Value
from compiler_core.support.errors import UnsupportedError

from ..findings import Origin
from ..regions.comparator import CLEARLY_WRONG, LAST_BITS, Fault
from ..regions.judge import FEW_NODES, Judge
from ..regions.lowering import Lowering
from ..regions.quantization import is_quantized
from ..regions.terms import Check, Claim, Term, TermOutput, computes_the_same, essence, term_for, upstream
from ..regions.values import Run
from ..report import Kind
from .counterparts import CONVERSIONS, Hints, Lookalikes, is_telling, walk_back
from .outcomes import Pair, Region, Suspect

COLLAPSE = 30  # an error that has shrunk so many times has been made up for, and has not merely faded
MOST_LOSSY = 24  # nodes of a lowered region that is tried though its error has not collapsed
NEAR = 0.3  # a tensor that is further off is unlikely to be the one that was meant
KEPT_FOR = 32  # nodes after its last reader, as a region may reach back for a tensor

Enter = Callable[["Alignment", Term, Node], bool]  # checks a node's nested graphs, and says if it could


@dataclass(frozen=True)
class StepToAlign:
    graph: Graph
    origin: Origin
    origins: Mapping[int, Origin] = field(default_factory=dict)  # the rewrite that changed each node
    names: Mapping[Ref, str] | None = None  # in its own file
    invalid: Mapping[int, str] = field(default_factory=dict)  # what validation says of its nodes
    lookalikes: Lookalikes | None = None  # without them, an earlier tensor is soon forgotten
    enter: Enter | None = None
    inputs: Mapping[Ref, TermOutput] | None = None  # by default, the earlier graph's of the same ids


class Alignment:
    def __init__(self, judge: Judge, before: Run, step: StepToAlign, repairs: Iterable[Pair] = ()) -> None:
        """The `repairs` are taken to agree."""
        self.judge, self.before, self.step, self.values = judge, before, step, before.values
        self.after = Run(step.graph, {}, before.values)
        # Another compiler may leave what it has replaced for a later pass to remove.
        live = walk_back(step.graph, map(Ref, (*step.graph.outputs, *step.graph.inputs)), ())
        self.nodes = [node for node in step.graph if node.id in live or step.names is None]
        self.regions: list[Region] = []
        self.suspects: list[Suspect] = []
        self.dead_end: Suspect | None = None
        self.broken: tuple[Term, str] | None = None  # a node that is not valid or cannot run, and why
        self.apart = 0.0  # of the output that is furthest off
        self.equal: dict[Pair, None] = {}  # in the order in which they were found
        self.expected: dict[int, dict[int, Ref]] = {}  # by node and port, what it should read
        self.doubts: dict[Ref, Suspect] = {}  # for a tensor that has no counterpart, the suspect before it
        self.hints, self._repairs = Hints(before.graph, step.graph, step.names), dict(repairs)
        self._tested: dict[Pair, Suspect] = {}
        self._agreed: set[Ref] = set()  # the earlier graph's tensors that the later one has too
        self._fresh: set[Term] = set()  # the later graph's own nodes
        self._refs = {tensor: ref for ref, tensor in reversed(before.tensors.items())}

    def run(self, progress: Callable[[float], None] = lambda share: None) -> Alignment:
        graph, findings = self.step.graph, self.judge.findings
        deaths = _deaths(self.nodes, graph.results)
        for place, node in enumerate(self.nodes):
            self.judge.context.cancel.check()
            progress(place / len(self.nodes))
            self._place(node)
            is_harmed = self.dead_end and self.dead_end.at not in graph.outputs
            if is_harmed or self.broken or not findings.could_be_first(self.step.origin):
                break
            for tensor in filter(None, map(self.after.tensors.get, deaths.pop(place - KEPT_FOR, ()))):
                if tensor.term in self._fresh or self.step.lookalikes is None:
                    self.values.forget(tensor.term)
        else:
            for node in (each for each in graph if Ref(each.id) not in self.after.tensors):
                # A dead one, which the next step may yet revive.
                self.after.tensors |= term_for(
                    node, graph.nodes, self.step.origin, self.after.tensors
                ).tensors
        return self

    def check_for(self, tensor: TermOutput, was: Ref) -> Check:
        """The nodes of either graph that lie between the tensors that agree and these two."""
        graph, known = self.before.graph, self.before.tensors
        ids = set() if was in self._agreed else walk_back(graph, [was], self._agreed)
        ids = {id for id in ids if graph[id].is_operator}
        own, old = dict[Ref, TermOutput](), list[Term]()
        for id in topological_order(sorted(ids), lambda id: filter(ids.__contains__, graph[id].predecessors)):
            old.append(term_for(graph[id], graph.nodes, self.step.origin, own, known))
            own |= old[-1].tensors
        new = upstream([tensor], self._fresh)
        made = [term for term in reversed(new) if not self._is_conversion(term.node)]
        origins = (self.step.origins.get(term.node.id) for term in (*made, *reversed(old), *new))
        claim = Claim(own.get(was) or known[was], tensor, known[was])
        return Check(next(filter(None, origins), self.step.origin), old, new, [claim], may_lower=True)

    def behind(self, id: int) -> list[Suspect]:
        """The suspects that this node's inputs follow from, those that were never excused first."""
        settled = {ref for ref, tensor in self.after.tensors.items() if tensor.term not in self._fresh}
        ids = walk_back(self.step.graph, [Ref(id)], settled)
        found = [each for each in self.suspects if each.at in ids and not each.is_hidden]
        return sorted(found, key=lambda each: each.is_excused)

    def hinted(self, node: Node) -> Ref | None:
        return next((was for ref in _refs_of(node) for was in self.hints[ref]), None)

    def _place(self, node: Node) -> None:
        was = self.before.graph.nodes.get(node.id)
        if node.op == INPUT:
            self._input(Ref(node.id))
        elif node.op == CONSTANT and was and was.op == CONSTANT and was.weight is node.weight:
            self._agree((Ref(node.id), Ref(node.id)))
        elif node.op == CONSTANT:
            self.after.tensors |= Term(node, (), (), self.step.origin).tensors
        else:
            expected = self.expected[node.id] = self._expected_inputs(node, was)
            inputs = [ref and self._read(node, ref, expected.get(i)) for i, ref in enumerate(node.inputs)]
            if node.op != OUTPUT:
                self._operator(Term(node, self.step.graph.input_descs(node), inputs, self.step.origin), was)

    def _input(self, ref: Ref) -> None:
        tensor = self.before.tensors[ref] if self.step.inputs is None else self.step.inputs[ref]
        self.after.tensors[ref] = tensor
        if was := self._refs.get(tensor):
            self._agree((ref, was))

    def _expected_inputs(self, node: Node, was: Node | None) -> dict[int, Ref]:
        """A node that is as it was should read what it did. A weight has no meaning but through it."""
        if was is None or (node.op != OUTPUT and essence(was) != essence(node)):
            return {}
        own = range(len(node.inputs) - node.captures)
        pairs = {i: (old, new) for i in own if (old := was.inputs[i]) and (new := node.inputs[i])}
        old_tensors = [self.before.tensors[old] for old, _ in pairs.values()]
        new_tensors = [self.unconverted(self.after.tensors[new]) for _, new in pairs.values()]
        differing = {i: a for i, a, b in zip(pairs, old_tensors, new_tensors, strict=True) if a != b}
        if node.op == OUTPUT:
            return {0: pairs[0][0]}
        if set(old_tensors) == set(new_tensors) or any(each.is_constant for each in differing.values()):
            return {}
        return {i: pairs[i][0] for i, tensor in differing.items() if not is_handle(tensor.desc)}

    def _read(self, reader: Node, now: Ref, was: Ref | None) -> TermOutput:
        tensor = self.after.tensors[now]
        if was is None or tensor == self.before.tensors[was]:
            return tensor
        pair = now, was
        suspect = self._tested.get(pair) or (None if pair in self.equal else self._test(pair, reader.id))
        # Where a condition has changed, both choices may be the same.
        if suspect and suspect.is_hidden and reader.op != "Where":
            self._blame_hidden(suspect, pair)
        elif suspect and reader.op == OUTPUT:
            actual, expected = self.values.plain(tensor), self.values.plain(self.before.tensors[was])
            self.apart = max(self.apart, unmasked_distance(actual, expected))
            self.dead_end = self.dead_end or replace(suspect, pair=pair, at=reader.id)
        elif suspect:
            self._doubt(reader, suspect)
        return self.before.tensors[was] if pair in self.equal else tensor

    def _operator(self, term: Term, was: Node | None) -> None:
        node, refs = term.node, _refs_of(term.node)
        is_valid = node.id not in self.step.invalid
        if was and is_valid and (self._repeats(term, was) or self._entered(term, was)):
            for ref in refs:
                self._agree((ref, ref))
            for ref in refs[:1] if self.step.lookalikes is None else ():  # while its inputs are there
                self.values.has(self.before.tensors[ref])
            return
        self._fresh.add(term)
        self.after.tensors |= term.tensors
        for source, tensor in zip(node.inputs, term.inputs, strict=True):
            if source in self.doubts and tensor and tensor.term in self._fresh:
                self._doubt(node, self.doubts[source])
        if not self.values.has(TermOutput(term, 0)):
            self._cannot_run(term)
        elif not (was and was.op == node.op) and Trait.RANDOM in self._traits(term):
            self._assume(term, "the new nodes draw other random numbers")
        else:
            for ref in refs:
                if was_ref := self._counterpart(ref, node):
                    self._test((ref, was_ref), node.id)

    def _repeats(self, term: Term, was: Node) -> bool:
        """Whether the earlier graph has done the same to the same tensors, so that it need not run."""
        descs = zip(self.before.graph.input_descs(was), term.descs, strict=True)
        return (
            computes_the_same(was, term.node)
            and list(term.inputs) == [ref and self.before.tensors[ref] for ref in was.inputs]
            and all(same_storage(a, b) for a, b in descs if a and b)
        )

    def _entered(self, term: Term, was: Node) -> bool:
        return bool(term.node.bodies and self.step.enter and self.step.enter(self, term, was))

    def _cannot_run(self, term: Term) -> None:
        node, error, was = term.node, self.values.failures.get(term), self.hinted(term.node)
        is_ours = isinstance(error, UnsupportedError | MismatchError) or node.outputs is None
        if node.id in self.step.invalid:
            self.broken = term, self.step.invalid[node.id]
        elif error and not is_ours and (was is None or self.values.has(self.before.tensors[was])):
            self.broken = term, str(error)
        elif (doubt := self.doubts.get(Ref(node.id))) and doubt.fault and self._is_as_it_was(node):
            self.dead_end = replace(doubt, at=node.id)  # whatever it computes, it is given something else
        elif self.judge.context.registry.find(node.op, node.opset) is None:
            self._assume(term, f"{node.op} is not a known op")
        else:
            is_reached = error and node.outputs is not None
            self._assume(
                term, str(error) if is_reached else "no values reach it, as a node before cannot run"
            )

    def _is_as_it_was(self, node: Node) -> bool:
        return node.id in self.before.graph.nodes and essence(self.before.graph[node.id]) == essence(node)

    def _assume(self, term: Term, reason: str) -> None:
        """Goes on as if it were right, so that only this node is left unchecked."""
        self.judge.findings.skip(self.step.origin, reason, [term.node])
        for ref in _refs_of(term.node):
            for was in self.hints[ref][:1]:
                self._agree((ref, was))

    def _counterpart(self, now: Ref, node: Node) -> Ref | None:
        """The nearest of the tensors that it may stand for."""
        hinted, tensor = self.hints[now], self.after.tensors[now]
        if now in self._repairs:
            return self._repairs[now]
        if is_handle(tensor.desc):
            for was in hinted[:1]:
                self._agree((now, was))
            return None
        # Integers stand for floats only with their scale, which a later node applies.
        hinted = [was for was in hinted if _is_float(self.before.tensors[was]) == _is_float(tensor)]
        if self._is_conversion(node):  # it belongs to its reader, as a Cast back restores nothing
            source = self.unconverted(tensor)
            hinted = [
                x
                for x in hinted
                if x not in self._agreed and (source.term in self._fresh or self._follows(x, source))
            ]
        lookalikes = self.step.lookalikes
        if len(hinted) == 1 and lookalikes is None:
            return hinted[0]
        value = self.values.plain(tensor)

        def apart(was: Ref) -> float:
            known = self.before.tensors[was]
            return distance(value, self.values.plain(known)) if self.values.has(known) else math.inf

        errors = {was: apart(was) for was in hinted}
        if lookalikes and not self._is_conversion(node) and min(errors.values(), default=1) > LAST_BITS:
            errors |= {x: error for x in self.hints.if_swapped[now] if (error := apart(x)) < NEAR}
            others = (self._refs[each] for each in lookalikes.of(value) if each in self._refs)
            errors |= {x: error for x in others if x not in self._agreed and (error := apart(x)) <= LAST_BITS}
        return min(errors, key=errors.__getitem__, default=None)

    def _follows(self, was: Ref, source: TermOutput) -> bool:
        """Whether the earlier graph computes it from this tensor, as it does a Relu that a range replaces."""
        return any(ref and self.before.tensors[ref] == source for ref in self.before.graph[was.node].inputs)

    def _test(self, pair: Pair, at: int) -> Suspect | None:
        """Gives what speaks against the pair, or else makes it agree."""
        tensor, known = self.after.tensors[pair[0]], self.before.tensors[pair[1]]
        if self._repairs.get(pair[0]) == pair[1]:
            self._accept_as_wrong(pair)
            return None
        if not (self.values.has(tensor) and self.values.has(known)):
            nodes = [known.term.node]
            self.judge.findings.skip(
                self.step.origin, "no values reach it, as a node before cannot run", nodes
            )
            self._agree(pair)
            return None
        actual, expected = self.values.plain(tensor), self.values.plain(known)
        doubt = self.doubts.get(pair[0]) if tensor.term in self._fresh else None
        if doubt and doubt.is_excused and not doubt.is_out_of_range:  # as a mask is that other layers take
            doubt = None
        if doubt and doubt.is_out_of_range:
            found = self._after_violation(doubt, pair, at, actual, expected)
        elif doubt and not self._may_have_healed(doubt, pair, actual, expected):
            self.suspects.append(Suspect(pair, at, doubt.error))
            found = doubt
        else:
            found = self._compare(doubt, pair, at, actual, expected)
        if found:
            self._tested[pair] = found
        if found and at == pair[0].node:
            self.doubts[pair[0]] = found
        return found

    def _compare(self, doubt: Suspect | None, pair: Pair, at: int, new: Value, old: Value) -> Suspect | None:
        check = self.check_for(self.after.tensors[pair[0]], pair[1])
        fault = self.judge.fault(check, self.values.read, [new])
        if fault and doubt and doubt.is_hidden and distance(new, old) <= CLEARLY_WRONG:
            self._blame_hidden(doubt, pair)  # its small error has grown until these inputs show it
            return None
        if fault and fault.kind is not Kind.ROUNDING:
            has_faded = doubt and not doubt.is_hidden and not fault.violation
            # Equal values of another dtype are wholly wrong, or no later tensor could be any nearer.
            error = max_relative_error(new, old) or float(fault.kind is Kind.DESCRIPTOR_MISMATCH)
            self.suspects.append(Suspect(pair, at, error, None if has_faded else fault))
            return replace(doubt, error=self.suspects[-1].error) if doubt and has_faded else self.suspects[-1]
        if hidden := self.judge.hidden_fault(check, self.values.read, thoroughly=doubt is not None):
            if doubt and not doubt.is_hidden:  # these inputs happen to hide it, and nothing makes up for it
                return replace(doubt, error=0)
            # A later node may make up for it, as a Min does for a Relu in the place of a Clip.
            first = doubt.fault if doubt and doubt.fault else hidden
            suspect = Suspect(pair, at, 0, first, is_hidden=True)
            if len(check.new) <= FEW_NODES:
                return suspect
            self._blame_hidden(suspect, pair)
            return None
        if doubt and doubt.fault and doubt.fault.check.new and not is_telling(old):
            self._note_doubtful(doubt.fault, old)
        self._accept(Region(check, pair, distance(new, old)))
        return None

    def _note_doubtful(self, fault: Fault, agreed: Value) -> None:
        """An ArgMax or a mask gives the same for many values, so its agreeing proves little."""
        desc = fault.claim.old.desc
        if fault.kind is Kind.WRONG_REWRITE and desc and desc.dtype.is_float and np.size(agreed):
            reason = f"{fault.claim.old.name} {fault.message}, which later nodes hide on these inputs"
            self.judge.findings.skip(self.step.origin, reason, [term.node for term in fault.check.old])

    def _may_have_healed(self, doubt: Suspect, pair: Pair, actual: Value, expected: Value) -> bool:
        if doubt.is_hidden or max_relative_error(actual, expected) < min(doubt.error, 1) / COLLAPSE:
            return True
        tensor = self.after.tensors[pair[0]]
        if distance(actual, expected) >= 1 or not _is_small(tensor, self._fresh):
            return False
        check = self.check_for(tensor, pair[1])  # rounding to fewer bits would hide a collapse
        return is_quantized(check) or Lowering.of(self.judge.context, check, self.values.read) is not None

    def _after_violation(self, doubt: Suspect, pair: Pair, at: int, new: Value, old: Value) -> Suspect | None:
        assert doubt.fault and doubt.fault.violation
        violation, error = doubt.fault.violation, unmasked_distance(new, old)
        is_in_range = _is_finite(new) and _is_finite(old, violation.largest)
        if error <= max(self.judge.context.tolerance, violation.rounding):
            self._accept(Region(self.check_for(self.after.tensors[pair[0]], pair[1]), pair, error))
            return None
        if violation.kind is not Kind.OVERFLOW or not is_in_range:
            return doubt
        node, was = self.after.tensors[pair[0]].term.node, self.before.graph[pair[1].node]
        if (node.op, node.attrs) != (was.op, was.attrs) and not self._is_conversion(node):
            return self._compare(None, pair, at, new, old)  # a mask before it must not take the blame
        self.dead_end = replace(doubt, pair=pair, at=at)
        return doubt

    def _accept(self, region: Region) -> None:
        self.regions.append(region)
        inside = {term.node.id for term in region.check.new}
        for suspect in self.suspects if region.pair[0] in self.doubts else ():
            suspect.is_excused |= suspect.at in inside
        self._agree(region.pair)

    def _accept_as_wrong(self, pair: Pair) -> None:
        check = self.check_for(self.after.tensors[pair[0]], pair[1])
        self.regions.append(Region(check, pair, math.inf, Kind.WRONG_REWRITE))
        self._agree(pair)

    def _blame_hidden(self, suspect: Suspect, pair: Pair) -> None:
        assert suspect.fault is not None
        self.judge.blame(suspect.fault, is_hidden=True)
        self._tested.pop(pair, None)
        self._agree(pair)

    def _agree(self, pair: Pair) -> None:
        now, was = pair
        self.equal[pair] = None
        self._agreed.add(was)
        if now not in self.after.tensors or self.after.tensors[now].term in self._fresh:
            self.after.tensors[now] = self.before.tensors[was]
            self.doubts.pop(now, None)

    def _doubt(self, node: Node, suspect: Suspect) -> None:
        """Of several, a tensor keeps the one that is hardest to make up for."""
        is_of_values = not suspect.is_hidden and not (
            suspect.fault and suspect.fault.kind is Kind.DESCRIPTOR_MISMATCH
        )
        if node.op in ("Shape", "Size") and is_of_values:  # that its sizes agree must not excuse it
            return
        for ref in _refs_of(node):
            known = self.doubts.get(ref, suspect)
            self.doubts[ref] = min(
                known, suspect, key=lambda x: (x.is_excused, x.is_hidden, x.is_out_of_range, x.error)
            )

    def _is_conversion(self, node: Node) -> bool:
        was = self.before.graph.nodes.get(node.id)
        return node.op in CONVERSIONS and (was is None or was.op != node.op)

    def unconverted(self, tensor: TermOutput) -> TermOutput:
        """The tensor before the conversions that the step has put in."""
        while tensor.term in self._fresh and self._is_conversion(tensor.term.node):
            tensor = tensor.term.reads[0]
        return tensor

    def _traits(self, term: Term) -> Trait:
        return self.judge.context.registry.traits(term.node, term.descs)

    def harm(self, dead_end: Suspect) -> str:
        """What became of the tensor at a dead end."""
        now, was = (
            run.tensors[ref] for run, ref in zip((self.after, self.before), dead_end.pair, strict=True)
        )
        return f"{was.name} {describe(self.values.plain(now), self.values.plain(was))}"


def _refs_of(node: Node) -> list[Ref]:
    return [Ref(node.id, index) for index in range(len(node.tensor_names))]


def _is_float(tensor: TermOutput) -> bool:
    return tensor.desc is not None and tensor.desc.dtype.is_float


def _is_finite(value: Value, limit: float = math.inf) -> bool:
    is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fV"
    return not is_float or bool(np.all(np.abs(floats(value)) < limit))


def _is_small(tensor: TermOutput, inside: set[Term]) -> bool:
    terms = [tensor.term]
    for term in terms:  # the list grows while it is read
        terms += {each.term for each in term.reads if each.term in inside}.difference(terms)
        if len(terms) > MOST_LOSSY:
            return False
    return True


def _deaths(nodes: Sequence[Node], results: Sequence[Ref]) -> dict[int, Sequence[Ref]]:
    """By a node's place, the tensors that no later node reads, not even through a conversion."""
    last: dict[int, int] = {ref.node: len(nodes) for ref in results}
    for place, node in reversed(list(enumerate(nodes))):
        end = last.get(node.id, place) if node.op in CONVERSIONS else place
        for ref in filter(None, node.inputs):
            last[ref.node] = max(last.get(ref.node, 0), end)
    deaths = defaultdict(list)
    for id, place in last.items():
        deaths[place].append(Ref(id))
    return dict(deaths)
