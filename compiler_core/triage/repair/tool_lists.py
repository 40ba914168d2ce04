"""The restored regions, as the list that the user's own converter or quantiser takes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from compiler_core.ir import Graph, Node

from ..findings import source_names
from ..localise.alignment import Region
from ..regions.lowering import Lowering
from ..regions.quantization import is_quantized
from ..report import Kind
from .ranking import Ranking, names_of

CAST_PAIRS = (
    "Between two of these nodes a tensor is too large for float16, so the converter must put no Casts there. "
    "onnxconverter-common removes them. After ONNX Runtime's converter, call "
    "OnnxModel(model).remove_cascaded_cast_nodes()."
)


@dataclass(frozen=True)
class ToolList:
    keyword: str
    names: tuple[str, ...]
    note: str = ""

    @property
    def lines(self) -> list[str]:
        return [*filter(None, [self.note]), f"{self.keyword}={list(self.names)!r}"]


def tool_list(ranking: Ranking, regions: Collection[Region]) -> ToolList | None:
    """None if no region was lowered, as a wrong rewrite is not for such a list."""
    survey = ranking.hybrids.survey
    graph, names = survey.before.graph, {name for region in regions for name in names_of(region)}
    if any(is_quantized(each.check) for each in regions):
        names.update(name for region in regions for name in _for_quantizer(region, graph))
        return ToolList("nodes_to_exclude", _in_order(names, graph))
    if any(Lowering.of(survey.judge.context, each.check, survey.values.read) for each in regions):
        has_overflow = any(each.kind is Kind.OVERFLOW for each in regions)
        return ToolList("node_block_list", _in_order(names, graph), CAST_PAIRS if has_overflow else "")
    return None


def _for_quantizer(region: Region, graph: Graph) -> Iterator[str]:
    """What ONNX Runtime's quantisers need beside the region's own names."""
    ops = {term.node.op for term in region.check.new}
    if "MatMulInteger" in ops:  # it has made a MatMul of each Gemm, under another name
        yield from (f"{term.node.name}_MatMul" for term in region.check.old if term.node.op == "Gemm")
    elif "QuantizeLinear" in ops:  # a tensor is quantised if its maker or any of its readers is
        makers = [graph[x.term.node.id] for x in region.check.leaves(old=True) if not x.term.is_fixed]
        readers = [graph[id] for node in makers for id in graph.users[node.id]]
        yield from source_names(filter(_is_operator, (*makers, *readers)))


def _is_operator(node: Node) -> bool:
    return node.is_operator


def _in_order(names: Collection[str], graph: Graph) -> tuple[str, ...]:
    places = {node.name: place for place, node in enumerate(graph.walk())}
    return tuple(sorted(names, key=lambda name: (places.get(name, len(places)), name)))
