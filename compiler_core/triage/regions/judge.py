"""Gives the verdict on one region: compares it, sees that it was exercised, and words what is wrong."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from compiler_core.execute.distances import distance
from compiler_core.ir import Graph, Node
from compiler_core.metadef import Value
from compiler_core.support.errors import PasslensError

from ..findings import TriageFindings
from ..report import Kind
from .changes import what_changed
from .comparator import Comparator, Fault
from .lowering import Lowering, is_float_cast
from .probes import is_idle, probes_for
from .quantization import is_quantized
from .terms import Check, Term, TermOutput, descs_of, upstream
from .values import Read, TriageContext, run_region

CLEARLY_WRONG = 1e-3  # on made-up values, a smaller distance is not held against a region
FEW_NODES = 12  # above this, those that only compute sizes are left out of a culprit
DRAWS = 16


@dataclass
class Judge:
    context: TriageContext
    findings: TriageFindings
    probes: bool = True  # whether regions are tried on inputs of their own too
    _probed: set[Any] = field(default_factory=set)  # the kinds of region that have passed

    def within(self, context: TriageContext, findings: TriageFindings | None = None) -> "Judge":
        return replace(self, context=context, findings=findings or self.findings)

    def fault(self, check: Check, read: Read, results: Sequence[Value] | None = None) -> Fault | None:
        return Comparator(self.context, check, read).fault(results)

    def hidden_fault(self, check: Check, read: Read, thoroughly: bool = False) -> Fault | None:
        """For a region that agrees on the real tensors. Of those that are alike, one is probed."""
        if not self.probes:
            return None
        idle = [claim for claim in check.claims if is_idle(read(claim.known), claim.known)]
        kind = _kind_of(check)
        is_new = not self.findings.hidden and (thoroughly or kind not in self._probed)
        if not idle and (not is_new or not _can_be_probed(check)):
            return None
        if (lowering := Lowering.of(self.context, check, read)) and lowering.keeps_the_nodes:
            return None
        for what, values in probes_for(check, read, self.context.registry, DRAWS if thoroughly else 0):
            try:
                probe = Comparator(self.context, check, lambda x: values[x] if x in values else read(x), True)  # noqa: B023
                fault = self._clear_fault(probe)
            except PasslensError:  # the region was not made for these
                continue
            if fault:
                return replace(fault, message=f"{fault.message}, on {what} inputs of its own")
            self._probed.add(kind)
            idle = [claim for claim in idle if is_idle(probe.old[claim], claim.known)]
        if idle:
            nodes = [term.node for term in check.old]
            self.findings.skip(check.origin, "on these inputs the source is all NaN or empty there", nodes)
        return None

    def _clear_fault(self, probe: Comparator) -> Fault | None:
        check = probe.check
        results = run_region(self.context.interpreter(), *check.side(old=False), probe.read)
        pairs = zip(results, map(probe.old.__getitem__, check.claims), strict=True)
        if all(distance(new, old) <= CLEARLY_WRONG for new, old in pairs):
            return None
        fault = probe.fault(results)
        return fault if fault and fault.kind is Kind.WRONG_REWRITE else None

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
    return [term for term in old if len(old) <= FEW_NODES or not _computes_sizes(term.node)] or old


def _computes_sizes(node: Node) -> bool:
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

    return check.origin.rule, tuple(map(summary, check.old)), tuple(map(summary, check.new))
