"""One run of a program in the engine. It counts each tensor's readers, so that L2 can let the dead go."""

from collections import Counter
from dataclasses import dataclass, field

import simpy

from compiler_core.backend.kv_cache import APPENDS
from compiler_core.backend.views import written_parts
from compiler_core.ir import Node, Ref
from compiler_core.program import Program
from compiler_core.target import CUBE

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
    roots: dict[Ref, Ref] = field(default_factory=dict)
    uses: Counter[Ref] = field(default_factory=Counter)  # how many kernels are still to read each tensor

    def tensors_read(self, node: Node) -> list[Ref]:
        return [part for ref in node.inputs if ref for part in self._parts(ref)]

    def _parts(self, ref: Ref) -> list[Ref]:
        return written_parts(self.roots.get(ref, ref), self.program.graph, self.roots)

    def _bytes_read(self, kernel: Kernel, node: Node) -> dict[Ref, int]:
        """What it reads of a join is spread over the parts."""
        reads: dict[Ref, int] = {}
        for ref, nbytes in zip(node.inputs, kernel.reads, strict=True):
            parts = self._parts(ref) if ref else []
            if len(parts) < 2:
                reads |= dict.fromkeys(parts, nbytes)
                continue
            sizes = [known_bytes(self.program.graph.desc(part)) or 1 for part in parts]
            total = sum(sizes)
            reads |= {part: nbytes * size // total for part, size in zip(parts, sizes, strict=True)}
        return reads

    def traffic(self, kernel: Kernel, node: Node, l2: Cache, spill: float) -> Traffic:
        """Plays a kernel's reads and writes on L2. `spill` discounts what passes between cube kernels."""
        spill = spill if kernel.unit == CUBE else 1
        reads, graph = self._bytes_read(kernel, node), self.program.graph
        self.uses.subtract(self.tensors_read(node))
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
    """Whether a cube kernel wrote all of its results in this run."""
    return (
        producer.placement is not None and producer.placement.unit == CUBE and APPENDS not in producer.attrs
    )
