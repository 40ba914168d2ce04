"""The later graph with some of its regions restored from the earlier one.

    x ─► [ Quantize ─► MatMulInteger ─► Mul ] ─► Add         as it is
    x ─► [ MatMul                           ] ─► Add         with that region restored

The same node on the same inputs is the same term in every hybrid. So the tensors of one hybrid serve the
next up to where they differ, and only what lies after a change runs again.
"""

from collections.abc import Collection, Mapping, Sequence

from compiler_core.execute.step_interpreters import restored, unpacked
from compiler_core.ir import CONSTANT, INPUT, Node, Ref, TensorDesc
from compiler_core.metadef import Value

from ..localise.alignment import Pair, Region
from ..regions.lowering import is_float_cast
from ..regions.terms import Term, TermOutput, upstream
from ..regions.values import Values
from .survey import Survey


class Hybrids:
    def __init__(self, survey: Survey) -> None:
        self.survey, self.graph, self.context = survey, survey.step.graph, survey.judge.context
        self._terms: dict[tuple[int, tuple[TermOutput | None, ...]], Term] = {}
        self._anchors = dict(reversed(survey.equal.keys()))  # the first of each
        self.inputs = [self._term(node, (), ()) for node in self.graph.input_nodes]

    def results(self, regions: Collection[Region], tidy: bool = False) -> list[TermOutput]:
        """With `tidy`, a conversion that only undoes the one before it is left out with that one."""
        survey, chosen = self.survey, {each.pair: each for each in regions}
        later: dict[Ref, TermOutput] = {}
        earlier: dict[TermOutput, TermOutput] = {}  # for each of the earlier graph's that the later has too

        def settle(pair: Pair) -> TermOutput:
            tensor = self._restored(chosen[pair], earlier) if pair in chosen else later[pair[0]]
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
        return [results[id] for id in self.graph.outputs]

    def _restored(self, region: Region, earlier: Mapping[TermOutput, TermOutput]) -> TermOutput:
        own: dict[TermOutput, TermOutput] = {}
        for old in region.check.old:
            inputs = [x and (own.get(x) or earlier.get(x, x)) for x in old.inputs]
            own |= zip(
                old.tensors.values(), self._term(old.node, old.descs, inputs).tensors.values(), strict=True
            )
        result = region.check.claims[0].old
        return own.get(result) or earlier.get(result, result)

    def _term(
        self, node: Node, descs: Sequence[TensorDesc | None], inputs: Sequence[TermOutput | None]
    ) -> Term:
        key = id(node), tuple(inputs)
        if key not in self._terms:
            if node.op == "Cast" and inputs[0]:  # it takes whatever comes
                descs = [inputs[0].desc]
            self._terms[key] = Term(node, descs, inputs, self.survey.step.origin)
        return self._terms[key]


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
        """With `keep`, its tensors stay for the hybrids that follow. One that cannot run has no outputs."""
        graph, values, results = self.hybrids.graph, self._values, self.hybrids.results(regions, tidy)
        needed = upstream(results, values)
        if keep:
            every = upstream(results)
            for term in {each.term for each in self._kept}.difference(every):
                values.forget(term)
            self._kept = [TermOutput(term, 0) for term in every]
        for term in values.in_turn(needed, [*results, *self._kept]):
            values.compute(term)
        outputs = {
            node.attrs["name"]: unpacked(restored(values.read(x), x.desc, desc), desc)
            for node, x in zip(graph.output_nodes, results, strict=True)
            for desc in graph.input_descs(node)
            if values.has(x)
        }
        for term in {each.term for each in results}.difference(each.term for each in self._kept):
            values.forget(term)
        return outputs
