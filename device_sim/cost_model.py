"""A device, as the compiler sees it."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from compiler_core.ir import DType, Graph, Node, TensorDesc
from compiler_core.metadef import Registry
from compiler_core.target import CUBE, LINK, VECTOR, Inputs, KernelChoice, NoKernel, OperandLayout

from .cache import expected_traffic
from .device import Device
from .host import copy_time_us, host_time_us
from .kernels import KernelRegistry, UnsuitableError
from .kernels.fusion import select_fused
from .kernels.selection import Selected, Selector
from .links import COLLECTIVE, ROUNDS, exchange_of
from .timing import Timing, Traffic, core_pools, cores_held, duration_us, time_kernel

FUSED = "FusedKernel"
FEW = 8  # a constant with at most this many elements, such as a list of axes, may decide a kernel's cost


@dataclass
class KernelCounters:
    lookups: int = 0
    creations: int = 0  # the look-ups that had not been seen before
    creation_seconds: float = 0


class CostModel:
    """Answers the passes from the same cost model that the simulator runs. It remembers its answers."""

    def __init__(self, device: Device, registry: Registry, kernels: KernelRegistry) -> None:
        self.device = device
        self.counters = KernelCounters()
        self._selector = Selector(device, registry, kernels)
        self._selected: dict[Hashable, Selected | NoKernel] = {}
        self._layouts: dict[Hashable, Sequence[OperandLayout]] = {}

    @property
    def name(self) -> str:
        return self.device.name

    @property
    def disabled_rules(self) -> frozenset[str]:
        return self.device.disabled_rules

    @property
    def streams(self) -> int:
        return self.device.streams

    def select(self, node: Node, inputs: Inputs) -> Selected | NoKernel:
        """The fastest kernel, with all that the simulator needs to know of it."""
        self.counters.lookups += 1
        if node.placement and node.placement.pinned:
            return self._by_unit(node, inputs).get(node.placement.unit) or NoKernel("its unit has none")
        key = _signature(node, inputs)
        found = self._selected.get(key)
        if found is None:
            start = time.perf_counter()
            found = self._selected[key] = self._create(node, inputs)
            self.counters.creations += 1
            self.counters.creation_seconds += time.perf_counter() - start
        return found

    def kernel_for(self, node: Node, inputs: Inputs) -> KernelChoice | NoKernel:
        if node.op in ROUNDS:
            return self._collective(node, inputs)
        found = self.select(node, inputs)
        return found if isinstance(found, NoKernel) else self._choice(found)

    def kernels_by_unit(self, node: Node, inputs: Inputs) -> Sequence[KernelChoice]:
        return [self._choice(each) for each in self._by_unit(node, inputs).values()]

    def _by_unit(self, node: Node, inputs: Inputs) -> dict[str, Selected]:
        """Empty for a fused kernel, whose parts decide its unit."""
        try:
            return {} if node.op == FUSED else self._selector.by_unit(self._selector.call(node, inputs))
        except UnsuitableError:
            return {}

    def _choice(self, found: Selected) -> KernelChoice:
        kernel, pools = found.kernel, core_pools(self.device)
        shares = {pool: cores / pools[pool] for pool, cores in cores_held(kernel, self.device).items()}
        return KernelChoice(kernel.name, kernel.unit, found.time_us, kernel.workspace_bytes, shares)

    def layouts(self, node: Node, inputs: Inputs) -> Sequence[OperandLayout]:
        key = _signature(node, inputs)
        if key not in self._layouts:
            try:
                self._layouts[key] = tuple(self._selector.layouts(self._selector.call(node, inputs)))
            except UnsuitableError:
                self._layouts[key] = ()
        return self._layouts[key]

    def rate(self, unit: str, dtype: DType) -> float:
        dtypes = {CUBE: self.device.cube.dtypes, VECTOR: self.device.vector.dtypes}
        return 16 / dtype.bits if dtype in dtypes.get(unit, ()) else 0

    def host_time_us(self, node: Node, inputs: Inputs) -> float:
        found = self.select(node, inputs)
        if isinstance(found, NoKernel):  # a kernel for another dtype would still count the arithmetic
            outputs = tuple(map(_as_float32, node.outputs or ()))
            found = self.select(replace(node, outputs=outputs), list(map(_as_float32, inputs)))
        flops = None if isinstance(found, NoKernel) else found.kernel.flops
        return host_time_us(node, inputs, flops, self.device.host)

    def copy_time_us(self, nbytes: int) -> float:
        return copy_time_us(nbytes, self.device.host)

    def prefetch_gain_us(
        self, node: Node, inputs: Inputs, index: int, during: Node, during_inputs: Inputs
    ) -> float:
        user, other = self.select(node, inputs), self.select(during, during_inputs)
        if isinstance(user, NoKernel) or isinstance(other, NoKernel):
            return 0
        device, nbytes = self.device, user.kernel.reads[index]
        crowd = sum(other.kernel.reads) + other.kernel.written
        if nbytes + crowd > device.l2_bytes:  # it would push out what is in use, or be pushed out itself
            return 0
        cold = expected_traffic(user.kernel, {*user.weights, index}, device)
        warm = Traffic(cold.read - nbytes, cold.written)
        won = self._time(user, cold).cycles - self._time(user, warm).cycles
        host = self._time(other, expected_traffic(other.kernel, other.weights, device))
        idle_us = duration_us(host, device) - host.dram_cycles / device.clock_mhz
        needed_us = device.launch_us + nbytes / device.dram_bytes_per_cycle / device.clock_mhz
        return won / device.clock_mhz - max(needed_us - idle_us, 0)

    def _collective(self, node: Node, inputs: Inputs) -> KernelChoice | NoKernel:
        try:
            self._selector.call(node, inputs)
        except UnsuitableError as error:
            return NoKernel(str(error))
        exchange = exchange_of(node, list(filter(None, inputs)), self.device)
        return KernelChoice(COLLECTIVE, LINK, self.device.launch_us + exchange.link_us + exchange.vector_us)

    def _time(self, selected: Selected, traffic: Traffic) -> Timing:
        return time_kernel(selected.kernel, self.device, traffic)

    def _create(self, node: Node, inputs: Inputs) -> Selected | NoKernel:
        try:
            call = self._selector.call(node, inputs)
            if node.op == FUSED:
                return select_fused(self._selector, call)
            return self._selector.fastest(call, self._selector.factories_for(call))
        except UnsuitableError as error:
            return NoKernel(str(error))


def _as_float32(desc: TensorDesc | None) -> TensorDesc | None:
    return replace(desc, dtype=DType.FLOAT32) if desc and desc.dtype.is_float else desc


def _signature(node: Node, inputs: Inputs) -> Hashable:
    """All that a kernel can depend on. The layers of a model repeat, so most signatures do."""
    attrs = tuple(
        (name, _body_signature(value) if node.op == FUSED else None)
        if isinstance(value, Graph)
        else (name, value)
        for name, value in node.attrs.items()
    )
    return (
        node.op,
        node.opset,
        attrs,
        tuple(map(_desc_key, inputs)),
        tuple(map(_desc_key, node.outputs or ())),
    )


def _body_signature(body: Graph) -> Hashable:
    position = {id: index for index, id in enumerate(body.nodes)}
    return tuple(
        (
            _signature(node, ()) if node.is_operator else tuple(map(_desc_key, node.outputs or ())),
            tuple(ref and (position[ref.node], ref.output) for ref in node.inputs),
        )
        for node in body
    )


def _desc_key(desc: TensorDesc | None) -> Hashable:
    if desc is None:
        return None
    value = desc.constant
    few = value.tobytes() if value is not None and value.size <= FEW else None
    return desc.dtype.code, desc.shape, desc.format, desc.origin.shape, desc.container, few
