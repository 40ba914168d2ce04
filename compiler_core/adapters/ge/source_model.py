"""Joins GE's graphs to the ONNX model that they were made from."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count, groupby

from onnx import ModelProto

from compiler_core.ir import Graph, Node
from compiler_core.metadef import Code, Diagnostic, Severity
from compiler_core.support.errors import PasslensError

from ..steps import ExternalStep
from .names import NameSplitter

MOST_NAMED = 3


def names_in_ge(graph: Graph, model: ModelProto | None) -> dict[str, str]:
    """Our name for each operator, by GE's. They differ where a node has none, as each makes one up."""
    numbers = count()
    unnamed = {
        next(iter(node.output), ""): f"{node.op_type}_{next(numbers)}"
        for node in (model.graph.node if model else ())
        if not node.name
    }
    nested = {
        node.name: node.name for node in graph.walk() if node.is_operator and node.id not in graph.nodes
    }
    return nested | {unnamed.get(next(iter(x.tensor_names), ""), x.name): x.name for x in graph.operators}


def folded_between(members: Sequence[Node], graph: Graph) -> list[Node]:
    """The nodes that a kernel's name leaves out, such as a BatchNorm between a Conv and its Relu."""
    inside, users = {node.id for node in members if node.id in graph.nodes}, graph.users
    between = (
        id for each in inside for id in users[each] if id not in inside and inside.issuperset(users[id])
    )
    return [graph[id] for id in sorted(set(between)) if users[id]]


def traced_to(names: Mapping[str, str], stages: Sequence[ExternalStep], title: str) -> list[ExternalStep]:
    """The stages, with each op's origins as names of the source's nodes."""
    traced, strangers = [], []
    for _, group in groupby(stages, lambda stage: stage.graph_name):
        own = [(stage, _Tracer(names)) for stage in group]
        graphs = [stage.graph and tracer.graph(stage.graph) for stage, tracer in own]
        if not any(tracer.found for _, tracer in own):  # such as the graph that sets the variables
            strangers.append(own[0])
            continue
        for (stage, tracer), graph in zip(own, graphs, strict=True):
            found = (
                *stage.diagnostics,
                *(_unknown_ops(tracer.unknown, title) if stage is own[-1][0] else ()),
            )
            traced.append(stage._replace(graph=graph, diagnostics=found, is_traced=True))
    if not traced:
        stage, tracer = strangers[0]
        raise PasslensError(
            f"{getattr(stage.model, 'name', stage.name)} was not made from {title}: its ops are called "
            f"{_some(tracer.unknown)}, and that model's {_some(list(names))}"
        )
    return traced


class _Tracer:
    def __init__(self, names: Mapping[str, str]) -> None:
        self._names, self._splitter = names, NameSplitter(names)
        self.unknown: list[str] = []
        self.found = 0

    def graph(self, graph: Graph, counts: bool = True) -> Graph:
        return replace(graph, nodes={node.id: self._node(node, counts) for node in graph})

    def _node(self, node: Node, counts: bool) -> Node:
        if not node.is_operator or not node.origins:
            return node
        members = (each for name in (*node.origins, node.name) for each in self._splitter.split(name))
        origins = tuple(dict.fromkeys(self._names[each.node] for each in members if each.node))
        is_kernel = node.op == "FusedKernel"
        self.found += bool(origins)
        self.unknown += [node.name] if counts and not origins and (is_kernel or not node.bodies) else []
        bodies = {name: self.graph(body, not is_kernel) for name, body in node.bodies.items()}
        return replace(node, origins=origins, attrs={**node.attrs, **bodies})


def _unknown_ops(names: Sequence[str], title: str) -> list[Diagnostic]:
    message = f"no node of {title} is named as the origin of {_some(names)}"
    hint = "GE may have made them, or the model has changed since it was converted."
    return [Diagnostic(Code.UNKNOWN_ORIGIN, message, hint=hint, severity=Severity.WARNING)] if names else []


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(names[:MOST_NAMED]) + more
