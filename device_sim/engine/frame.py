"""One run of a program in the engine. It counts each tensor's readers, so that L2 can let the dead go."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import simpy

from compiler_core.backend.kv_cache import APPENDS
from compiler_core.backend.variants import runs_kernel
from compiler_core.ir import Node, Ref
from compiler_core.program import Program

from ..cache import Cache
from ..host import known_bytes
from ..timing import Kernel, Traffic


@dataclass
class Frame:
    program: Program
    depth: int = 0
    repeats: int = 1
    caller: int | None = None  # the run that started it
    done: list[simpy.Event] = field(default_factory=list)  # by task; the value is the index of its run
    roots: Mapping[Ref, Ref] = field(default_factory=dict)
    uses: Counter[Ref] = field(default_factory=Counter)  # how many kernels are still to read each tensor

    def tensors_read(self, node: Node) -> list[Ref | None]:
        return [ref and self.roots.get(ref, ref) for ref in node.inputs]

    def traffic(self, kernel: Kernel, node: Node, l2: Cache, spill: float) -> Traffic:
        """Plays a kernel's reads and writes on L2."""
        tensors, graph = self.tensors_read(node), self.program.graph
        self.uses.subtract(filter(None, tensors))
        reads = {ref: nbytes for ref, nbytes in zip(tensors, kernel.reads, strict=True) if ref}
        missed = sum(
            l2.missing(ref, nbytes) * (spill if _is_fresh(graph[ref.node]) else 1)
            for ref, nbytes in reads.items()
        )
        for ref in reads:
            if not self.uses[ref]:
                l2.drop(ref)
        written = sum(l2.put(ref, nbytes) for ref, nbytes in reads.items() if self.uses[ref])
        for output, desc in enumerate(node.outputs or ()):
            nbytes = known_bytes(desc)
            if APPENDS in node.attrs:  # the earlier tokens stay in DRAM
                nbytes = min(nbytes, kernel.written // len(node.tensor_names))
            written += l2.put(Ref(node.id, output), nbytes, is_result=True)
        return Traffic(missed, written * spill)


def _is_fresh(producer: Node) -> bool:
    """Whether all of its results were written in this run, so that L2 may have kept some by chance."""
    return runs_kernel(producer) and APPENDS not in producer.attrs
