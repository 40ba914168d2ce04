"""Chooses the kernel for a node: the fastest of those whose factories take it."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from compiler_core.ir import DType, Format, Node, TensorDesc
from compiler_core.ir.handles import is_buffer, opened
from compiler_core.metadef import MetaDef, Registry, Tier, Trait
from compiler_core.target import Inputs, OperandLayout

from ..cache import expected_traffic
from ..device import Device
from ..timing import Kernel, duration_us, time_kernel
from .factory import KernelCall, KernelFactory, UnsuitableError
from .registry import KernelRegistry

NEVER_ON_DEVICE = frozenset({DType.STRING, DType.FLOAT64, DType.COMPLEX64, DType.COMPLEX128})


@dataclass(frozen=True)
class Selected:
    kernel: Kernel
    time_us: float
    weights: tuple[int, ...]  # the inputs that the time assumes to come from DRAM


class Selector:
    def __init__(self, device: Device, registry: Registry, kernels: KernelRegistry) -> None:
        self.device, self._registry, self._kernels = device, registry, kernels
        self._factories: dict[tuple[str, int | None], list[KernelFactory]] = {}

    def call(self, node: Node, inputs: Inputs) -> KernelCall:
        """Raises `UnsuitableError` for what no kernel could take."""
        metadef = self._registry.find(node.op, node.opset)
        if metadef is None:
            raise UnsuitableError(f"{node.op} is not a known op")
        outputs = [desc for desc in node.outputs or () if desc]
        uses_buffers, inputs = any(map(is_buffer, inputs)), [opened(desc) for desc in inputs]
        if not outputs and not uses_buffers:
            raise UnsuitableError("its results have not been inferred")
        for desc in filter(None, (*inputs, *outputs)):
            _require_storable(desc)
        reads = tuple(desc.nbytes if desc else 0 for desc in inputs)
        return KernelCall(node, metadef, inputs, self.device, reads, sum(desc.nbytes for desc in outputs))

    def suitable(self, call: KernelCall) -> list[KernelFactory]:
        """The factories that take the call in some layout."""
        if Trait.RANDOM in self._registry.traits(call.node, call.inputs):
            raise UnsuitableError("it draws random numbers, which only the host does")
        key = call.node.op, call.node.opset
        if key not in self._factories:
            self._factories[key] = self._kernels.find(call.metadef)
        if not self._factories[key]:
            raise UnsuitableError(_why_none(call.metadef))
        found, reasons = [], []
        for factory in self._factories[key]:
            try:
                factory.check(call)
                found.append(factory)
            except UnsuitableError as error:
                reasons.append(str(error))
        if not found:
            raise UnsuitableError(reasons[0])
        return found

    def layouts(self, call: KernelCall) -> list[OperandLayout]:
        """Those of the kernels that the op's schema allows."""
        factories = self.suitable(call)
        offered = [
            (each, layout) for each in factories for layout in each.layouts(call) if _allows(call, layout)
        ]
        preferred = [layout for factory, layout in offered if not factory.is_fallback]
        return list(dict.fromkeys(preferred or [layout for _, layout in offered]))

    def factories_for(self, call: KernelCall) -> list[KernelFactory]:
        """The factories that take the call as it is stored."""
        layout = OperandLayout(tuple(map(_format_of, call.inputs)), _format_of(call.output))
        found = [factory for factory in self.suitable(call) if layout in factory.layouts(call)]
        if not found:
            raise UnsuitableError(
                f"no {call.node.op} kernel takes {', '.join(layout.inputs)} to {layout.output}"
            )
        return found

    def fastest(
        self,
        call: KernelCall,
        factories: Sequence[KernelFactory],
        positions: Sequence[int | None] | None = None,
    ) -> Selected:
        """`positions` says where among a fused kernel's inputs each of the call's own is."""
        found, reasons = [], []
        for factory in factories:
            try:
                kernel = factory.create(call)
            except UnsuitableError as error:
                reasons.append(str(error))
                continue
            calibrated = kernel.calibrated and factory.is_calibrated(call)
            kernel = replace(kernel, name=factory.label + kernel.name, calibrated=calibrated)
            weights = [index if positions is None else positions[index] for index in factory.weights(call)]
            found.append(self.timed(kernel, tuple(each for each in weights if each is not None)))
        if not found:
            raise UnsuitableError(reasons[0])
        return min(found, key=lambda each: each.time_us)

    def by_unit(self, call: KernelCall) -> dict[str, Selected]:
        """The fastest kernel of each unit."""
        found = []
        for factory in self.factories_for(call):
            with suppress(UnsuitableError):
                found.append(self.fastest(call, [factory]))
        return {each.kernel.unit: each for each in sorted(found, key=lambda each: -each.time_us)}

    def timed(self, kernel: Kernel, weights: tuple[int, ...] = ()) -> Selected:
        timing = time_kernel(kernel, self.device, expected_traffic(kernel, weights, self.device))
        return Selected(kernel, duration_us(timing, self.device), weights)


def _require_storable(desc: TensorDesc) -> None:
    if desc.container:
        raise UnsuitableError(f"the device holds only tensors, and no {desc.container[0]}")
    if desc.dtype in NEVER_ON_DEVICE:
        raise UnsuitableError(f"the device does not take {desc.dtype}")
    if not desc.is_static:
        raise UnsuitableError(f"a kernel is tiled at compile time, and the size of {desc} is not known then")


def _why_none(metadef: MetaDef) -> str:
    name = metadef.primitive.name
    if metadef.tier is Tier.FALLBACK:
        return f"{name} is a fallback op, which has no kernel"
    return f"no kernel is registered for {name}"


def _format_of(desc: TensorDesc | None) -> Format:
    return Format.ND if desc is None or desc.format.is_plain else desc.format


def _allows(call: KernelCall, layout: OperandLayout) -> bool:
    for index, format in enumerate(layout.inputs):
        port = call.metadef.primitive.input_port(index)
        if not format.is_plain and not (port and format in call.metadef.schema.formats.get(port.name, ())):
            return False
    return True
