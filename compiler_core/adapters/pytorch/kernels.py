"""Draws each kernel that Inductor has generated as one node, with the ops that it computes inside.

Inductor's own list of a kernel's ops is loose. A cheap op may be computed again in several kernels, and is
drawn in the first. A list may also reach back past a library call, or skip a view.
"""

from collections.abc import Callable, Iterable, Iterator

from compiler_core.ir import Graph
from compiler_core.ir.names import Names

from ..fused_kernels import KernelGroup, fuse_groups
from .graphs import FxGraph
from .recording import Change


def with_kernels(
    graph: Graph, fx: FxGraph, change: Change, ids: Iterator[int], names: Names
) -> tuple[Graph, dict[str, str]]:
    """Also gives each kernel's code, by its node's name."""

    def operators(listed: Iterable[str]) -> set[int]:
        return {fx.nodes[name].id for name in listed if name in fx.nodes and fx.nodes[name].is_operator}

    groups, code, taken = [], {}, operators(change.library_calls)
    for kernel in change.kernels:
        if inside := _convex(graph, operators(kernel["nodes"]) - taken, taken):
            name = names.take(str(kernel["name"]))
            groups.append(KernelGroup(name, name, [node for node in graph if node.id in inside]))
            code[name] = _without_wrapper(str(kernel["code"]))
            taken |= inside
    return fuse_groups(graph, groups, ids, names), code


def _convex(graph: Graph, listed: set[int], taken: set[int]) -> set[int]:
    """So that no path leaves the kernel and enters it again."""

    def upstream(ids: set[int]) -> set[int]:
        return _reached(ids, lambda id: graph[id].predecessors)

    def between(ids: set[int]) -> set[int]:
        return upstream(ids) & _reached(ids, graph.users.__getitem__)

    return between(listed - upstream(between(listed) & taken))


def _reached(start: set[int], neighbours: Callable[[int], Iterable[int]]) -> set[int]:
    found, waiting = set(start), list(start)
    while waiting:
        new = set(neighbours(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def _without_wrapper(definition: str) -> str:
    """The C++ or Triton source stands in a string, in a call that compiles it."""
    parts = definition.split("'''")
    return (parts[1] if len(parts) == 3 else definition).strip("\n")
