"""The vector work that a convolution or a matrix product does on each tile of its sums."""

from .elementwise import INSTRUCTIONS, activation_step
from .factory import FusedStep, KernelCall
from .streaming import vector_cycles


def own_steps(call: KernelCall, has_residual: bool) -> list[FusedStep]:
    """What the op itself asks for, as against the ops that `fuse_kernels` adds."""

    def step(op: str, like: str = "") -> FusedStep:
        count = INSTRUCTIONS[like or op]
        return FusedStep(
            op, vector_cycles(count, call.output, call.device), count * call.output.origin.elements
        )

    steps = [step("Add")] if has_residual else []
    if call["x_scale"]:  # integer sums have no zero point, so one product makes them real numbers
        steps.append(step("DequantizeLinear", like="Mul"))
    if call["z_scale"]:
        steps.append(step("Residual", like="DequantizeLinear"))
    if call["y_scale"]:
        steps.append(step("QuantizeLinear"))
    return steps + activation_step(call)
