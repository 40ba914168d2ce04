"""Runs a graph once, and each check as soon as its tensors are there. Dead tensors are freed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ..execute.buffers import Buffers
from ..execute.distances import floats
from ..execute.interpreter import Observer
from ..execute.step_interpreters import Descs, MismatchError, StepInterpreter, check_shapes, loaded, restored
from ..ir import CONSTANT, INPUT, OUTPUT, Graph, Node
from ..ir.calls import current_prefix, under_prefix
from ..metadef import Registry, Trait, Value
from ..support.errors import PasslensError, UnsupportedError
from .check_plan import Check, CheckPlan, Claim, Term, TermOutput, Visit, upstream
from .comparator import Comparator, Fault, TriageContext, run_region
from .entries import Entry, Recording
from .findings import WRONG_INFERER, Origin, StepChange, TriageFindings
from .report import Kind

Unit = Term | Check | Visit
RELABEL = "use_current_opset"


class Sweep:
    def __init__(
        self, context: TriageContext, findings: TriageFindings, builtin: Registry | None = None
    ) -> None:
        """With `builtin`, an op that a plug-in has replaced is compared with the one that it replaced."""
        self.context, self.findings, self.builtin = context, findings, builtin
        self.observer: Observer | None = None  # it sees the nodes of the first graph
        self._values: dict[Term, list[Value]] = {}

    def run(
        self,
        graph: Graph,
        origin: Origin,
        changes: Sequence[StepChange],
        inputs: Sequence[Value],
        progress: Callable[[float], None] = lambda share: None,
        buffers: Buffers | None = None,
    ) -> list[Value] | None:
        """Checks the changes that follow `graph`. Gives its outputs, or None if it cannot run."""
        plan = CheckPlan(graph, origin, changes)
        self._recording = Recording(self.context, graph, Entry(inputs, current_prefix(), buffers or {}))
        self.context = self._recording.context
        self._values = {plan.first[id]: [value] for id, value in zip(graph.inputs, inputs, strict=True)}
        results = [tensor for id in graph.outputs for tensor in plan.first[id].inputs if tensor]
        units = _schedule(plan)
        readers = Counter(tensor.term for unit in units for tensor in _reads(unit))
        readers.update(tensor.term for tensor in results)
        interpreter = self.context.interpreter()
        for done, unit in enumerate(units):
            self.context.cancel.check()
            progress(done / len(units))
            reads = _reads(unit)
            if all(map(self._has, reads)):
                self._do(unit, interpreter)
            elif not isinstance(unit, Term) and not self.findings.culprit:
                self.findings.skip(unit.origin, "no values reach its rewrites, as a node before cannot run")
            readers.subtract(tensor.term for tensor in reads)
            for term in (*(tensor.term for tensor in reads), unit):
                if isinstance(term, Term) and not readers[term]:
                    self._values.pop(term, None)
        return [self._read(tensor) for tensor in results] if all(map(self._has, results)) else None

    def _has(self, tensor: TermOutput) -> bool:
        return tensor.term in self._values or tensor.term.node.op == CONSTANT

    def _read(self, tensor: TermOutput) -> Value:
        node = tensor.term.node
        return loaded(node.weight) if node.op == CONSTANT else self._values[tensor.term][tensor.output]

    def _arguments(self, term: Term) -> list[Value]:
        pairs = zip(term.inputs, term.descs, strict=True)
        return [each and restored(self._read(each), each.desc, desc) for each, desc in pairs]

    def _do(self, unit: Unit, interpreter: StepInterpreter) -> None:
        if not self.findings.could_be_first(unit.origin):
            return
        try:
            if isinstance(unit, Term):
                self._compute(unit, interpreter)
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

    def _compute(self, term: Term, interpreter: StepInterpreter) -> None:
        inputs = self._arguments(term)
        outputs = self._values[term] = interpreter.run_node(term.node, term.descs, inputs)
        if self.observer and term.origin.rewrite < 0:
            self.observer(term.node, inputs, outputs)
        for node, origin in term.redescribed:
            try:
                if all(desc is None or desc.format.is_plain for desc in _descs(node, term.node)):
                    check_shapes(node, outputs[: 1 if node.op != term.node.op else None])
            except MismatchError as error:
                self._mismatch(origin, error)
        if (
            self.builtin
            and term.origin.rewrite < 0
            and is_replaced(term.node, self.context.registry, self.builtin)
        ):
            self._compare_with_builtin(term, self.builtin)

    def _compare_with_builtin(self, term: Term, builtin: Registry) -> None:
        """The claim is turned round: the built-in op must give what the plug-in's gave."""
        as_builtin = replace(term)
        outputs = [index for index, name in enumerate(term.node.tensor_names) if name]
        claims = [
            Claim(TermOutput(as_builtin, index), TermOutput(as_builtin, index), TermOutput(term, index))
            for index in outputs
        ]
        comparator = Comparator(
            replace(self.context, registry=builtin),
            Check(term.origin, [as_builtin], [as_builtin], claims),
            self._read,
        )
        if fault := comparator.disagreement():
            node, name = term.node, term.node.tensor_names[fault.claim.old.output]
            message = f"the plug-in's {node.op} is not the built-in one: {name} {fault.message}"
            advice = f"Fix `evaluate` of the plug-in's {node.op}."
            self.findings.blame(term.origin, fault.kind, message, [node], name, advice=advice)

    def _check(self, check: Check) -> None:
        nodes = [term.node for term in check.old]
        if any(term.node.outputs is None for term in (*check.old, *check.new)):
            self.findings.skip(check.origin, "the graph is not valid in the middle of the step", nodes)
            return
        try:
            fault = Comparator(self.context, check, self._read).fault()
        except (MismatchError, UnsupportedError):
            raise
        except PasslensError as error:
            run_region(self.context.interpreter(), check.old, [each.old for each in check.claims], self._read)
            fault = Fault(Kind.WRONG_REWRITE, check.claims[0], f"can no longer be computed: {error}")
        if fault is None:
            if any(
                each.known.term.node.is_operator and _is_all_nan(self._read(each.known))
                for each in check.claims
            ):
                self.findings.skip(check.origin, "on these inputs the source gives only NaN there", nodes)
        elif any(Trait.RANDOM in self.context.registry.traits(each.node, each.descs) for each in check.new):
            self.findings.skip(check.origin, "the new nodes draw other random numbers", nodes)
        else:
            self._blame(check, fault)

    def _blame(self, check: Check, fault: Fault) -> None:
        old, new, origin = fault.claim.old, fault.claim.new, check.origin
        nodes = [term.node for term in upstream([old], set(check.old))] or [old.term.node]
        name = old.term.node.tensor_names[old.output]
        message = f"after {origin.rule}, {name} {fault.message}"
        shown = new.term.node if new.term in check.new else old.term.node
        self.findings.blame(origin, fault.kind, message, nodes, name, shown, lead=self._suspect(check))

    def _suspect(self, check: Check) -> str:
        """A right rule gives wrong numbers if the op that it makes is computed wrongly."""
        for node in (each for term in check.new for each in (term.node, *_inner(term.node))):
            if self.builtin and is_replaced(node, self.context.registry, self.builtin):
                return f"Look first at the plug-in's {node.op}, which the new nodes use."
        return ""

    def _visit(self, visit: Visit) -> None:
        holder = visit.holder
        body = holder.node.attrs[visit.body]
        if not CheckPlan(body, visit.origin, visit.changes).tasks:
            return
        samples = self._recording.reaching(holder.node, holder.descs, self._arguments(holder), body)
        if not samples and _changes_a_computation(visit):
            self.findings.skip(visit.origin, never_runs(visit.body), [holder.node])
        before = replace(visit.origin, rewrite=-1, rule=None)
        for entry in samples:
            with under_prefix(entry.prefix):
                Sweep(self.context, self.findings).run(
                    body, before, visit.changes, entry.inputs, buffers=entry.buffers
                )


def _changes_a_computation(task: Check | Visit) -> bool:
    """A node that only gets the current opset, in which it means the same, computes what it did."""
    if isinstance(task, Check):
        return task.origin.rule != RELABEL
    inner = CheckPlan(task.holder.node.attrs[task.body], task.origin, task.changes).tasks
    return any(map(_changes_a_computation, inner))


def never_runs(body: str) -> str:
    return f"the {body} was changed, but does not run on these inputs"


def is_replaced(node: Node, registry: Registry, builtin: Registry) -> bool:
    ours = registry.native.get(node.op)
    if ours is None or type(ours) is type(builtin.native.get(node.op)):
        return False
    return builtin.find(node.op, node.opset) is not None


def _inner(node: Node) -> list[Node]:
    return [each for body in node.bodies.values() for each in body.walk()]


def _descs(*nodes: Node) -> Descs:
    return [desc for node in nodes for desc in node.outputs or ()]


def _is_all_nan(value: Value) -> bool:
    if not isinstance(value, np.ndarray) or not value.size or value.flat[0] == value.flat[0]:
        return False
    return bool(np.isnan(floats(value)).all())


def _reads(unit: Unit) -> list[TermOutput]:
    return [tensor for tensor in unit.inputs if tensor] if isinstance(unit, Term) else unit.reads


def _schedule(plan: CheckPlan) -> list[Unit]:
    """The first graph's nodes, the tasks, and those later nodes whose results a task reads."""
    needed = {*plan.first.values(), *(tensor.term for task in plan.tasks for tensor in task.reads)}
    for term in reversed(plan.terms):
        if term in needed:
            needed.update(tensor.term for tensor in term.inputs if tensor)
    terms = [term for term in plan.terms if term in needed and term.node.op not in (INPUT, CONSTANT, OUTPUT)]

    def place(unit: Unit) -> int:
        return unit.place if isinstance(unit, Term) else max((t.term.place for t in unit.reads), default=0)

    units: list[Unit] = [*terms, *plan.tasks]
    return sorted(units, key=place)
