"""Gives the verdict on one region: compares it, sees that it was exercised, and words what is wrong."""

from collections.abc import Collection, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from compiler_core.execute.step_interpreters import MismatchError
from compiler_core.ir import Graph, Node
from compiler_core.metadef import Value
from compiler_core.passes.graph.specialize import BIND
from compiler_core.support.errors import PasslensError, UnsupportedError

from ..findings import TriageFindings
from ..report import Kind
from .changes import changed_lookups, what_changed
from .comparator import Comparator, Fault
from .draws import LARGE, MODERATE
from .lowering import Lowering, is_float_cast
from .probes import RegionProbe, is_idle, probes_for
from .quantization import is_quantized
from .terms import Check, Term, TermOutput, descs_of, upstream
from .values import Read, TriageContext, run_region

FEW_NODES = 12  # above this, those that only compute sizes are left out of a culprit


@dataclass
class Judge:
    context: TriageContext
    findings: TriageFindings
    probes: bool = True  # whether regions are tried on inputs of their own too
    free: Collection[int] | None = None  # the ids of the inputs that a user can set; by default, all
    _probed: set[Any] = field(default_factory=set)  # the kinds of region that have passed

    def within(self, context: TriageContext) -> "Judge":
        return replace(self, context=context)

    def nested(self, findings: TriageFindings, is_made_up: bool) -> "Judge":
        """For a nested graph, whose inputs are what the outer one makes them."""
        context = replace(self.context, is_lenient=self.context.is_lenient or is_made_up)
        return replace(self, context=context, findings=findings, free=())

    def probes_of(self, holder: Term, read: Read) -> Iterator[RegionProbe]:
        return (
            probes_for([holder], [holder.reads], read, self.context, self.free) if self.probes else iter(())
        )

    def fault(self, check: Check, read: Read, results: Sequence[Value] | None = None) -> Fault | None:
        return Comparator(self.context, check, read).fault(results)

    def hidden_fault(self, check: Check, read: Read, thoroughly: bool = False) -> Fault | None:
        """For a region that agrees on the real tensors. Of those that are alike, one is probed."""
        if not self.probes or _only_binds_a_branch(check):
            return None
        if lookups := changed_lookups(check, self.context.registry):
            reason = "a table, a tree or an op on text has changed, and a few inputs try little of one"
            self.findings.skip(check.origin, reason, lookups)
        idle = [x for x in check.claims if is_idle(read(x.known), x.known) and not _is_always_empty(x.old)]
        choices, kind = _Choices(check, self.context, read), _kind_of(check)
        is_new = not self.findings.hidden and (thoroughly or kind not in self._probed or choices.untried)
        lowering = Lowering.of(self.context, check, read)
        if (lowering and lowering.keeps_the_nodes) or not (idle or (is_new and _can_be_probed(check))):
            return None
        sides = check.leaves(old=True), check.leaves(old=False)
        for probe in probes_for([*check.old, *check.new], sides, read, self.context, self.free):
            comparator = Comparator(
                probe.context, check, probe.read, is_probe=True, is_usual=probe.size <= LARGE
            )
            try:
                idle = [claim for claim in idle if is_idle(comparator.old[claim], claim.known)]
                fault = _fault_on_probe(comparator, probe.size <= MODERATE and not lowering)
                choices.note(probe.context, probe.read)
            except PasslensError:  # the old region was not made for these
                continue
            if fault:
                return replace(fault, message=f"{fault.message}, on {probe.what} inputs")
            self._probed.add(kind)
        if idle:
            nodes = [term.node for term in check.old]
            self.findings.skip(check.origin, "on these inputs the source is all NaN or empty there", nodes)
        if choices.untried:
            self.findings.skip(
                check.origin, "no input that was tried takes its other branch", choices.untried
            )
        return None

    def blame(
        self,
        fault: Fault,
        is_hidden: bool = False,
        lead: str = "",
        more: Iterable[str] = (),
        region: Check | None = None,
        innocent: Container[int] = (),
        before: Graph | None = None,
    ) -> None:
        """`more` is added to the message. `region` is a larger one, if only that shows the fault.

        `innocent` nodes are in regions that have agreed too, as a mask's are in each attention.
        """
        check, claim = fault.check, fault.claim
        if violation := fault.violation:
            tensor, terms = violation.tensor, [violation.tensor.term, *filter(None, [violation.reader])]
            harm = f"; as a result {claim.old.name} {fault.message}" if claim.old != tensor else ""
            harm = harm if fault.message else ""
            message = f"{tensor.name} {violation.what}{_where_cast(tensor, check)}{harm}"
        else:
            tensor, terms = claim.old, _without_dropped(upstream([claim.old], set(check.old)), check)
            terms = (
                guilty_among([x for x in terms if x.node.id not in innocent] or terms)
                if check.may_lower
                else terms or [claim.old.term]
            )
            message = f"{what_changed(check, self.context.registry)}: {tensor.name} {fault.message}"
        shown = claim.new.term if claim.new.term in check.new else claim.old.term
        findings = self.findings.apart() if is_hidden else self.findings
        message, nodes = "; ".join([message, *more]), [term.node for term in terms]
        if before and not nodes:  # an inserted node may have taken the name of the one that it follows
            nodes = [node for term in check.new if (node := before.find(term.node.name))]
        evidence = region or check, fault.read
        findings.blame(check.origin, fault.kind, message, nodes, tensor.name, shown.node, "", lead, evidence)
        if is_hidden:
            self.findings.hidden = self.findings.hidden or findings


class _Choices:
    """The branches that the old region's Ifs have taken."""

    def __init__(self, check: Check, context: TriageContext, read: Read) -> None:
        open_ifs = (x for x in check.old if x.node.op == "If" and x.descs[0] and x.descs[0].value is None)
        self._old, self._taken = set(check.old), {term: set[bool]() for term in open_ifs}
        self.note(context, read)

    @property
    def untried(self) -> list[Node]:
        return [term.node for term, taken in self._taken.items() if len(taken) < 2]

    def note(self, context: TriageContext, read: Read) -> None:
        for term, taken in self._taken.items():
            ends = term.reads[:1]
            taken.add(
                bool(run_region(context.interpreter(), upstream(ends, self._old), ends, read)[0].item())
            )


def _is_always_empty(tensor: TermOutput) -> bool:
    return tensor.desc is not None and 0 in (tensor.desc.shape or ())


def _only_binds_a_branch(check: Check) -> bool:
    """The If is as it was, but `specialize` has fixed its condition, which leaves no branch untried."""
    old, new = ([x for x in terms if x.node.op == "If"] for terms in (check.old, check.new))
    is_known = all(x.descs[0] and x.descs[0].value is not None for x in new)
    return check.origin.rule == BIND.name and len(old) == len(new) == len(check.old) and is_known


def _fault_on_probe(comparator: Comparator, counts_overflow: bool) -> Fault | None:
    """It raises what the old region raises."""
    check = comparator.check
    if not comparator.old:
        return None
    try:
        fault = comparator.fault()
    except (UnsupportedError, MismatchError):
        raise
    except PasslensError as error:
        comparator.context.cancel.check()  # the old region may have used up the work that a probe is allowed
        return Fault(
            Kind.WRONG_REWRITE, check, comparator.read, check.claims[0], f"can no longer be computed: {error}"
        )
    kinds = (Kind.WRONG_REWRITE, Kind.DESCRIPTOR_MISMATCH, *[Kind.OVERFLOW] * counts_overflow)
    return replace(fault, kind=Kind.WRONG_REWRITE) if fault and fault.kind in kinds else None


def _where_cast(tensor: TermOutput, check: Check) -> str:
    """It is no use to keep a node wide if its result is narrowed straight away."""
    casts = [x.node.name for x in check.new if is_float_cast(x) and x.reads[0] == tensor]
    is_computed = tensor.term.node.is_operator
    return (
        f". {tensor.term.node.name} is wide, but the Cast {casts[0]} after it is not"
        if casts and is_computed
        else ""
    )


def _without_dropped(old: list[Term], check: Check) -> list[Term]:
    """Nodes that only feed the rewritten ones have gone because nothing reads them any more."""
    kept = {x.term for x in check.leaves(old=False) if not x.term.is_fixed}
    is_removal = all(term.node.op == "Identity" for term in check.new)
    if (
        old and is_removal and set(check.leaves(old=False)) <= set(old[-1].reads)
    ):  # as when a branch of a sum is lost
        return old[-1:]
    for term in old:
        if term.is_fixed or any(x.term in kept and not x.term.is_fixed for x in term.reads):
            kept.add(term)
    return [term for term in old if term in kept] if old and old[-1] in kept else old


def guilty_among(old: list[Term]) -> list[Term]:
    """A region that was found by its values may have taken in nodes that have no part in the fault."""
    old = [term for term in old if term.node.op != "Identity"] or old
    return [term for term in old if len(old) <= FEW_NODES or not computes_sizes(term.node)] or old


def computes_sizes(node: Node) -> bool:
    descs = [desc for desc in node.outputs or () if desc]
    return all(x.dtype.is_integer and (x.value is not None or len(x.shape or ()) <= 1) for x in descs)


def _can_be_probed(check: Check) -> bool:
    """Integers clip, and a device's steps have been checked as graphs."""
    is_on_device = any(x.lowered_from or not x.format.is_plain for x in descs_of(check.new))
    return not (is_on_device or is_quantized(check) or any(term.node.placement for term in check.new))


def _kind_of(check: Check) -> Any:
    def summary(term: Term) -> object:
        attrs = [(name, x) for name, x in term.node.attrs.items() if not isinstance(x, Graph)]
        constants = (x.term.node.weight for x in term.reads if x.is_constant)
        scalars = [np.asarray(x.load()).tobytes() for x in constants if x.desc.elements == 1]
        return term.node.op, str(attrs), *scalars, *map(id, term.node.bodies.values())

    makers = tuple(x.term.node.op for x in check.leaves(old=True))  # they may bound what it reads
    return check.origin.rule, makers, tuple(map(summary, check.old)), tuple(map(summary, check.new))
