"""Runs a graph once, and each rewrite's check as soon as its tensors are there."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from compiler_core.execute.interpreter import Observer
from compiler_core.execute.step_interpreters import MismatchError, check_shapes
from compiler_core.ir import Graph, Node
from compiler_core.metadef import Registry, Trait, Value
from compiler_core.support.errors import PasslensError, UnsupportedError

from ..findings import WRONG_INFERER, Origin, StepChange
from ..regions.comparator import Comparator, Fault
from ..regions.entries import Entry, Recording
from ..regions.judge import Judge
from ..regions.terms import Check, Claim, Term, TermOutput, terms_of
from ..regions.values import run_region
from ..report import Kind
from .check_plan import CheckPlan, Visit

RELABEL = "use_current_opset"  # a node that means the same in the current opset computes what it did


class Sweep:
    def __init__(
        self, judge: Judge, graph: Graph, origin: Origin, entry: Entry, builtin: Registry | None = None
    ) -> None:
        """With `builtin`, an op that a plug-in has replaced is compared with the one that it replaced."""
        self._recording = Recording(judge.context, graph, origin, entry)
        self.judge, self.builtin = judge.within(self._recording.context), builtin
        self.findings, self.values = judge.findings, self._recording.run.values
        self.observer: Observer | None = None  # it sees the nodes of the first graph

    def run(
        self, changes: Sequence[StepChange], progress: Callable[[float], None] = lambda share: None
    ) -> dict[str, Value]:
        """Checks the changes that follow the graph. Gives those of its outputs that it can compute."""
        first = self._recording.run
        units = _schedule(CheckPlan(first.graph, first.terms, first.tensors, changes), first.terms)
        results = [first.tensors[ref] for ref in first.graph.results]
        for done, unit in enumerate(self.values.in_turn(units, results)):
            self.judge.context.cancel.check()
            progress(done / len(units))
            if not self.findings.could_be_first(unit.origin):
                continue
            if all(map(self.values.has, unit.reads)):
                self._do(unit)
            elif not isinstance(unit, Term) and not self.findings.culprit:
                self.findings.skip(unit.origin, "no values reach its rewrites, as a node before cannot run")
        return {} if self.findings.culprit and self.values.failures else first.outputs()

    def _do(self, unit: Term | Check | Visit) -> None:
        try:
            if isinstance(unit, Term):
                self._compute(unit)
            elif isinstance(unit, Check):
                self._check(unit)
            else:
                self._visit(unit)
        except MismatchError as error:
            self._mismatch(unit.origin, error)
        except PasslensError as error:
            term = unit if isinstance(unit, Term) else unit.holder if isinstance(unit, Visit) else None
            self.findings.skip(unit.origin, str(error), [term.node] if term else [])

    def _mismatch(self, origin: Origin, error: MismatchError) -> None:
        tensor = error.node.tensor_names[error.output]
        self.findings.blame(
            origin, Kind.DESCRIPTOR_MISMATCH, str(error), [error.node], tensor, advice=WRONG_INFERER
        )

    def _compute(self, term: Term) -> None:
        outputs, is_first = list(map(self.values.read, term.tensors.values())), term.origin.rewrite < 0
        if self.observer and is_first:
            self.observer(term.node, self.values.arguments(term), outputs)
        for node, origin in term.redescribed:
            try:
                descs = (*(node.outputs or ()), *(term.node.outputs or ()))
                if all(desc is None or desc.format.is_plain for desc in descs):
                    check_shapes(node, outputs[: 1 if node.op != term.node.op else None])
            except MismatchError as error:
                self._mismatch(origin, error)
        if self.builtin and is_first and self._is_replaced(term.node):
            self._compare_with_builtin(term, self.builtin)

    def _compare_with_builtin(self, term: Term, builtin: Registry) -> None:
        """The claim is turned round: the built-in op must give what the plug-in's gave."""
        as_builtin = replace(term)
        ends = [TermOutput(as_builtin, index) for index, name in enumerate(term.node.tensor_names) if name]
        claims = [Claim(end, end, TermOutput(term, end.output)) for end in ends]
        check = Check(term.origin, [as_builtin], [as_builtin], claims)
        context = replace(self.judge.context, registry=builtin)
        if fault := Comparator(context, check, self.values.read).disagreement():
            node, name = term.node, fault.claim.old.name
            message = f"the plug-in's {node.op} is not the built-in one: {name} {fault.message}"
            advice = f"Fix `evaluate` of the plug-in's {node.op}."
            self.findings.blame(term.origin, fault.kind, message, [node], name, advice=advice)

    def _check(self, check: Check) -> None:
        nodes, context, read = [term.node for term in check.old], self.judge.context, self.values.read
        if any(term.node.outputs is None for term in (*check.old, *check.new)):
            self.findings.skip(check.origin, "the graph is not valid in the middle of the step", nodes)
            return
        try:
            fault = self.judge.fault(check, read)
        except (MismatchError, UnsupportedError):
            raise
        except PasslensError as error:
            run_region(context.interpreter(), *check.side(old=True), read)
            fault = Fault(
                Kind.WRONG_REWRITE, check, read, check.claims[0], f"can no longer be computed: {error}"
            )
        if fault is None:
            if check.origin.rule != RELABEL and (hidden := self.judge.hidden_fault(check, read)):
                self.judge.blame(hidden, is_hidden=True, lead=self._suspect(check))
        elif any(Trait.RANDOM in context.registry.traits(each.node, each.descs) for each in check.new):
            self.findings.skip(check.origin, "the new nodes draw other random numbers", nodes)
        else:
            self.judge.blame(fault, lead=self._suspect(check))

    def _suspect(self, check: Check) -> str:
        """A right rule gives wrong numbers if the op that it makes is computed wrongly."""
        inner = (each for term in check.new for body in term.node.bodies.values() for each in body.walk())
        for node in filter(self._is_replaced, (*(term.node for term in check.new), *inner)):
            return f"Look first at the plug-in's {node.op}, which the new nodes use."
        return ""

    def _is_replaced(self, node: Node) -> bool:
        ours, builtin = self.judge.context.registry.native.get(node.op), self.builtin
        if builtin is None or ours is None or type(ours) is type(builtin.native.get(node.op)):
            return False
        return builtin.find(node.op, node.opset) is not None

    def _visit(self, visit: Visit) -> None:
        holder, body = visit.holder, visit.holder.node.attrs[visit.body]
        before = replace(visit.origin, rewrite=-1, rule=None)
        is_relabelled = all(each.origin.rule == RELABEL for each in visit.changes)
        if not CheckPlan(body, *terms_of(body, before), visit.changes).tasks:
            return
        judge = (
            replace(self.judge, findings=self.findings.apart(), probes=False) if is_relabelled else self.judge
        )
        for entry, inner in self._recording.visits(holder, visit.body, judge):
            Sweep(inner, body, before, entry).run(visit.changes)
        if is_relabelled:
            self.findings.adopt(judge.findings)


def _schedule(plan: CheckPlan, first: Sequence[Term]) -> list[Term | Check | Visit]:
    """The first graph's nodes, the tasks, and those later nodes whose results a task reads."""
    needed = {*first, *(tensor.term for task in plan.tasks for tensor in task.reads)}
    for term in reversed(plan.terms):
        if term in needed:
            needed.update(tensor.term for tensor in term.reads)
    terms = [term for term in plan.terms if term in needed and term.node.is_operator]

    def place(unit: Term | Check | Visit) -> int:
        return unit.place if isinstance(unit, Term) else max((t.term.place for t in unit.reads), default=0)

    return sorted([*terms, *plan.tasks], key=place)
