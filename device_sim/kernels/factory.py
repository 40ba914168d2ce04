"""An op says what; a kernel says how. A factory makes the kernel for one call, or says why it cannot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, NamedTuple

from compiler_core.ir import DType, Format, Node, TensorDesc
from compiler_core.metadef import MetaDef, Tier, Trait
from compiler_core.target import VECTOR, OperandLayout

from ..device import Device
from ..timing import Kernel


class UnsuitableError(Exception):
    """A factory's reason for making no kernel."""


class FusedStep(NamedTuple):
    """An elementwise op or a conversion that shares another op's kernel."""

    op: str
    cycles: float  # on one vector unit, for the whole tensor
    flops: float = 0


@dataclass(frozen=True)
class KernelCall:
    """One use of an op, with known sizes. `call["group"]` is an attribute, or its default, or None."""

    node: Node
    metadef: MetaDef
    inputs: Sequence[TensorDesc | None]
    device: Device
    # In a fused kernel, what is in memory is not what the op itself takes and gives.
    reads: tuple[int, ...]  # the bytes of each of the kernel's inputs
    written: int
    epilogue: tuple[FusedStep, ...] = ()

    def __getitem__(self, name: str) -> Any:
        return self.node.attrs.get(name, self.metadef.defaults.get(name))

    def input(self, index: int = 0) -> TensorDesc:
        desc = self.optional(index)
        if desc is None:
            raise UnsuitableError(f"input {index} is missing")
        return desc

    def optional(self, index: int) -> TensorDesc | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def shape(self, index: int = 0) -> tuple[int, ...]:
        """An input's sizes, however it is packed."""
        return self.input(index).origin.sizes

    @property
    def output(self) -> TensorDesc:
        """For an op that only writes to a buffer, that buffer."""
        return next(desc for desc in chain(self.node.outputs or (), self.inputs) if desc)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.output.origin.sizes

    @property
    def operands(self) -> list[TensorDesc]:
        return [desc for desc in (*self.inputs, *(self.node.outputs or ())) if desc]

    def layout(self, *formats: Format, output: Format | None = None) -> OperandLayout:
        """The first inputs in these formats, and the rest in ND. By default the output follows input 0."""
        given = (*formats, *[Format.ND] * len(self.inputs))
        inputs = tuple(
            format if desc else Format.ND for format, desc in zip(given, self.inputs, strict=False)
        )
        return OperandLayout(inputs, output or given[0])


class KernelFactory:
    """One way to run some ops. Where several suit a call, the fastest wins."""

    name: ClassVar[str] = ""  # the class's name unless set
    version: ClassVar[int] = 1  # of two factories with one name, the higher version replaces the lower
    ops: ClassVar[tuple[str, ...]] = ()
    trait: ClassVar[Trait] = Trait.NONE  # it also takes any native op with this trait that no factory names
    op_versions: ClassVar[range] = range(1 << 16)  # the versions of the op's schema that it implements
    unit: ClassVar[str] = VECTOR
    dtypes: ClassVar[frozenset[DType] | None] = None  # None: those of its unit
    is_fallback: ClassVar[bool] = False  # its layouts are offered only if no other factory has any

    @property
    def label(self) -> str:
        return self.name or type(self).__name__

    def check(self, call: KernelCall) -> None:
        """Raises `UnsuitableError` for the dtypes, shapes and attributes that it does not take."""
        self.require_dtypes(call, call.device.vector.dtypes if self.dtypes is None else self.dtypes)

    def require_dtypes(self, call: KernelCall, allowed: frozenset[DType]) -> None:
        for desc in self.computed_on(call):
            if desc.dtype not in allowed:
                raise UnsuitableError(
                    f"the {self.unit} unit of {call.device.name} does not take {desc.dtype}"
                )

    def computed_on(self, call: KernelCall) -> Sequence[TensorDesc]:
        """The operands whose dtypes matter, which leaves out axes, sizes and indices."""
        return [call.input(0)] if call.inputs else [call.output]

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout()]

    def create(self, call: KernelCall) -> Kernel:
        """The kernel for a call that has passed `check` and is in one of `layouts`."""
        raise NotImplementedError

    def weights(self, call: KernelCall) -> Sequence[int]:
        """The inputs that are weights as a rule, and so come from DRAM."""
        return ()

    def is_calibrated(self, call: KernelCall) -> bool:
        return self.label.lower() in call.device.calibrated_kernels and self.is_typical(call)

    def is_typical(self, call: KernelCall) -> bool:
        """Whether the call is like those that were measured."""
        return True

    def implements(self, metadef: MetaDef) -> bool:
        if metadef.schema.version not in self.op_versions:
            return False
        # Ours read a node as its native op defines it. A plug-in's may also take a fallback op.
        return metadef.tier is Tier.NATIVE or not type(self).__module__.startswith("device_sim.")


def ceil_div(a: float, b: float) -> int:
    return int(-(-a // b))
