"""Turns subgraphs into what ONNX has: local functions, whose weights are further arguments.

    CallSubgraph(x, prefix="layer0.")   ──►   Call(x, layer0.w, layer0.b)

Each call gets a copy of the body. The copies are alike, so the model stores one function for them all.
"""

import itertools
from dataclasses import replace

from ..ir import CONSTANT, INPUT, Graph, Node, Ref
from ..ir.graph import in_order
from ..ir.handles import BUFFER, CALL_SUBGRAPH, SUBGRAPH, SubgraphDesc
from ..ir.weights import WeightPerCall
from ..support.errors import PasslensError


def with_functions(graph: Graph) -> Graph:
    for node in graph.walk():
        if node.op == BUFFER:
            raise PasslensError(
                f"ONNX has no buffers, so {node.name} cannot be exported. "
                "Pass its contents in as an input, and out as an output."
            )
    if not any(node.op == SUBGRAPH for node in graph):
        return graph
    return _Expansion(graph).graph(graph, "")


class _Expansion:
    def __init__(self, graph: Graph) -> None:
        self.bodies: dict[str, Graph] = {x.name: x.attrs["body"] for x in graph if x.op == SUBGRAPH}
        self.ids = itertools.count(1 + max(node.id for node in graph.walk()))
        # Weights that have become arguments, and move out of a calling body too.
        self.lifted: set[int] = set()

    def graph(self, graph: Graph, prefix: str) -> Graph:
        """The graph without handles, and with the weights of this prefix where it is not a function's own."""
        handles = {node.id for node in graph if node.op == SUBGRAPH or _is_handle(node)}
        nodes: dict[int, Node] = {}
        for node in (node for node in graph if node.id not in handles):
            inputs = tuple(ref for ref in node.inputs if not ref or ref.node not in handles)
            if node.op == CALL_SUBGRAPH:
                call, weights = self._call(replace(node, inputs=inputs), prefix)
                nodes |= {each.id: each for each in (*weights, call)}
            else:
                bodies = {name: self._nested(body, prefix) for name, body in node.bodies.items()}
                captures = node.captures - (len(node.inputs) - len(inputs))
                nodes[node.id] = replace(node.with_attrs(**bodies), inputs=inputs, captures=captures)
        return replace(graph, nodes=nodes, inputs=tuple(id for id in graph.inputs if id in nodes))

    def _nested(self, body: Graph, prefix: str) -> Graph:
        """A branch or a loop keeps its weights, so functions that hold one differ from call to call."""
        body = self.graph(body, prefix)
        own = {x.id: x.with_attrs(value=x.weight.at(prefix)) for x in body if x.op == CONSTANT}
        return replace(body, nodes={**body.nodes, **own})

    def _call(self, node: Node, outer: str) -> tuple[Node, list[Node]]:
        name, own = node.attrs["subgraph"], node.attrs.get("prefix", "")
        body, weights, parameters = self.graph(self.bodies[name], outer + own), [], {}
        for each in body:
            if each.op == CONSTANT and (isinstance(each.weight, WeightPerCall) or each.id in self.lifted):
                label = own + each.name.removeprefix(f"{name}/")
                weight = each.weight.at(outer + own)
                weights.append(
                    replace(
                        each, id=next(self.ids), name=label, tensor_names=(label,), attrs={"value": weight}
                    )
                )
                parameters[each.id] = replace(each, op=INPUT, attrs={"name": each.name, "desc": each.desc()})
        body = replace(body, nodes=in_order({**body.nodes, **parameters}), inputs=(*body.inputs, *parameters))
        self.lifted.update(each.id for each in weights)
        inputs = (*node.inputs, *(Ref(each.id) for each in weights))
        return replace(node, op="Call", inputs=inputs, attrs={"function": name, "body": body}), weights


def _is_handle(node: Node) -> bool:
    return node.op == INPUT and isinstance(node.attrs.get("desc"), SubgraphDesc)
