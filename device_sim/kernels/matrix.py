"""Matrix products. Dense ones go to the cube; those with too little arithmetic for each element do not."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from compiler_core.ir import Format
from compiler_core.ir.formats import BLOCK, c0_of
from compiler_core.target import OperandLayout

from ..timing import Kernel
from .cube import CubeKernel, Product, with_repacking
from .epilogue import own_steps
from .factory import FusedStep, KernelCall, KernelFactory, UnsuitableError, ceil_div
from .streaming import stream, vector_cycles

OPS = ("MatMul", "Gemm", "FusedMatMul", "Int8MatMul", "MatMulInteger", "QLinearMatMul", "Einsum")
RESIDUAL = 3  # FusedMatMul's input Z
CUBE_DENSITY = 2  # below this many multiplications for each element moved, a block would be mostly padding
NZ, ND = Format.FRACTAL_NZ, Format.ND


class _Sizes(NamedTuple):
    """So many right matrices of depth×columns, each applied to `repeats` left matrices of rows×depth."""

    matrices: int
    repeats: int
    rows: int
    depth: int
    columns: int

    @property
    def multiplications(self) -> int:
        return prod(self)


def _right_input(call: KernelCall) -> int:
    return 3 if call.node.op == "QLinearMatMul" else 1


def _sizes(call: KernelCall) -> _Sizes:
    if call.node.op == "Einsum":
        return _einsum_sizes(call)
    left, right = call.shape(), call.shape(_right_input(call))
    rows, depth = (1, *left)[-2:][:: -1 if call["transA"] else 1]
    columns = 1 if len(right) == 1 else right[-2 if call["transB"] else -1]
    count = prod(right[:-2])
    return _Sizes(count, prod(call.output_shape) // max(count * rows * columns, 1), rows, depth, columns)


def _einsum_sizes(call: KernelCall) -> _Sizes:
    terms, arrow, result = call["equation"].replace(" ", "").partition("->")
    if len(call.inputs) != 2:
        raise UnsuitableError("only an Einsum of two operands is a matrix product")
    left, right = (_labelled(term, call.shape(index)) for index, term in enumerate(terms.split(",")))
    kept = set(result) if arrow else left.keys() ^ right.keys()
    kept |= {label for label in left | right if label.isdigit()}
    if (left.keys() ^ right.keys()) - kept:
        raise UnsuitableError(
            "this Einsum sums over an axis of one operand alone, so it is no matrix product"
        )
    shared = {label: max(left[label], right[label]) for label in left.keys() & right.keys()}
    return _Sizes(
        prod(size for label, size in shared.items() if label in kept),
        1,
        prod(size for label, size in left.items() if label not in shared),
        prod(size for label, size in shared.items() if label not in kept),
        prod(size for label, size in right.items() if label not in shared),
    )


def _labelled(term: str, shape: tuple[int, ...]) -> dict[str, int]:
    """The size of each label. The axes of an ellipsis are numbered from the right."""
    before, _, after = term.partition("...")
    hidden = map(str, range(len(shape) - len(before) - len(after), 0, -1))
    sizes = dict(zip([*before, *hidden, *after], shape, strict=True))
    if len(sizes) < len(shape):
        raise UnsuitableError("this Einsum takes a diagonal, so it is no matrix product")
    return sizes


def _weights(call: KernelCall) -> list[int]:
    """A stack of right matrices is an activation, as in attention."""
    return [_right_input(call)] if len(call.shape(_right_input(call))) <= 2 else []


def _has_residual(call: KernelCall) -> bool:
    return call.node.op in ("FusedMatMul", "Int8MatMul") and call.optional(RESIDUAL) is not None


class CubeMatMul(CubeKernel):
    """Works on FRACTAL_NZ. Some chips pack as they load, and a FixPipe unpacks as it stores."""

    name = "matmul"
    ops = OPS

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        cube, right = call.device.cube, _right_input(call)
        can_pack = call.node.op != "Einsum" and min(len(call.shape()), len(call.shape(right))) >= 2
        taken = [NZ] * can_pack + [ND] * cube.packs_on_load
        given = [NZ] * can_pack + [ND] * cube.fixpipe
        return [self._layout(call, a, b, result) for a in taken for b in taken for result in given]

    def weights(self, call: KernelCall) -> Sequence[int]:
        return _weights(call)

    def _layout(self, call: KernelCall, left: Format, right: Format, result: Format) -> OperandLayout:
        formats = [left, ND, ND, ND]
        formats[_right_input(call)] = right
        if _has_residual(call) and call.shape(RESIDUAL) == call.output_shape:
            formats[RESIDUAL] = result
        return call.layout(*formats, output=result)

    def product(self, call: KernelCall) -> Product:
        sizes = _sizes(call)
        return Product(
            count=sizes.matrices,
            rows=sizes.repeats * ceil_div(sizes.rows, BLOCK),
            depth=ceil_div(sizes.depth, c0_of(call.input().dtype)),
            columns=ceil_div(sizes.columns, BLOCK),
            left_bytes=call.input().nbytes,
            right_bytes=call.input(_right_input(call)).nbytes,
            flops=2 * sizes.multiplications,
        )

    def check(self, call: KernelCall) -> None:
        super().check(call)
        _sizes(call)

    def steps(self, call: KernelCall) -> list[FusedStep]:
        return own_steps(call, _has_residual(call))


class RepackingMatMul(CubeMatMul):
    """Takes plain tensors, and packs them itself."""

    name = "matmul_repacking"
    is_fallback = True

    def layouts(self, call: KernelCall) -> Sequence[OperandLayout]:
        return [call.layout()]

    def create(self, call: KernelCall) -> Kernel:
        return with_repacking(super().create(call), call)


class VectorMatMul(KernelFactory):
    """Multiplies and adds along rows: for a matrix times a vector, and for dtypes that the cube lacks."""

    name = "matmul_vector"
    ops = OPS

    def weights(self, call: KernelCall) -> Sequence[int]:
        return _weights(call)

    def check(self, call: KernelCall) -> None:
        super().check(call)
        elements = sum(desc.origin.elements for desc in call.operands)
        density = _sizes(call).multiplications / max(elements, 1)
        dtype = call.input().dtype
        if density >= CUBE_DENSITY and (dtype.is_float or dtype in call.device.cube.dtypes):
            raise UnsuitableError(f"{density:.0f} multiplications for each element are work for the cube")

    def create(self, call: KernelCall) -> Kernel:
        multiplications = _sizes(call).multiplications
        steps = [*own_steps(call, _has_residual(call)), *call.epilogue]
        cycles = vector_cycles(2, call.input().with_shape((multiplications,)), call.device)
        return stream(
            call,
            cycles + sum(step.cycles for step in steps),
            flops=2 * multiplications + sum(step.flops for step in steps),
            note=f"{multiplications:,} multiplications and additions, too sparse for the cube's blocks.",
        )
