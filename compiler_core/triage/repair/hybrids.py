"""The later graph with some of its regions restored from the earlier one.

    x ─► [ Quantize ─► MatMulInteger ─► Mul ] ─► Add         as it is
    x ─► [ MatMul                           ] ─► Add         with that region restored

The same node on the same inputs is the same term in every hybrid. So the tensors of one hybrid serve the
next up to where they differ, and only what lies after a change runs again.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from compiler_core.execute.step_interpreters import restored, unpacked
from compiler_core.ir import CONSTANT, INPUT, Node, Ref, TensorDesc
from compiler_core.ir.dims import shapes_conflict
from compiler_core.metadef import Value
from compiler_core.metadef.validation import validate_node

from ..localise.outcomes import Pair, Region
from ..regions.lowering import is_float_cast
from ..regions.terms import Term, TermOutput, upstream
from ..regions.values import Values
from .survey import Survey

CHECKPOINT_EVERY = 16  # nodes, where a graph is one long chain


class Hybrids:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.graph, self.context = survey, survey.step.graph, survey.judge.context
        self._terms: dict[tuple[int, tuple[TermOutput | None, ...]], Term] = {}
        self._anchors = dict(reversed(survey.equal.keys()))  # the first of each
        self.inputs = [self._term(node, (), ()) for node in self.graph.input_nodes]
        self._lost = [x for x in survey.before.graph.output_nodes if x.id not in self.graph.nodes]
        self.output_nodes = [*self.graph.output_nodes, *self._lost]

    def results(self, regions: Collection[Region], tidy: bool = False) -> list[TermOutput]:
        """With `tidy`, a conversion that only undoes the one before it is left out with that one."""
        survey, chosen = self.survey, {each.pair: each for each in regions}
        later: dict[Ref, TermOutput] = {}
        earlier: dict[TermOutput, TermOutput] = {}  # for each of the earlier graph's that the later has too

        def settle(pair: Pair) -> TermOutput:
            check = chosen[pair].check if pair in chosen else None
            tensor = self._restored(check.old, check.claims[0].old, earlier) if check else later[pair[0]]
            earlier.setdefault(survey.before.tensors[pair[1]], tensor)
            return tensor

        def read(node: Node, port: int, now: Ref) -> TermOutput:
            was = survey.expected.get(node.id, {}).get(port)
            return settle((now, was)) if was and (now, was) in survey.equal else later[now]

        results: dict[int, TermOutput] = {}
        for node in survey.nodes:
            inputs = [now and read(node, port, now) for port, now in enumerate(node.inputs)]
            if node.id in self.graph.outputs and inputs[0]:
                results[node.id] = inputs[0]
                continue
            term = self._term(node, self.graph.input_descs(node), inputs)
            later |= {Ref(node.id): same} if (same := _same_as(term, tidy)) else term.tensors
            for ref in filter(self._anchors.__contains__, term.tensors):
                later[ref] = settle((ref, self._anchors[ref]))
        for node in self._lost:
            was = survey.before.tensors[next(filter(None, node.inputs))]
            missing = set(upstream([was])).difference(each.term for each in earlier)
            results[node.id] = self._restored(upstream([was], missing), was, earlier)
        return [results[node.id] for node in self.output_nodes]

    def promised(self, output: Node) -> TensorDesc | None:
        """What the later graph gives there, or what it claims to if it is not valid."""
        graph = self.survey.before.graph if output in self._lost else self.graph
        return graph.input_descs(output)[0] or next(iter(output.declared), None)

    def _restored(
        self, terms: Sequence[Term], result: TermOutput, earlier: Mapping[TermOutput, TermOutput]
    ) -> TermOutput:
        """These terms of the earlier graph, made to read the hybrid's tensors."""
        own: dict[TermOutput, TermOutput] = {}
        for old in terms:
            inputs = [x and (own.get(x) or earlier.get(x, x)) for x in old.inputs]
            own |= zip(
                old.tensors.values(), self._term(old.node, old.descs, inputs).tensors.values(), strict=True
            )
        return own.get(result) or earlier.get(result, result)

    def _term(
        self, node: Node, descs: Sequence[TensorDesc | None], inputs: Sequence[TermOutput | None]
    ) -> Term:
        key = id(node), tuple(inputs)
        if key not in self._terms:
            if node.op == "Cast" and inputs[0]:  # it takes whatever comes
                descs = [inputs[0].desc]
            if node.is_operator and _is_stale(node, descs, inputs):
                descs = [each and each.desc for each in inputs]
                node = validate_node(replace(node, outputs=None, declared=()), descs, self.context.registry)[
                    0
                ]
            self._terms[key] = Term(node, descs, inputs, self.survey.step.origin)
        return self._terms[key]


def _is_stale(node: Node, descs: Sequence[TensorDesc | None], inputs: Sequence[TermOutput | None]) -> bool:
    """Whether it was inferred from what a faulty region gave, which has now been restored."""
    shapes = (
        (x.desc.shape, desc.shape) for x, desc in zip(inputs, descs, strict=True) if x and x.desc and desc
    )
    return node.outputs is None or any(shapes_conflict(*each) for each in shapes)


def _same_as(term: Term, tidy: bool) -> TermOutput | None:
    """The tensor that a node merely hands on."""
    if term.node.op in (INPUT, CONSTANT) or not term.node.outputs or not term.reads:
        return None
    source, inner, dtype = term.reads[0], term.reads[0].term, term.node.desc().dtype
    if term.node.op == "Identity" or (is_float_cast(term) and source.desc and source.desc.dtype is dtype):
        return source if source.desc and source.desc.dtype is dtype else None
    is_requantized = (inner.node.op, term.node.op) == ("DequantizeLinear", "QuantizeLinear")
    undoes = (
        inner.reads[1:] == term.reads[1:]
        if is_requantized
        else tidy and all(map(is_float_cast, (term, inner)))
    )
    first = inner.reads[0] if undoes else None
    return first if first and first.desc and first.desc.dtype is dtype else None


class HybridRuns:
    """Hybrids on one set of inputs."""

    def __init__(self, hybrids: Hybrids, inputs: Mapping[str, Value]) -> None:
        self.hybrids, self._values = hybrids, Values(hybrids.context.interpreter)
        self._kept: list[TermOutput] = []
        for term in hybrids.inputs:
            value, desc = inputs[term.node.attrs["name"]], TermOutput(term, 0).desc
            is_plain = desc is not None and not desc.container
            self._values.give(term, [restored(value, TensorDesc.of(value), desc) if is_plain else value])

    def outputs(
        self, regions: Collection[Region], tidy: bool = False, keep: bool = False
    ) -> dict[str, Value]:
        """With `keep`, the hybrids that follow start from its tensors. One that cannot run has no outputs."""
        values, results = self._values, self.hybrids.results(regions, tidy)
        needed = upstream(results, values)
        if keep:
            self._keep(_checkpoints(results))
        for term in values.in_turn(needed, [*results, *self._kept]):
            values.compute(term)
        outputs = {
            node.attrs["name"]: unpacked(restored(values.read(x), x.desc, desc), desc)
            for node, x in zip(self.hybrids.output_nodes, results, strict=True)
            for desc in [self.hybrids.promised(node) or x.desc]
            if values.has(x)
        }
        for term in {each.term for each in results}.difference(each.term for each in self._kept):
            values.forget(term)
        return outputs

    def _keep(self, terms: Collection[Term]) -> None:
        for term in {each.term for each in self._kept}.difference(terms):
            self._values.forget(term)
        self._kept = [TermOutput(term, 0) for term in terms]


def _checkpoints(results: Sequence[TermOutput]) -> list[Term]:
    """Where the graph forks, as a residual connection does. All tensors would not fit in memory."""
    terms = upstream(results)
    readers = Counter(source for term in terms for source in {each.term for each in term.reads})
    return [x for x in terms if readers[x] != 1 or not (x.is_fixed or x.node.id % CHECKPOINT_EVERY)]
