"""Ops that share a `fusion_scope` are one kernel, and so become one FusedKernel with them in its body."""

from collections import defaultdict
from collections.abc import Iterator

from compiler_core.ir import Graph, Node
from compiler_core.ir.names import Names

from ..fused_kernels import KernelGroup, fuse_groups

SCOPE = "fusion_scope"


def fuse_scopes(graph: Graph, ids: Iterator[int], names: Names) -> Graph:
    scopes: dict[int, list[Node]] = defaultdict(list)
    for node in graph.operators:
        if isinstance(scope := node.attrs.get(SCOPE), int) and scope >= 0:
            scopes[scope].append(node)
    groups = [
        KernelGroup(names.take(f"{members[0].name}/kernel"), f"{SCOPE} {scope}", members)
        for scope, members in scopes.items()
        if len(members) > 1
    ]
    return fuse_groups(graph, groups, ids, names)
