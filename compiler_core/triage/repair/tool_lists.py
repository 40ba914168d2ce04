"""The restored regions, as the list that the user's own converter or quantiser takes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from compiler_core.execute.distances import distance
from compiler_core.ir import CONSTANT, DType, Graph, Node

from ..findings import source_names
from ..localise.outcomes import Region
from ..regions.lowering import Lowering
from ..regions.quantization import is_quantized
from ..report import Kind
from .ranking import Ranking, names_of

MATTERS = 0.1  # of the square of the tolerance
CAST_PAIRS = (
    "Some of these nodes are neighbours, and a converter may round to float16 between them. To undo that, "
    "wrap its result in onnxruntime.transformers.onnx_model.OnnxModel, and call "
    "remove_cascaded_cast_nodes(), remove_useless_cast_nodes() and topological_sort()."
)
UNNAMED = (
    "Some of these nodes have no name in the source's file, so a converter cannot find them. "
    "`passlens export SOURCE --after import -o NAMED.onnx` writes a copy with these names to convert."
)


@dataclass(frozen=True)
class ToolList:
    keyword: str
    names: tuple[str, ...]
    note: str = ""

    @property
    def lines(self) -> list[str]:
        return [*filter(None, [self.note]), f"{self.keyword}={list(self.names)!r}"]


def tool_list(
    ranking: Ranking, regions: Collection[Region], in_file: Collection[str] | None
) -> ToolList | None:
    """`in_file` are the names of nodes in the source's file, if known. None if no region was lowered."""
    survey = ranking.hybrids.survey
    graph, context = survey.before.graph, survey.judge.context
    names, notes = {name for region in regions for name in names_of(region)}, list[str]()
    right = (each.check for each in regions if each.kind is not Kind.WRONG_REWRITE)
    if any(is_quantized(each.check) for each in regions):
        keyword = "nodes_to_exclude"
        for region in regions:
            matters = ranking.harms.get(region, 0) > MATTERS * context.tolerance**2
            names.update(_for_quantizer(region, graph, matters))
    elif any(Lowering.of(context, check, survey.values.read) for check in right):
        keyword = "node_block_list"
        names.update(name for region in regions for name in _for_converter(region, in_file or ()))
        notes += [CAST_PAIRS] if _has_neighbours(names, graph) else []
        names.update(x.name for x in graph.operators if _casts_to_float(x))
    else:
        return None
    if in_file is not None and any(x.name in names and x.name not in in_file for x in graph.operators):
        notes.append(UNNAMED)
    return ToolList(keyword, _in_order(names, graph), " ".join(notes))


def _for_quantizer(region: Region, graph: Graph, matters: bool) -> Iterator[str]:
    """What ONNX Runtime's quantisers need beside its names. Only if it `matters` may that cost weights."""
    ops = {term.node.op for term in region.check.new}
    if "MatMulInteger" in ops:  # it has made a MatMul of each Gemm, under another name
        yield from (f"{term.node.name}_MatMul" for term in region.check.old if term.node.op == "Gemm")
    elif "QuantizeLinear" in ops:  # a tensor is quantised if its maker or any of its readers is
        makers = [graph[x.term.node.id] for x in region.check.leaves(old=True) if not x.term.is_fixed]
        readers = [graph[id] for node in makers for id in graph.users[node.id]]
        nodes = (node for node in (*makers, *readers) if node.is_operator)
        yield from source_names(node for node in nodes if matters or not _has_weights(node, graph))


def _has_weights(node: Node, graph: Graph) -> bool:
    return any(graph[id].op == CONSTANT and graph[id].weight.desc.rank > 1 for id in node.predecessors)


def _for_converter(region: Region, in_file: Collection[str]) -> Iterator[str]:
    """A converter keeps the initializers of a blocked node, but rounds a Constant or Identity before it."""
    for term in region.check.old:
        yield from [term.node.name] if term.node.op == "Identity" else ()
    for node in (leaf.term.node for leaf in region.check.leaves(old=True)):
        if node.op == CONSTANT and node.name in in_file and _is_changed_by_rounding(node):
            yield node.name


@np.errstate(all="ignore")
def _is_changed_by_rounding(constant: Node) -> bool:
    value = constant.weight.load(keep=False)
    return constant.weight.desc.dtype is DType.FLOAT32 and distance(value.astype(np.float16), value) > 0


def _casts_to_float(node: Node) -> bool:
    """onnxconverter-common leaves such a Cast as it is, which is only valid if it is blocked."""
    return node.op == "Cast" and node.attrs["to"] == DType.FLOAT32.code


def _has_neighbours(names: Collection[str], graph: Graph) -> bool:
    listed = (node for node in graph if node.name in names)
    return any(graph[id].name in names for node in listed for id in node.predecessors)


def _in_order(names: Collection[str], graph: Graph) -> tuple[str, ...]:
    places = {node.name: place for place, node in enumerate(graph.walk())}
    return tuple(sorted(names, key=lambda name: (places.get(name, len(places)), name)))
