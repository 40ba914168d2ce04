"""The work that a placed graph makes: kernels, collectives, host nodes, and copies to and from the host."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import pairwise

from compiler_core.backend.kv_cache import is_cache
from compiler_core.backend.variants import AIPP, is_on_device, runs_kernel, uses_links
from compiler_core.backend.views import is_view, view_roots, written_parts
from compiler_core.ir import CONSTANT, OUTPUT, Graph, Node, Ref
from compiler_core.ir.devices import device_of, devices_of
from compiler_core.ir.handles import BUFFER, SUBGRAPH, is_handle
from compiler_core.program import TaskKind
from compiler_core.target import LINK, KernelChoice, Target

from .control_flow import NestedUsage, UsageBySubgraph, is_control_flow, usage_of

FULL = 1.001  # shares are quotients, so a full pool may add up to a little over 1


@dataclass(eq=False)
class Job:
    """A task before it has its events."""

    kind: TaskKind
    name: str
    node: Node
    time_us: float
    needs: list[Job] = field(default_factory=list)
    tensor: Ref | None = None
    nbytes: int = 0
    is_transfer: bool = False
    shares: Mapping[str, float] = field(default_factory=dict)  # of each pool that it holds while it runs
    stream: int = 0
    device: int = 0  # whose streams it may use
    usage: NestedUsage | None = None  # of a branch, a loop or a call


def pool_on(device: int, pool: str) -> str:
    """The name of one device's cores of a kind, or of its link."""
    return f"{pool} of device {device}" if device else pool


def needs_no_task(node: Node) -> bool:
    return not node.is_operator or node.op == BUFFER or is_view(node) or _by_aipp(node) or is_cache(node)


def _by_aipp(node: Node) -> bool:
    return node.placement is not None and node.placement.unit == AIPP


def jobs_of(graph: Graph, target: Target, is_outermost: bool, subgraphs: UsageBySubgraph) -> list[Job]:
    """Each after those that it needs. A tensor is copied once, however many read it on the other side."""
    roots = view_roots(graph)
    jobs: list[Job] = []
    of_node: dict[int, Job] = {}
    copies: dict[Ref, Job] = {}

    def provider(ref: Ref, reader: Node) -> Job | None:
        producer = graph[ref.node]
        needs_no_copy = producer.op == CONSTANT or is_handle(graph.desc(ref))
        if needs_no_copy or is_on_device(producer) == is_on_device(reader):
            return of_node.get(ref.node)
        if ref not in copies:
            copies[ref] = _copy(graph, ref, of_node.get(ref.node), target)
            copies[ref].is_transfer = is_outermost
            jobs.append(copies[ref])
        if reader.op != OUTPUT and ref.node in of_node:  # a task waits at each end, so latency includes it
            copies[ref].is_transfer = False
        return copies[ref]

    for node in graph:
        if node.op == OUTPUT or not needs_no_task(node):
            read = (written_parts(roots.get(ref, ref), graph, roots) for ref in node.inputs if ref)
            needs = [*(provider(ref, node) for parts in read for ref in parts), *map(of_node.get, node.after)]
            if node.op != OUTPUT:
                of_node[node.id] = _work(
                    graph, node, list(dict.fromkeys(filter(None, needs))), target, subgraphs
                )
                jobs.append(of_node[node.id])
    _take_turns(jobs)
    return _subgraphs_first(jobs)


def _subgraphs_first(jobs: list[Job]) -> list[Job]:
    """A subgraph takes no time. But behind a call on the host's stream, it would hold up its own calls."""
    subgraphs = [job for job in jobs if job.node.op == SUBGRAPH]
    others = [job for job in jobs if job.node.op != SUBGRAPH]
    for before, job in pairwise(subgraphs):
        job.needs = list(dict.fromkeys([*job.needs, before]))
    for job in others:
        if job.kind is TaskKind.HOST:
            job.needs = list(dict.fromkeys([*job.needs, *subgraphs[-1:]]))
    return subgraphs + others


def _take_turns(jobs: list[Job]) -> None:
    """A subgraph has one workspace, so no two jobs that may call it run at once."""
    last: dict[str, Job] = {}
    for job in jobs:
        for name in sorted(job.usage.subgraphs) if job.usage else ():
            if name in last and last[name] not in job.needs:
                job.needs.append(last[name])
            last[name] = job


def _work(graph: Graph, node: Node, needs: list[Job], target: Target, subgraphs: UsageBySubgraph) -> Job:
    time_us = node.placement.time_us if node.placement else 0.0
    if uses_links(node):
        devices = devices_of(node)
        shares = {pool_on(device, LINK): 1.0 for device in devices}
        return Job(TaskKind.LINK, node.name, node, time_us, needs, shares=shares, device=devices[0])
    if not runs_kernel(node) and is_control_flow(node):
        usage = usage_of(node, subgraphs)
        return Job(TaskKind.HOST, node.name, node, time_us, needs, device=node.device, usage=usage)
    if not runs_kernel(node):
        return Job(TaskKind.HOST, node.name, node, time_us, needs)
    kernel = target.kernel_for(node, graph.input_descs(node))
    cores = kernel.shares if isinstance(kernel, KernelChoice) else {}
    shares = {pool_on(node.device, pool): share for pool, share in cores.items()}
    return Job(TaskKind.KERNEL, node.name, node, time_us, needs, shares=shares, device=node.device)


def _copy(graph: Graph, ref: Ref, after: Job | None, target: Target) -> Job:
    producer, desc = graph[ref.node], graph.desc(ref)
    kind = TaskKind.TO_HOST if is_on_device(producer) else TaskKind.TO_DEVICE
    nbytes = desc.origin.elements if _by_aipp(producer) else desc.nbytes  # an image travels as uint8
    name, needs = f"{producer.tensor_names[ref.output]} {kind}", [after] if after else []
    time_us = target.copy_time_us(nbytes)
    return Job(kind, name, producer, time_us, needs, ref, nbytes, device=device_of(ref, graph.nodes))
