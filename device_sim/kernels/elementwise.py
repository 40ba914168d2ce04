"""Elementwise ops, on the vector unit or, for the dtypes that it lacks, on the scalar unit."""

from collections.abc import Sequence

from compiler_core.ir import DType, Format, TensorDesc
from compiler_core.metadef import Trait
from compiler_core.target import SCALAR, OperandLayout

from ..device import Device
from ..timing import Kernel
from .factory import FusedStep, KernelCall, KernelFactory, UnsuitableError
from .streaming import instructions_note, stream, vector_cycles

# Vector instructions for one element. Add, Mul, Cast and Sigmoid are measured; the others count the
# instructions of the usual formula, with 2 for an exponential, a logarithm, a root or a division.
_BY_COST = {
    1: "Abs Add And BitShift BitwiseAnd BitwiseNot BitwiseOr Cast CastLike Ceil Floor LeakyRelu Max Min Mul "
    "Neg Not Or Relu Round Sub Sum",
    2: "BatchNormalization Clip Div Equal Exp Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual Log Mean "
    "MulAdd Reciprocal Sqrt Where",
    3: "BitwiseXor DequantizeLinear Expm1 Log1p PRelu Sign ThresholdedRelu Xor",
    4: "HardSigmoid QuantizeLinear",
    5: "HardSwish Mod Pow Shrink Softsign",
    7: "Celu Elu Selu Sigmoid Softplus",
    8: "Swish Tanh",
    9: "SwiGLU",
    14: "Cos Erf GeGLU Gelu GeluTanh Sin",
    16: "Mish",
}
INSTRUCTIONS = {op: cost for cost, ops in _BY_COST.items() for op in ops.split()}
OTHER_INSTRUCTIONS = 12  # a polynomial
WITH_SIGMOID = frozenset({"Sigmoid", "Swish", "SwiGLU"})
MEASURED = frozenset({"Add", "Sub", "Mul", "Cast", "Sigmoid", "Swish", "Relu", "Clip"})
PACKED = (Format.NC1HWC0, Format.FRACTAL_NZ, Format.NHWC)
WIDE_INTEGERS = frozenset({DType.INT64, DType.UINT64, DType.UINT32, DType.UINT16})


def instructions_of(op: str, device: Device) -> float:
    """The table's count, with the device's own for a Sigmoid in it."""
    more = device.vector.sigmoid_instructions - INSTRUCTIONS["Sigmoid"] if op in WITH_SIGMOID else 0
    return INSTRUCTIONS.get(op, OTHER_INSTRUCTIONS) + more


def activation_step(call: KernelCall) -> list[FusedStep]:
    """The step for the `activation` attribute of a fused op."""
    op = call["activation"]
    if not op:
        return []
    count = instructions_of(op, call.device)
    return [
        FusedStep(op, vector_cycles(count, call.output, call.device), count * call.output.origin.elements)
    ]


def broadcasts_in(format: Format, shape: tuple[int, ...], result: tuple[int, ...]) -> bool:
    """Whether an operand, once packed, still lines up with the packed result."""
    if len(shape) != len(result):
        return False
    blocked = {Format.NC1HWC0: (1,), Format.FRACTAL_NZ: (-2, -1)}.get(format, ())
    return all(shape[axis] == result[axis] for axis in blocked)


class ElementwiseKernel(KernelFactory):
    """Runs in any format, and can join an elementwise chain or a cube op's epilogue."""

    instructions: float | None = None  # for one element: an Add is 1, and a Sigmoid 7

    def computed_on(self, call: KernelCall) -> Sequence[TensorDesc]:
        return [desc for desc in call.operands if desc.elements > 1 or desc.dtype.is_float] or [call.output]

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        result = call.output_shape
        found = [call.layout()]
        for format in (each for each in PACKED if each.fits_rank(len(result))):
            # An operand that does not line up stays plain, which only a small one such as a bias can afford.
            packs = [bool(desc and broadcasts_in(format, desc.origin.sizes, result)) for desc in call.inputs]
            plain = [desc for desc, pack in zip(call.inputs, packs, strict=True) if desc and not pack]
            if any(packs) and all(desc.origin.elements <= max(result) for desc in plain):
                found.append(OperandLayout(tuple(format if pack else Format.ND for pack in packs), format))
        return found

    def count(self, call: KernelCall) -> float:
        if self.instructions is not None:
            return self.instructions
        op = call.node.op
        if op == "Pow" and (exponent := call.input(1).constant) is not None and (exponent == 2).all():
            return 1
        operands = len(call.inputs) - 1 if op in ("Sum", "Mean", "Max", "Min") else 1
        return instructions_of(op, call.device) * max(operands, 1)

    def step(self, call: KernelCall) -> FusedStep:
        whole = [desc for desc in call.operands if desc.elements >= call.output.origin.elements]
        widest = max(whole, key=lambda desc: desc.dtype.bits).dtype
        cycles = vector_cycles(self.count(call), TensorDesc(widest, call.output.shape), call.device)
        return FusedStep(call.node.op, cycles, self.count(call) * call.output.origin.elements)

    def create(self, call: KernelCall) -> Kernel:
        step = self.step(call)
        note = instructions_note(self.count(call), call.output)
        return stream(call, step.cycles, flops=step.flops, note=note)


class Elementwise(ElementwiseKernel):
    name = "elementwise"
    ops = ("CastLike", "QuantizeLinear", "DequantizeLinear")
    trait = Trait.ELEMENTWISE

    def is_typical(self, call: KernelCall) -> bool:
        return call.node.op in MEASURED

    def create(self, call: KernelCall) -> Kernel:
        if call.output.elements == 1:
            raise UnsuitableError("a single element is work for the scalar unit")
        return super().create(call)


class ChannelAffine(ElementwiseKernel):
    """A BatchNorm that was not folded: one scale and one shift for each channel."""

    name = "channel_affine"
    ops = ("BatchNormalization",)

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        packed = [call.layout(Format.NC1HWC0)] if len(call.shape()) == 4 else []
        return [call.layout(), *packed]


class ScalarElementwise(Elementwise):
    """One element at a time: for a lone number, and for the integers that the vector unit lacks."""

    name = "scalar"
    unit = SCALAR

    def check(self, call: KernelCall) -> None:
        self.require_dtypes(call, call.device.vector.dtypes | WIDE_INTEGERS)

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout()]

    def create(self, call: KernelCall) -> Kernel:
        operations = self.count(call) * call.output.elements
        note = f"{operations:,.0f} scalar operations."
        cycles = operations * call.device.vector.scalar_cycles
        return stream(call, cycles, flops=operations, unit=SCALAR, note=note)
