"""GE's fused kernels, in both of their forms, each as one FusedKernel.

While GE compiles, the ops of a kernel share a `fusion_scope`. Later they are one op, which has the type of
the first and the names of all of them joined.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from compiler_core.ir import INPUT, OUTPUT, Graph, Node, Ref
from compiler_core.ir.names import Names

from ..fused_kernels import KernelGroup, fuse_groups
from .names import NameSplitter
from .ops import DOMAIN
from .records import OFFSETS, ORIGIN_TENSORS

SCOPE, PASS, ORIGIN_TYPES = "fusion_scope", "pass_name", "_datadump_original_op_types"
_OF_COMPILED_OPS = (OFFSETS, "_tbe_kernel_name", "tvm_magic", "tvm_blockdim", "_is_compiled_fusion_op")
_ONLY_NAMES = {"inner edges": "not known, as GE keeps only the names and the order of a kernel's ops"}


def fuse_kernels(graph: Graph, ids: Iterator[int], names: Names, types: Mapping[str, str]) -> Graph:
    """`types` are the ops of the nodes that earlier stages or the source have had, by name."""
    nodes = {node.id: _opened(node, graph, ids, names, types) for node in graph}
    return _fuse_scopes(replace(graph, nodes=nodes), ids, names)


def own_op(node: Node) -> Node:
    """The op as GE wrote it, which for a compiled kernel stands first in its body."""
    return (
        node.attrs["body"].operators[0]
        if node.op == "FusedKernel" and _ONLY_NAMES.keys() <= node.attrs.keys()
        else node
    )


def _fuse_scopes(graph: Graph, ids: Iterator[int], names: Names) -> Graph:
    """Each partition counts its scopes from 1, so only neighbours that are not yet compiled share one."""
    import networkx as nx  # slow to import

    scopes = {
        node.id: scope
        for node in graph.operators
        if isinstance(scope := node.attrs.get(SCOPE), int) and scope >= 0
        if not any(name in node.attrs for name in _OF_COMPILED_OPS)
    }
    edges = [
        (ref.node, id)
        for id in scopes
        for ref in graph[id].inputs
        if ref and scopes.get(ref.node) == scopes[id]
    ]
    leaders = {id: min(part) for part in nx.connected_components(nx.Graph(edges)) for id in part}
    members: dict[int, list[Node]] = defaultdict(list)
    for node in (node for node in graph if node.id in leaders):
        members[leaders[node.id]].append(node)
    groups = [
        KernelGroup(names.take("".join(node.name for node in each)), f"{SCOPE} {scopes[leader]}", each)
        for leader, each in members.items()
    ]
    return fuse_groups(graph, groups, ids, names)


def _member_names(node: Node) -> list[str]:
    """Empty unless it is a compiled kernel of several ops."""
    if not node.is_operator or not (node.attrs.get(PASS) or node.attrs.get("_is_compiled_fusion_op")):
        return []
    members = [each.name for each in NameSplitter(node.origins).split(node.name)]
    if not members and len(node.origins) > 1:  # the name is in another form, such as one that was cut short
        members = list(node.origins)
    return members if len(members) > 1 else []


def _opened(node: Node, graph: Graph, ids: Iterator[int], names: Names, types: Mapping[str, str]) -> Node:
    if not (members := _member_names(node)) or node.bodies or not node.tensor_names:
        return node
    node = replace(node, scope=tuple(filter(None, members[0].split("/")[:-1])))
    listed = node.attrs.get(ORIGIN_TYPES)
    own = zip(node.origins, listed, strict=False) if isinstance(listed, tuple) else ()
    ops = {name: DOMAIN + str(type) for name, type in own}
    ports = [_port(next(ids), names.take(f"{node.name}/in{n}"), graph, x) for n, x in enumerate(_reads(node))]
    inputs = tuple(Ref(port.id) for port in ports)
    chain = [replace(node, id=next(ids), name=names.take(members[0]), inputs=inputs, after=(), outputs=())]
    for name in members[1:]:
        op = ops.get(name) or types.get(name) or DOMAIN + name.rpartition("/")[2].replace(".", "_")
        chain.append(Node(next(ids), names.take(name), op, outputs=(), after=(chain[-1].id,)))
    chain = [
        replace(each, tensor_names=(), origins=(name,) * (name in node.origins), scope=node.scope)
        for each, name in zip(chain, members, strict=True)
    ]
    folded = tuple(name for name in node.origins if name not in members)  # as a BatchNorm is into a Conv
    chain[0] = replace(chain[0], origins=(*chain[0].origins, *folded))
    chain[-1] = replace(chain[-1], tensor_names=node.tensor_names, outputs=node.outputs)
    body = _body(str(node.attrs.get(PASS, "")), ports, chain, ids, names)
    attrs = {name: node.attrs[name] for name in (PASS, ORIGIN_TENSORS) if name in node.attrs}
    kernel = replace(node, op="FusedKernel", inputs=tuple(_reads(node)))
    return replace(kernel, attrs={"body": body, **attrs, **_ONLY_NAMES})


def _reads(node: Node) -> list[Ref]:
    return list(filter(None, node.inputs))


def _port(id: int, name: str, graph: Graph, ref: Ref) -> Node:
    tensor, desc = graph[ref.node].tensor_names[ref.output], graph.desc(ref)
    return Node(id, name, INPUT, (), {"name": tensor, "desc": desc}, (tensor,), (desc,))


def _body(
    title: str, ports: Sequence[Node], chain: Sequence[Node], ids: Iterator[int], names: Names
) -> Graph:
    last = chain[-1]
    outputs = [
        Node(
            next(ids), names.take(f"{last.name}/out{n}"), OUTPUT, (Ref(last.id, n),), {"name": x}, outputs=()
        )
        for n, x in enumerate(last.tensor_names)
    ]
    nodes = {each.id: each for each in (*ports, *chain, *outputs)}
    return Graph(title, nodes, tuple(each.id for each in ports), tuple(each.id for each in outputs))
