"""Gives the verdict on one region: compares it, sees that it was exercised, and words what is wrong."""

from collections.abc import Iterable, Sequence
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
from .probes import is_idle, probes_for
from .quantization import is_quantized
from .terms import Check, Term, descs_of, upstream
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
    ) -> None:
        """`more` is added to the message. `region` is a larger one, if only that shows the fault."""
        check, claim = fault.check, fault.claim
        if violation := fault.violation:
            tensor, terms = violation.tensor, [violation.tensor.term, *filter(None, [violation.reader])]
            harm = f"; as a result {claim.old.name} {fault.message}" if claim.old != tensor else ""
            harm = harm if fault.message else ""
            message = f"{tensor.name} {violation.what}{harm}"
        else:
            tensor, terms = claim.old, upstream([claim.old], set(check.old))
            terms = guilty_among(terms) if check.may_lower else terms or [claim.old.term]
            message = f"{what_changed(check, self.context.registry)}: {tensor.name} {fault.message}"
        shown = claim.new.term if claim.new.term in check.new else claim.old.term
        findings = self.findings.apart() if is_hidden else self.findings
        message, nodes = "; ".join([message, *more]), [term.node for term in terms]
        evidence = region or check, fault.read
        findings.blame(check.origin, fault.kind, message, nodes, tensor.name, shown.node, "", lead, evidence)
        if is_hidden:
            self.findings.hidden = self.findings.hidden or findings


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
